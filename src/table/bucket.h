#pragma once

#include "table/bucket_replica.h"
#include "table/bucket_upkeep.h"
#include "table/bucket_writer.h"
#include "table/internal_buckets.h"

namespace freshet {

// One log, and for a primary-key table the index of its rows. Its own calls read; writes,
// replication and upkeep each have a class of their own. Reads see committed rows only, and lookups
// fail with kNotLeader but at the leader. Thread-safe.
class Bucket final : public BucketReader {
 public:
  struct Progress {
    Offset start{};
    Offset committed{};
    Offset end{};
    bool leading = false;       // And no longer just elected.
    bool lacks_fences = false;  // See BucketWriter::NoteFencesRestored().
    bool unfit = false;
    bool lacks_keys = false;  // Its key index ends before its log starts.
    bool rowsets_cloned = false;
    std::optional<Replica::Lag> lag;
  };
  // What it stands for lasts while any copy of it does.
  using Hold = std::shared_ptr<const void>;

  Bucket(Storage& storage, std::shared_ptr<CurrentTable> table, BucketId id)
      : state_(storage, std::move(table), id) {}

  BucketWriter& writer() { return writer_; }
  BucketReplica& replica() { return replica_; }
  BucketUpkeep& upkeep() { return upkeep_; }

  [[nodiscard]] const BucketId& id() const override { return state_.id; }
  [[nodiscard]] std::shared_ptr<const Table> table() const override { return state_.table(); }
  [[nodiscard]] bool keyed() const override { return state_.keyed; }
  [[nodiscard]] Offset tiered() const override { return state_.storage.tiered.Of(state_.id); }
  [[nodiscard]] const LogFiles& files() const { return state_.storage.files; }

  Status CheckOnline() const override;
  // Returns the epoch, if it leads. Unless given 0, that many replicas and a majority must be in
  // sync.
  Result<int32_t> CheckServing(int32_t min_in_sync = 0) const;
  [[nodiscard]] Progress progress() const;

  Result<OffsetRange> Bounds() const override;
  [[nodiscard]] Offset synced() const;
  std::shared_ptr<std::atomic<Offset>> Pin() override;
  [[nodiscard]] bool pinned() const;
  Result<Offset> Visit(OffsetRange offsets, Annotations annotations,
                       const BatchVisitor& visit) override;
  Result<OffsetSet> Superseded(OffsetRange offsets) override;
  // As BucketLog::Read().
  Result<LogSlice> Read(Offset offset, uint64_t max_bytes);
  Result<Offset> FindTime(Timestamp time);
  void Watch(Offset seen, std::weak_ptr<Watcher> watcher) override;

  Status Lookup(std::span<const std::string_view> keys, const ValueVisitor& visit) override;
  Status LookupPrefix(std::string_view prefix, const ValueVisitor& visit) override;
  // As KeyIndex::Scan(). `visit` is called under the bucket's lock.
  Status Scan(std::string_view prefix, const KeyStore::Visitor& visit);
  // As KeyIndex::Capture(), which copies UnstoredBytes(). A follower has them too.
  Result<std::unique_ptr<RowCursor>> Capture();
  Result<int64_t> UnstoredBytes() const;
  // The rows that have a key, or those of a log that have not expired.
  Result<int64_t> CountRows() const;

  // Set when its files have not read as they should, for whoever checks them.
  std::atomic<bool> suspect = false;

 private:
  Result<LogReader> OpenReader(Offset offset, Annotations annotations);

  BucketState state_;
  BucketWriter writer_{state_};
  BucketReplica replica_{state_};
  BucketUpkeep upkeep_{state_};
};

}  // namespace freshet
