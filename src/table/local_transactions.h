#pragma once

#include <deque>
#include <shared_mutex>

#include "table/commit_record.h"
#include "table/committer.h"
#include "table/transactions.h"
#include "table/turns.h"

namespace freshet {

// Those of a node on its own, which finishes them after a crash.
class LocalTransactions final : public Transactions {
 public:
  // The references outlive it. `make_room` keeps the rows of keyed tables within their memory.
  LocalTransactions(Storage& storage, BucketMap& buckets, Committer& committer,
                    std::function<void()> make_room);
  // Call it once the buckets have been recovered.
  Status Recover();

  Status Prepare(Transaction& transaction, Timestamp expiry) override;
  Result<std::unique_ptr<Transaction>> Resume(int64_t id) override;
  Status Abort(Transaction& transaction) override;
  Status Between(std::vector<TableId> tables, const std::function<Status()>& cut) override;
  [[nodiscard]] Status CheckFinished() const override { return CheckNotStalled({}); }
  [[nodiscard]] Result<std::optional<std::string>> FindMarker(std::string_view key) override;
  Unsettled Settle() override;

  // Whether upserts to the table should wait, for a commit that rests on its stored rows.
  [[nodiscard]] bool Fenced(TableId table) const;
  [[nodiscard]] bool AnyFenced() const { return fence_count_ > 0; }
  // Calls `work` while none is being committed, with the files of those that are prepared.
  Status Pause(const std::function<Status(std::span<const std::string>)>& work);
  // Tries again to write the transactions that the disk did not take. It is for Settle()'s thread.
  Status Finish();
  // Removes the markers that have expired, and staged files that have no transaction.
  Status Sweep(const std::stop_token& stop = {});

 private:
  Status TryToCommit(Transaction& transaction) override;
  [[nodiscard]] Bucket& marker_bucket() const { return **buckets_.FindAny(kMarkerBucket); }
  Result<std::vector<CommitRecord::Destination>> Resolve(const Staging& staging);
  Status CheckNotStalled(const std::set<TableId>& tables) const;
  // Letting go frees space, so a full disk does not stop it.
  Status ForceMarkers(std::vector<Marker> markers, std::vector<Marker> expected);
  // These run in the tables' turn.
  void CommitTogether(const std::set<TableId>& tables, std::span<CommitRecord* const> waiting);
  Status WriteRecords(std::span<CommitRecord* const> records);
  Status Apply(std::span<CommitRecord* const> records);
  void Forget(const CommitRecord& record);

  BucketMap& buckets_;
  Committer& committer_;
  std::function<void()> make_room_;
  std::mutex entering_;  // Held to wait for the next, so that commits cannot starve Pause().
  std::shared_mutex committing_;
  Turns<CommitRecord> marker_locks_;  // Taken before any other lock.
  Turns<CommitRecord> turns_;
  Unsettled unsettled_;
  std::atomic<int> fence_count_ = 0;

  // These need `mutex_`. The first says where each has its record, and when.
  std::map<int64_t, std::pair<Offset, Timestamp>> unfinished_;
  Offset records_end_{};
  std::deque<CommitRecord> stalled_;
  std::set<TableId> fenced_;
};

}  // namespace freshet
