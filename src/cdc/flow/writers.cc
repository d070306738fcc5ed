#include "cdc/flow/writers.h"

#include <future>

#include "base/crash_note.h"

namespace freshet::cdc {
namespace {

constexpr size_t kSmallShare = 128;

}  // namespace

void Writers::Thread::Post(std::move_only_function<void()> task) {
  const MutexLock lock(mutex);
  if (!thread.joinable())
    thread = std::jthread([this, job = JobScope::Current()](const std::stop_token& stop) {
      const JobScope scope(job);
      Run(stop);
    });
  tasks.push_back(std::move(task));
  posted.notify_one();
}

void Writers::Thread::Run(const std::stop_token& stop) {
  MutexLock lock(mutex);
  while (posted.wait(lock, stop, [&] { return mutex.AssumeHeld(), !tasks.empty(); })) {
    std::move_only_function<void()> task = std::move(tasks.front());
    tasks.pop_front();
    lock.Unlock();
    task();
    lock.Relock();
  }
}

Status Writers::Write(SinkTransaction& transaction, std::span<const std::vector<Outgoing>> shares) {
  std::vector<std::future<Status>> outcomes;
  std::vector<std::packaged_task<Status()>> own;
  for (size_t writer = 0; writer < shares.size(); ++writer) {
    if (shares[writer].empty()) continue;
    std::packaged_task<Status()> task(
        [&, writer] { return transaction.Write(writer, shares[writer]); });
    outcomes.push_back(task.get_future());
    if (own.empty() || shares[writer].size() < kSmallShare) {
      own.push_back(std::move(task));
    } else {
      threads_[writer].Post(std::move(task));
    }
  }
  for (auto& task : own) task();
  Status first;
  for (auto& outcome : outcomes) {
    if (Status status = outcome.get(); first) first = std::move(status);
  }
  return first;
}

}  // namespace freshet::cdc
