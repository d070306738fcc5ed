#include "base/crash_note.h"

#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstring>
#include <ctime>
#include <memory>
#include <mutex>
#include <tuple>
#include <utility>

namespace freshet {
namespace {

constexpr std::array kFatalSignals{SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGABRT, SIGTRAP};

std::atomic<int> note_descriptor = -1;
std::array<struct sigaction, NSIG> earlier_actions;
thread_local const char* current_job = nullptr;

// A thread that has overflowed its stack needs another one to run a signal's handler.
class SignalStack {
 public:
  SignalStack() { sigaltstack(&own_, &earlier_); }
  SignalStack(const SignalStack&) = delete;
  SignalStack& operator=(const SignalStack&) = delete;
  ~SignalStack() { sigaltstack(&earlier_, nullptr); }

 private:
  using Memory = std::array<char, 64 << 10>;

  const std::unique_ptr<Memory> memory_ = std::make_unique_for_overwrite<Memory>();
  const stack_t own_{.ss_sp = memory_.get(), .ss_size = sizeof(Memory)};
  stack_t earlier_{};
};

// It makes only calls that are safe in a signal's handler.
void NoteCrash(int signal, siginfo_t* info, void* /*context*/) {
  const bool from_kernel = info->si_code > 0;
  if (current_job != nullptr && (from_kernel || info->si_pid == getpid())) {
    timespec now{};
    clock_gettime(CLOCK_REALTIME, &now);
    CrashNote note{CrashNote::kVersion, signal, now.tv_sec * 1000 + now.tv_nsec / 1'000'000};
    std::strncpy(note.job.data(), current_job, note.job.size() - 1);
    if (pwrite(note_descriptor, &note, sizeof(note), 0) > 0) fdatasync(note_descriptor);
  }
  // A faulting instruction runs again after the return, so a core dump or a sanitizer sees it.
  sigaction(signal, &earlier_actions[signal], nullptr);
  if (!from_kernel || signal == SIGTRAP) std::ignore = raise(signal);
}

}  // namespace

JobScope::JobScope(std::string job)
    : job_(std::move(job)),
      outer_(std::exchange(current_job, job_.empty() ? nullptr : job_.c_str())) {
  thread_local const SignalStack kStack;
}

JobScope::~JobScope() { current_job = outer_; }

std::string JobScope::Current() { return current_job ? current_job : ""; }

void WriteCrashNotesTo(int descriptor) {
  note_descriptor = descriptor;
  static std::once_flag installed;
  std::call_once(installed, [] {
    struct sigaction action{};
    action.sa_sigaction = NoteCrash;
    action.sa_flags = SA_SIGINFO | SA_ONSTACK;
    for (const int signal : kFatalSignals) sigaction(signal, &action, &earlier_actions[signal]);
  });
}

}  // namespace freshet
