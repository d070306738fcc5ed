#pragma once

#include <chrono>
#include <climits>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

// Runs one thread at a time, on a simulated clock, and takes every choice from one seed. A thread
// gives way only in the calls below that say so, which libc.cc makes of locks and sleeps. So the
// simulation's own state needs no lock.
namespace freshet::simulation {

// Since the start of the run.
using Time = std::chrono::nanoseconds;
constexpr Time kNever = Time::max();

struct Thread;

// Threads that are paused and killed together. A new thread belongs to its maker's process.
struct Process {
  enum class State : uint8_t { kRunning, kPaused, kDead };

  std::string name;
  State state = State::kRunning;
  std::vector<Thread*> parked;
};

// The caller becomes the first thread.
void Begin(uint64_t seed);
[[nodiscard]] bool HasBegun();
// Ends the program, with the reason why the run has failed.
[[noreturn]] void Abort(const std::string& why);
// Differs between two runs unless the same threads ran at the same times.
[[nodiscard]] uint64_t Fingerprint();

[[nodiscard]] Time Now();
uint64_t RandomBits();
inline size_t Below(size_t end) { return RandomBits() % end; }
inline bool OneIn(size_t count) { return Below(count) == 0; }
inline Time Between(Time least, Time most) {
  return least + Time(Below((most - least).count() + 1));
}

// These three give way. The first returns whether it was woken before the deadline.
bool Wait(const void* address, Time deadline = kNever);
void SleepFor(Time time);
void MayGiveWay();
void Wake(const void* address, int count = INT_MAX);

Thread* Spawn(Process& process, std::move_only_function<void()> work);
// It gives way.
void Join(Thread* thread);
[[nodiscard]] Thread* CurrentThread();
[[nodiscard]] Process& CurrentProcess();
// The threads of a dead process never run again, and what they hold is never destroyed.
void SetState(Process& process, Process::State state);

// The C library's own function of that name.
void* FindOriginal(const char* name);
template <typename Function>
Function* Original(const char* name) {
  return reinterpret_cast<Function*>(FindOriginal(name));
}

}  // namespace freshet::simulation
