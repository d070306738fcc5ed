#pragma once

#include "cluster/peer/calls.h"
#include "cluster/transactions/commit_log.h"

namespace freshet::cluster {

// Takes the parts of commit records to the leaders of their buckets. Not thread-safe.
class Delivery {
 public:
  // The references outlive it. It gives up once the log's stretch is over.
  Delivery(Calls& calls, CommitLog& log, Millis patience)
      : calls_(calls), log_(log), patience_{patience, [&log] { return log.Check(); }} {}

  // Fails unless each target can take its parts now, and notes their floors.
  Status Survey(pb::Record& record, bool forced);
  // Whether its parts must be checked against the stored rows.
  [[nodiscard]] bool NeedsFence(const pb::Record& record) const;
  // Fails with kConflict if a row has changed since it was read, or as MergeCheck does. Clients
  // cannot change a row while this exists.
  Status Fence(const pb::Record& record);
  // Returns once they are committed in their buckets. A part that a log has already is passed over.
  Status Apply(std::span<const pb::Record* const> records);

  // Whether the parts may have been applied long ago. Too few replicas then stop only those that
  // were not.
  bool again = false;
  // By transaction, why a part can never be written.
  std::map<int64_t, std::string> lost;

 private:
  Status Send(std::span<const pb::Record* const> records, bool fencing);
  Status Flush(bool fencing);

  Calls& calls_;
  CommitLog& log_;
  const Calls::Patience patience_;
  std::map<BucketId, std::vector<pb::Pieces::Piece>> waiting_;

  std::mutex mutex_;  // For these and `lost`, during a flush.
  std::map<std::pair<int64_t, BucketId>, int64_t> floors_;
  std::map<ServerId, std::unique_ptr<Calls::PeerSession>> fences_;
};

// Answers those calls, while what it returns exists.
std::vector<Peers::Serving> ServeDeliveries(Calls& calls);

}  // namespace freshet::cluster
