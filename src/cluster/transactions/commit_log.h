#pragma once

#include "cluster/transactions/replication.h"
#include "transactions/commit.pb.h"

namespace freshet::cluster {

// The cluster's staged parts and commit records, for one stretch of this node's leading them.
// Thread-safe.
class CommitLog {
 public:
  // Earlier ones are those of a single node, all of which it has finished.
  static constexpr uint32_t kRecordVersion = 2;

  using PartVisitor = std::function<Status(const pb::Part&)>;

  // `node` outlives it.
  CommitLog(Node& node, LedBucket led) : node_(node), led_(std::move(led)) {}

  [[nodiscard]] int32_t epoch() const { return led_.epoch; }
  [[nodiscard]] Bucket::Progress progress() const { return led_.bucket->progress(); }
  // Fails with kNotLeader once the stretch is over: with the epoch, or once a write has ended in
  // doubt.
  [[nodiscard]] Status Check(int32_t min_in_sync = 0) const;

  [[nodiscard]] bool Lasts(int32_t epoch_now) const {
    return epoch_now == led_.epoch && !in_doubt_;
  }

  // These return once it is committed. After kNotLeader it may yet be.
  Result<OffsetRange> Stage(int64_t transaction, std::string chunk);
  Status Write(std::span<const pb::Record* const> records);
  // Waits for what an earlier stretch has left in doubt.
  Status AwaitCommitted();

  Status VisitRecords(Offset from, const std::function<Status(Offset, pb::Record)>& visit);
  Status VisitParts(const pb::Record& record, const PartVisitor& visit);

 private:
  Result<OffsetRange> Append(int64_t transaction, std::span<const std::string> rows);
  Status VisitRows(OffsetRange offsets, int64_t transaction,
                   const std::function<Status(Offset, std::string_view)>& visit);

  Node& node_;
  const LedBucket led_;
  std::mutex appending_;
  std::atomic<bool> in_doubt_ = false;  // Set under `appending_`.
};

Result<pb::Record> ParseRecord(std::string_view stored);

}  // namespace freshet::cluster
