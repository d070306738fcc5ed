// Stands in for the C library's threads, locks, clocks and random numbers, for Freshet's code and
// for the libraries that it uses. Each function here takes the symbol that its label names.
//
// Only one thread runs at a time, so a lock is a plain number.

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>
#include <sys/time.h>

#include <algorithm>
#include <cerrno>
#include <span>
#include <utility>

#include "simulation/scheduler.h"

// The linker puts these around the program's own code.
extern const char kProgramStart asm("__executable_start");
extern const char kProgramEnd asm("etext");

namespace freshet::simulation {

// NOLINTBEGIN(readability-non-const-parameter): the C library has fixed the parameters.
int CreateThread(Thread** made, const void*, void* (*run)(void*),
                 void* argument) asm("pthread_create");
int JoinThread(Thread* thread, void**) asm("pthread_join");
int DetachThread(Thread*) asm("pthread_detach");
int Once(int* state, void (*run)()) asm("pthread_once");
int Yield() asm("sched_yield");

int LockMutex(pthread_mutex_t* mutex) asm("pthread_mutex_lock");
int TryMutex(pthread_mutex_t* mutex) asm("pthread_mutex_trylock");
int UnlockMutex(pthread_mutex_t* mutex) asm("pthread_mutex_unlock");
int LockShared(int* holders) asm("pthread_rwlock_rdlock");
int LockExclusive(int* holders) asm("pthread_rwlock_wrlock");
int TryShared(int* holders) asm("pthread_rwlock_tryrdlock");
int TryExclusive(int* holders) asm("pthread_rwlock_trywrlock");
int UnlockEither(int* holders) asm("pthread_rwlock_unlock");

int AwaitSignal(void* condition, pthread_mutex_t* mutex) asm("pthread_cond_wait");
int AwaitSignalUntil(void* condition, pthread_mutex_t* mutex,
                     const timespec* deadline) asm("pthread_cond_timedwait");
int AwaitSignalByClock(void* condition, pthread_mutex_t* mutex, clockid_t,
                       const timespec* deadline) asm("pthread_cond_clockwait");
int Signal(void* condition) asm("pthread_cond_signal");
int Broadcast(void* condition) asm("pthread_cond_broadcast");
long SystemCall(long number, void* first, long second, long third, void* fourth, long fifth,
                long sixth) asm("syscall");

int ReadClock(clockid_t clock, timespec* time) asm("clock_gettime");
int ReadTimeOfDay(timeval* time, void*) asm("gettimeofday");
int SleepNanos(const timespec* time, timespec*) asm("nanosleep");
int SleepMicros(unsigned time) asm("usleep");

ssize_t FillRandom(char* bytes, size_t size, unsigned) asm("getrandom");
unsigned ReadRandomDevice(void*) asm("_ZNSt13random_device9_M_getvalEv");
// NOLINTEND(readability-non-const-parameter)

namespace {

using std::chrono::seconds;

// What the two clocks show at the start.
constexpr seconds kSteadyStart{1000};
constexpr seconds kWallStart{1'800'000'000};

Time LengthOf(const timespec& time) { return seconds(time.tv_sec) + Time(time.tv_nsec); }

// The clocks are so far apart that a deadline tells which one it is on.
Time DeadlineOf(const timespec* time) {
  if (time == nullptr || seconds(time->tv_sec) > 2 * kWallStart) return kNever;
  return LengthOf(*time) - (LengthOf(*time) > kWallStart / 2 ? kWallStart : kSteadyStart);
}

// A library may hold a lock that all simulated servers share, and must not be killed with it.
void MayPreempt(const void* caller) {
  if (HasBegun() && caller >= &kProgramStart && caller < &kProgramEnd) MayGiveWay();
}

void Acquire(pthread_mutex_t* mutex) {
  constexpr int kWanted = 2;
  while (TryMutex(mutex) != 0) {
    mutex->__data.__lock = kWanted;
    Wait(mutex);
  }
}

long Futex(const int* word, long operation, long value, const timespec* time) {
  const long command = operation & FUTEX_CMD_MASK;
  if (command == FUTEX_WAKE || command == FUTEX_WAKE_BITSET) return Wake(word), 0;
  if (*word != static_cast<int>(value)) return errno = EAGAIN, -1;
  const bool relative = command == FUTEX_WAIT && time != nullptr;
  if (Wait(word, relative ? Now() + LengthOf(*time) : DeadlineOf(time))) return 0;
  return errno = ETIMEDOUT, -1;
}

}  // namespace

int CreateThread(Thread** made, const void*, void* (*run)(void*), void* argument) {
  // Arrow's allocator starts one as it is loaded, which only gives memory back.
  if (!HasBegun()) return 0;
  *made = Spawn(CurrentProcess(), [=] { run(argument); });
  return 0;
}

int JoinThread(Thread* thread, void**) { return Join(thread), 0; }

int DetachThread(Thread*) { return 0; }

int Once(int* state, void (*run)()) {
  constexpr int kRunning = 1;
  constexpr int kDone = 2;
  while (*state == kRunning) Wait(state);
  if (*state == kDone) return 0;
  *state = kRunning;
  run();
  *state = kDone;
  Wake(state);
  return 0;
}

int Yield() {
  if (HasBegun()) SleepFor({});
  return 0;
}

int LockMutex(pthread_mutex_t* mutex) {
  MayPreempt(__builtin_return_address(0));
  Acquire(mutex);
  return 0;
}

int TryMutex(pthread_mutex_t* mutex) {
  auto& data = mutex->__data;
  const auto self = static_cast<int>(reinterpret_cast<uintptr_t>(CurrentThread()));
  const bool again = (data.__kind & 3) == PTHREAD_MUTEX_RECURSIVE && data.__owner == self;
  if (data.__count > 0 && !again) return EBUSY;
  data.__owner = self;
  ++data.__count;
  return 0;
}

int UnlockMutex(pthread_mutex_t* mutex) {
  if (--mutex->__data.__count == 0 && std::exchange(mutex->__data.__lock, 0) != 0) Wake(mutex);
  return 0;
}

int LockShared(int* holders) {
  MayPreempt(__builtin_return_address(0));
  while (TryShared(holders) != 0) Wait(holders);
  return 0;
}

int LockExclusive(int* holders) {
  MayPreempt(__builtin_return_address(0));
  while (TryExclusive(holders) != 0) Wait(holders);
  return 0;
}

int TryShared(int* holders) { return *holders < 0 ? EBUSY : (++*holders, 0); }

int TryExclusive(int* holders) { return *holders != 0 ? EBUSY : (*holders = -1, 0); }

int UnlockEither(int* holders) {
  *holders = std::max(*holders - 1, 0);
  if (*holders == 0) Wake(holders);
  return 0;
}

int AwaitSignal(void* condition, pthread_mutex_t* mutex) {
  return AwaitSignalUntil(condition, mutex, nullptr);
}

int AwaitSignalUntil(void* condition, pthread_mutex_t* mutex, const timespec* deadline) {
  UnlockMutex(mutex);
  const bool woken = Wait(condition, DeadlineOf(deadline));
  Acquire(mutex);
  return woken ? 0 : ETIMEDOUT;
}

int AwaitSignalByClock(void* condition, pthread_mutex_t* mutex, clockid_t,
                       const timespec* deadline) {
  return AwaitSignalUntil(condition, mutex, deadline);
}

int Signal(void* condition) { return Wake(condition, 1), 0; }

int Broadcast(void* condition) { return Wake(condition), 0; }

long SystemCall(long number, void* first, long second, long third, void* fourth, long fifth,
                long sixth) {
  if (number == SYS_futex && HasBegun())
    return Futex(static_cast<int*>(first), second, third, static_cast<timespec*>(fourth));
  return Original<long(long, ...)>("syscall")(number, first, second, third, fourth, fifth, sixth);
}

int ReadClock(clockid_t clock, timespec* time) {
  const bool wall = clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE;
  const Time now = (HasBegun() ? Now() : Time()) + (wall ? kWallStart : kSteadyStart);
  *time = {now / seconds(1), (now % seconds(1)).count()};
  return 0;
}

int ReadTimeOfDay(timeval* time, void*) {
  timespec now{};
  ReadClock(CLOCK_REALTIME, &now);
  *time = {now.tv_sec, now.tv_nsec / 1000};
  return 0;
}

int SleepNanos(const timespec* time, timespec*) { return SleepFor(LengthOf(*time)), 0; }

int SleepMicros(unsigned time) { return SleepFor(std::chrono::microseconds(time)), 0; }

ssize_t FillRandom(char* bytes, size_t size, unsigned) {
  for (char& byte : std::span(bytes, size)) byte = static_cast<char>(ReadRandomDevice(nullptr));
  return static_cast<ssize_t>(size);
}

unsigned ReadRandomDevice(void*) { return HasBegun() ? static_cast<unsigned>(RandomBits()) : 1; }

}  // namespace freshet::simulation
