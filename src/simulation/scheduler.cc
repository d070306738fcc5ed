#include "simulation/scheduler.h"

#include <dlfcn.h>
#include <fmt/format.h>
#include <pthread.h>
#include <semaphore.h>
#include <unistd.h>

#include <deque>
#include <map>
#include <optional>
#include <random>
#include <utility>

namespace freshet::simulation {

using Waiters = std::multimap<const void*, Thread*>;
using Timers = std::multimap<Time, Thread*>;

struct Thread {
  size_t number = 0;
  Process* process = nullptr;
  std::move_only_function<void()> work;
  pthread_t handle{};
  sem_t turn{};
  std::optional<Waiters::iterator> waiting;
  std::optional<Timers::iterator> timer;
  bool woken = false;
  int exit_rounds = 0;
  bool ended = false;
};

namespace {

using namespace std::chrono_literals;

constexpr Time kSwitchTime = 2us;
constexpr size_t kStackBytes = 1 << 20;

struct Scheduler {
  void MakeReady(Thread* thread, bool woken) {
    if (thread->waiting) waiters.erase(*std::exchange(thread->waiting, std::nullopt));
    if (thread->timer) timers.erase(*std::exchange(thread->timer, std::nullopt));
    thread->woken = woken;
    ready.push_back(thread);
  }

  Thread* ChooseNext() {
    for (now += kSwitchTime;;) {
      if (ready.empty() && timers.empty()) Abort("deadlock: every thread waits for another");
      if (ready.empty()) now = std::max(now, timers.begin()->first);
      while (!timers.empty() && timers.begin()->first <= now)
        MakeReady(timers.begin()->second, false);
      std::swap(ready[Below(ready.size())], ready.back());
      Thread* next = ready.back();
      ready.pop_back();
      if (next->process->state == Process::State::kRunning) {
        fingerprint = (fingerprint * 0x100000001b3) ^ (next->number + now.count());
        return next;
      }
      next->process->parked.push_back(next);
    }
  }

  void AwaitTurn(Thread* own) {
    while (sem_wait(&own->turn) != 0) {
    }
    // Its last steps free memory, which must not overlap with what this thread allocates.
    static auto* const kJoin = Original<decltype(pthread_join)>("pthread_join");
    if (exiting) kJoin(std::exchange(exiting, nullptr)->handle, nullptr);
  }

  void HandOver() {
    current = ChooseNext();
    sem_post(&current->turn);
  }

  void GiveWay() {
    Thread* own = current;
    HandOver();
    AwaitTurn(own);
  }

  Thread* AddThread(Process& process) {
    Thread& thread = threads.emplace_back(threads.size(), &process);
    sem_init(&thread.turn, 0, 0);
    return &thread;
  }

  std::mt19937_64 random;
  size_t locks_each_switch = 0;
  Time now{};
  uint64_t fingerprint = 0;
  Process first{"test"};
  std::deque<Thread> threads;
  Thread* current = nullptr;
  Thread* exiting = nullptr;
  std::vector<Thread*> ready;
  Waiters waiters;
  Timers timers;
  pthread_key_t exit_key{};
};

constinit Scheduler* scheduler = nullptr;

// The destructors of other thread-local values take locks, so a thread keeps its turn until the C
// library's last round of them.
void EndThread(void* argument) {
  auto* own = static_cast<Thread*>(argument);
  if (++own->exit_rounds < PTHREAD_DESTRUCTOR_ITERATIONS) {
    pthread_setspecific(scheduler->exit_key, own);
    return;
  }
  own->ended = true;
  Wake(own);
  scheduler->exiting = own;
  scheduler->HandOver();
}

void* RunThread(void* argument) {
  auto* own = static_cast<Thread*>(argument);
  scheduler->AwaitTurn(own);
  pthread_setspecific(scheduler->exit_key, own);
  std::exchange(own->work, nullptr)();
  return nullptr;
}

}  // namespace

void Begin(uint64_t seed) {
  scheduler = new Scheduler{std::mt19937_64(seed)};
  scheduler->locks_each_switch = size_t{20} << Below(6);
  scheduler->current = scheduler->AddThread(scheduler->first);
  pthread_key_create(&scheduler->exit_key, EndThread);
}

bool HasBegun() { return scheduler != nullptr; }

void Abort(const std::string& why) {
  fmt::println(stderr, "{}", why);
  _exit(1);
}

uint64_t Fingerprint() { return scheduler->fingerprint; }

Time Now() { return scheduler->now; }

uint64_t RandomBits() { return scheduler->random(); }

bool Wait(const void* address, Time deadline) {
  Thread* own = scheduler->current;
  if (address) own->waiting = scheduler->waiters.emplace(address, own);
  if (deadline != kNever) own->timer = scheduler->timers.emplace(deadline, own);
  scheduler->GiveWay();
  return own->woken;
}

void SleepFor(Time time) { Wait(nullptr, Now() + time); }

void MayGiveWay() {
  // Now and then a thread is held up for long, which widens the races that it is in.
  if (OneIn(scheduler->locks_each_switch)) SleepFor(OneIn(30) ? Between({}, 20ms) : Time());
}

void Wake(const void* address, int count) {
  for (; count > 0 && HasBegun(); --count) {
    const auto first = scheduler->waiters.lower_bound(address);
    if (first == scheduler->waiters.end() || first->first != address) return;
    scheduler->MakeReady(first->second, true);
  }
}

Thread* Spawn(Process& process, std::move_only_function<void()> work) {
  Thread* thread = scheduler->AddThread(process);
  thread->work = std::move(work);
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, kStackBytes);
  static auto* const kCreate = Original<decltype(pthread_create)>("pthread_create");
  if (kCreate(&thread->handle, &attributes, RunThread, thread) != 0) Abort("too many threads");
  pthread_attr_destroy(&attributes);
  scheduler->ready.push_back(thread);
  return thread;
}

void Join(Thread* thread) {
  while (!thread->ended) Wait(thread);
}

Thread* CurrentThread() { return HasBegun() ? scheduler->current : nullptr; }

Process& CurrentProcess() { return *scheduler->current->process; }

void SetState(Process& process, Process::State state) {
  if (process.state == Process::State::kDead) return;
  process.state = state;
  if (state == Process::State::kRunning)
    scheduler->ready.append_range(std::exchange(process.parked, {}));
}

void* FindOriginal(const char* name) { return dlsym(RTLD_NEXT, name); }

}  // namespace freshet::simulation
