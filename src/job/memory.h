#pragma once

#include <condition_variable>
#include <list>
#include <stop_token>

#include "base/mutex.h"
#include "table/row_keeper.h"

namespace freshet::job {

// The working memory of all of a node's jobs, which is one share of server.memory. What is in use
// is borrowed from the recent rows of keyed tables. Thread-safe.
class Memory {
 public:
  // Its bytes are given back when its last copy goes.
  using Grant = std::shared_ptr<const void>;

  // `rows` outlives it, and it outlives its grants.
  Memory(RowKeeper& rows, const MemoryBudget& budget) : rows_(rows), budget_(budget) {}

  // For work that has its own bound and cannot do with less. It is never refused, and leaves less
  // for the rest.
  Grant Take(uint64_t bytes);
  // The same for the share of all loads, which is taken once for as many as hold it.
  Grant TakeForLoads();
  // Waits for room, in the order of asking, and is null if there is none in that time. There is
  // always room for one, so that those above cannot starve all others.
  Grant Request(uint64_t bytes, Millis patience, const std::stop_token& stop);

  [[nodiscard]] uint64_t used() const;

 private:
  // The bytes have been counted. `requested` is 1 for Request(), and else 0.
  Grant Borrow(uint64_t bytes, int requested) EXCLUDES(mutex_);

  RowKeeper& rows_;
  const MemoryBudget budget_;

  Mutex sharing_;  // Taken before `mutex_`.
  std::weak_ptr<const void> loads_ GUARDED_BY(sharing_);

  mutable Mutex mutex_;
  std::condition_variable_any changed_;
  uint64_t used_ GUARDED_BY(mutex_) = 0;
  int requested_ GUARDED_BY(mutex_) = 0;            // The grants of Request() that are held.
  std::list<uint64_t> waiting_ GUARDED_BY(mutex_);  // The bytes of each request, oldest first.
};

// What one job holds for the transaction that it is gathering. It may always hold a little, and
// more only with a grant. A job with a backlog waits its turn for one between two transactions,
// when it holds nothing. Thread-safe, but EndTransaction() must overlap no other call.
class Allowance {
 public:
  // The memory outlives it. `bytes` is about the most that the job holds with a grant.
  Allowance(Memory& memory, uint64_t bytes) : memory_(memory), bytes_(bytes) {}

  // Says that the job has a backlog. Returns at once, with whether it has a grant.
  bool Want();
  // Whether a buffer that holds `held` bytes is to be emptied.
  bool IsFull(size_t held) { return held >= kLargeBuffer || (held >= kSmallBuffer && !Want()); }
  // Gives the grant back. A job that has wanted one waits a while for another, for its next
  // transaction, so an idle job is to call it too.
  void EndTransaction(const std::stop_token& stop);

 private:
  static constexpr size_t kSmallBuffer = 256 << 10;
  static constexpr size_t kLargeBuffer = 4 << 20;

  Memory& memory_;
  const uint64_t bytes_;
  std::atomic<bool> wanted_ = false;
  std::atomic<bool> granted_ = false;
  Mutex mutex_;
  Memory::Grant grant_ GUARDED_BY(mutex_);
};

}  // namespace freshet::job
