#include "transaction/records.h"

#include "table/internal_buckets.h"

namespace freshet::transaction {

Result<pb::Record> ParseRecord(std::string_view stored) {
  pb::Record record;
  if (!record.ParseFromString(stored)) return Fail(Errc::kDamaged, "a commit record is damaged");
  TRY(CheckFormatVersion("a commit record", record.version(), kRecordVersion));
  return record;
}

Result<pb::Record> RecordOf(int64_t id, const Staging& staging) {
  pb::Record record;
  record.set_version(kRecordVersion);
  for (const auto& [target, last] : std::views::zip(staging.targets(), staging.last_parts())) {
    pb::Target& told = *record.add_targets();
    Fill(*told.mutable_bucket(), {target.table, std::nullopt, target.bucket, target.generation});
    told.set_partition(target.partition);
    told.mutable_columns()->Assign(target.columns.begin(), target.columns.end());
    told.set_merge(std::to_underlying(target.merge));
    told.set_last_part(last);
  }
  if (staging.has_file()) {
    record.mutable_staged()->set_transaction(id);
    record.mutable_staged()->set_size(staging.bytes());
    return record;
  }
  TRY(staging.Read([&](const StagedPart& part) {
    Fill(*record.add_parts(), part);
    return Status();
  }));
  return record;
}

Target TargetOf(const pb::Target& target) {
  return {TableId{target.bucket().table()},
          target.partition(),
          target.bucket().index(),
          {std::from_range, target.columns()},
          static_cast<MergeMode>(target.merge()),
          GenerationId{target.bucket().generation()}};
}

void Fill(pb::Part& part, const StagedPart& staged) {
  part.set_number(staged.number);
  part.set_target(staged.target);
  part.set_batch(staged.batch);
  part.set_deletes(staged.deletes);
}

StagedPart ViewOf(const pb::Part& part) {
  return {part.number(), part.target(), part.batch(), part.deletes()};
}

std::vector<BucketId> BucketsOf(const pb::Record& record) {
  std::set<BucketId> buckets;
  for (const pb::Target& target : record.targets()) buckets.insert(IdOf(target.bucket()));
  return {std::from_range, buckets};
}

TargetSet StagedTargets(const pb::Record& record, const std::function<bool(const BucketId&)>& in) {
  TargetSet targets;
  for (int32_t number = 0; record.has_staged() && number < record.targets_size(); ++number) {
    const BucketId bucket = IdOf(record.targets(number).bucket());
    if (!IsInternal(bucket) && in(bucket)) targets.insert(number);
  }
  return targets;
}

}  // namespace freshet::transaction
