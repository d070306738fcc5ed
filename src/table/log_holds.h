#pragma once

#include <map>
#include <memory>
#include <vector>

#include "base/ids.h"
#include "base/mutex.h"

namespace freshet {

// Keeps the logs that the server's own readers, such as stream queries, have yet to read from
// expiring. Thread-safe.
class LogHolds {
 public:
  // One reader's hold on the logs of a table. It ends when it is destroyed.
  class Hold {
   public:
    // Gives the next offset to read in each bucket. One that is missing is held from its start.
    void Move(std::map<StorageId, Offset> positions);

   private:
    friend class LogHolds;

    Mutex mutex_;
    std::map<StorageId, Offset> positions_ GUARDED_BY(mutex_);
  };

  std::shared_ptr<Hold> Add(TableId table);
  // From now on nothing expires. It is for a server whose readers end before its background work.
  void HoldAll();
  // The offset from which the bucket's log must stay.
  Offset FirstHeld(const BucketId& bucket);

 private:
  Mutex mutex_;
  std::map<TableId, std::vector<std::weak_ptr<Hold>>> holds_ GUARDED_BY(mutex_);
  bool all_held_ GUARDED_BY(mutex_) = false;
};

}  // namespace freshet
