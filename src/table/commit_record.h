#pragma once

#include <map>
#include <memory>
#include <vector>

#include "table/bucket_map.h"
#include "table/staging.h"

namespace freshet {

// A transaction from its commit until its parts are in their logs.
struct CommitRecord {
  struct Destination {
    BucketId id;
    Offset floor{};                  // No part lies before this offset.
    std::shared_ptr<Bucket> bucket;  // Null once it has been dropped.
  };

  [[nodiscard]] std::string Encode() const;
  // `folder` is that of the staged files.
  static Result<CommitRecord> Decode(std::string_view stored, Disk& disk,
                                     const std::string& folder);

  // Appends the parts that the logs lack, and calls `pause` now and then. After a failure it can be
  // called again.
  Status Apply(const std::function<Status()>& pause);
  [[nodiscard]] std::vector<std::shared_ptr<Bucket>> Buckets() const;

  int64_t id = 0;
  Timestamp time;
  Staging staging;
  std::vector<Destination> destinations;  // For each of the staged targets.

  // These are not stored.
  Offset position{};                  // Of the record in its log.
  std::map<StorageId, int32_t> held;  // The last part that each log has.
  std::vector<Bucket::Hold> fences;
  Status outcome;
};

inline std::string StagedPath(const std::string& folder, int64_t transaction) {
  return fmt::format("{}/{}", folder, transaction);
}

// The records from `settled` on, each knowing which of its parts the logs hold.
Result<std::vector<CommitRecord>> RecoverCommits(BucketMap& buckets, Offset settled, Disk& disk,
                                                 const std::string& folder);

}  // namespace freshet
