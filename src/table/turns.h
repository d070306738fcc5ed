#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>
#include <list>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <vector>

#include "base/ids.h"

namespace freshet {

// Gives threads a set of tables to themselves, in the order of their asking. Those that wait for
// the same tables with a job that can be shared get one turn together. Thread-safe.
template <typename Job>
class Turns {
 public:
  using Work = std::function<void(std::span<Job* const>)>;

  // Returns once `work`, or that of the thread which this one has joined, has been given `job`. A
  // null job never shares.
  void Take(std::set<TableId> tables, Job* job, const Work& work) {
    Waiter self{std::move(tables), job};
    std::unique_lock lock(mutex_);
    waiting_.push_back(&self);
    Grant();
    self.changed.wait(lock, [&] { return self.leads || self.served; });
    if (self.served) return;
    lock.unlock();

    std::vector<Job*> jobs{job};
    for (const Waiter* follower : self.followers) jobs.push_back(follower->job);
    work(jobs);

    lock.lock();
    for (const TableId table : self.tables) taken_.erase(table);
    Grant();
    for (Waiter* follower : self.followers) {
      follower->served = true;
      follower->changed.notify_one();
    }
  }

  // The same for a turn that lasts until what it returns is gone. That is null after the deadline.
  std::shared_ptr<const void> Hold(std::set<TableId> tables,
                                   std::chrono::steady_clock::time_point deadline =
                                       std::chrono::steady_clock::now() + kNoLimit) {
    Waiter self{std::move(tables), nullptr};
    std::unique_lock lock(mutex_);
    waiting_.push_back(&self);
    Grant();
    if (!self.changed.wait_until(lock, deadline, [&] { return self.leads; })) {
      waiting_.remove(&self);
      Grant();
      return nullptr;
    }
    return {this, [this, held = std::move(self.tables)](const void*) {
              const std::scoped_lock ending(mutex_);
              for (const TableId table : held) taken_.erase(table);
              Grant();
            }};
  }

 private:
  // A wait may convert its deadline to another clock, and the latest time would then overflow.
  static constexpr std::chrono::years kNoLimit{100};

  struct Waiter {
    std::set<TableId> tables;
    Job* job;
    std::vector<Waiter*> followers;
    bool leads = false;
    bool served = false;
    std::condition_variable changed;
  };

  void Grant() {
    std::set<TableId> wanted;  // By those that go on waiting.
    std::vector<Waiter*> sharing;
    std::erase_if(waiting_, [&](Waiter* waiter) {
      const auto overlaps = [&](const std::set<TableId>& others) {
        return std::ranges::any_of(waiter->tables,
                                   [&](TableId table) { return others.contains(table); });
      };
      const bool next = !overlaps(wanted);
      const auto leader = std::ranges::find(sharing, waiter->tables, &Waiter::tables);
      if (next && waiter->job && leader != sharing.end()) {
        (*leader)->followers.push_back(waiter);
      } else if (next && !overlaps(taken_)) {
        taken_.insert_range(waiter->tables);
        if (waiter->job) sharing.push_back(waiter);
        waiter->leads = true;
        waiter->changed.notify_one();
      } else {
        wanted.insert_range(waiter->tables);
        return false;
      }
      return true;
    });
  }

  std::mutex mutex_;
  std::list<Waiter*> waiting_;
  std::set<TableId> taken_;
};

}  // namespace freshet
