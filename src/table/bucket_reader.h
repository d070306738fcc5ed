#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <span>

#include "log/segment.h"
#include "rowset/offset_set.h"
#include "table/table.h"

namespace freshet {

// Told, on any thread, that a bucket has more committed rows or is gone. It must not block.
using Watcher = std::function<void()>;

// What the server's own readers ask of a bucket, which in a cluster may be another node's.
// Thread-safe.
class BucketReader {
 public:
  using BatchVisitor = std::function<Result<bool>(LoggedBatch&)>;
  // Gets each key's value in turn, empty if it has none. It may be called under the bucket's lock.
  using ValueVisitor = std::function<Status(std::string_view value)>;

  virtual ~BucketReader() = default;

  [[nodiscard]] virtual const BucketId& id() const = 0;
  // It has the schema of every batch that was written before the call.
  [[nodiscard]] virtual std::shared_ptr<const Table> table() const = 0;
  [[nodiscard]] virtual bool keyed() const = 0;
  // Where the prefix of the log that the lake holds ends.
  [[nodiscard]] virtual Offset tiered() const = 0;
  // Fails with the reason once it is dropped or damaged.
  [[nodiscard]] virtual Status CheckOnline() const = 0;

  // From the log's start to its committed offset. Another node's are as they were when it was
  // found.
  [[nodiscard]] virtual Result<OffsetRange> Bounds() const = 0;
  // Keeps the log from its start on, or from the later offset that the pin is then set to. Another
  // node's log is kept only by a view.
  virtual std::shared_ptr<std::atomic<Offset>> Pin() = 0;
  // Calls `watcher` once, when the committed offset passes `seen`, if it still exists by then.
  // Another node's bucket never does, so watchers also look by themselves.
  virtual void Watch(Offset seen, std::weak_ptr<Watcher> watcher) = 0;

  // Visits the batches that hold these offsets, without the bucket's lock, until `visit` returns
  // false. Returns the offset after the last one visited.
  virtual Result<Offset> Visit(OffsetRange offsets, Annotations annotations,
                               const BatchVisitor& visit) = 0;
  // The rows that those batches replace or delete.
  virtual Result<OffsetSet> Superseded(OffsetRange offsets) = 0;
  virtual Status Lookup(std::span<const std::string_view> keys, const ValueVisitor& visit) = 0;
  // Visits the value of each key that starts with `prefix`.
  virtual Status LookupPrefix(std::string_view prefix, const ValueVisitor& visit) = 0;
};

}  // namespace freshet
