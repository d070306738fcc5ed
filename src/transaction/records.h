#pragma once

#include <ranges>

#include "cluster/remote/messages.h"
#include "commit.pb.h"
#include "transaction/staging.h"

// Between commit records and the server's own types.
namespace freshet::transaction {

using cluster::Fill;
using cluster::IdOf;
using Nothing = cluster::pb::Nothing;

// Version 1 was a single node's, and the upgrade has finished all of those.
constexpr uint32_t kRecordVersion = 3;

Result<pb::Record> ParseRecord(std::string_view stored);
// The targets and parts of a sealed staging. The targets lack their partitions' ids.
Result<pb::Record> RecordOf(int64_t id, const Staging& staging);
Target TargetOf(const pb::Target& target);
void Fill(pb::Part& part, const StagedPart& staged);
StagedPart ViewOf(const pb::Part& part);

// Each once.
std::vector<BucketId> BucketsOf(const pb::Record& record);
// The numbers of the targets in those buckets whose parts are in files.
TargetSet StagedTargets(const pb::Record& record, const std::function<bool(const BucketId&)>& in);

inline std::vector<BucketId> IdsOf(const auto& names) {
  return {std::from_range, names | std::views::transform(IdOf)};
}

inline void FillAll(auto& names, std::span<const BucketId> ids) {
  for (const BucketId& id : ids) Fill(*names.Add(), id);
}

}  // namespace freshet::transaction
