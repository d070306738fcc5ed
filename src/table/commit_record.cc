#include "table/commit_record.h"

#include <spdlog/spdlog.h>

#include <ranges>

#include "catalog/stored_value.h"
#include "table/markers.h"

namespace freshet {
namespace {

constexpr uint32_t kCommitVersion = 1;
constexpr size_t kBytesBetweenPauses = 2 << 20;

// Whether trying again could succeed.
bool Passes(const Error& error) { return error.code == Errc::kDiskFull || error.code == Errc::kIo; }

}  // namespace

std::string CommitRecord::Encode() const {
  std::string stored = NewValue(kCommitVersion);
  Put<int64_t>(stored, id);
  Put<Timestamp>(stored, time);
  staging.Encode(stored);
  for (const Destination& destination : destinations) {
    PutVarint(stored, destination.id.storage().owner);
    PutVarint(stored, std::to_underlying(destination.floor));
  }
  return stored;
}

Result<CommitRecord> CommitRecord::Decode(std::string_view stored, Disk& disk,
                                          const std::string& folder) {
  CommitRecord record{.staging = {disk, ""}};
  TRY(ReadValue("a commit record", kCommitVersion, stored, [&](ByteReader& in) {
    record.id = in.Get<int64_t>();
    record.time = in.Get<Timestamp>();
    record.staging = {disk, StagedPath(folder, record.id)};
    record.staging.Decode(in);
    for (const Target& target : record.staging.targets()) {
      const PartitionId owner{static_cast<int64_t>(in.Varint())};
      const BucketId id{target.table,
                        target.partition.empty() ? std::nullopt : std::optional(owner),
                        target.bucket};
      record.destinations.push_back({id, Offset{static_cast<int64_t>(in.Varint())}});
    }
  }));
  return record;
}

std::vector<std::shared_ptr<Bucket>> CommitRecord::Buckets() const {
  std::vector<std::shared_ptr<Bucket>> buckets;
  for (const Destination& destination : destinations) {
    if (destination.bucket) buckets.push_back(destination.bucket);
  }
  return buckets;
}

Status CommitRecord::Apply(const std::function<Status()>& pause) {
  const auto lacks = [&](const Destination& destination, int32_t part) {
    const auto last = held.find(destination.id.storage());
    return destination.bucket && (last == held.end() || last->second < part);
  };
  // The staged file of a finished transaction is gone.
  if (std::ranges::none_of(std::views::zip_transform(lacks, destinations, staging.last_parts()),
                           std::identity()))
    return {};

  const auto lose = [&](const Error& error) {
    outcome = Fail(Errc::kDamaged,
                   "transaction {} was committed, but a part of it could not be written: {}", id,
                   error.message);
    spdlog::error("{}", outcome.error().message);
  };
  size_t bytes = 0;
  const Status read = staging.Read([&](const Staging::Staged& part) -> Status {
    const Destination& to = destinations[part.target];
    if (!lacks(to, part.number)) return {};
    const Target& target = staging.targets()[part.target];
    const Status applied = to.bucket->Apply(
        part.batch, {target.columns, target.merge, part.deletes}, {id, part.number, time});
    if (!applied) {
      if (Passes(applied.error())) return applied;
      // A drop counts as having come after the commit.
      if (!IsDrop(applied.error())) lose(applied.error());
    }
    held[to.id.storage()] = part.number;
    bytes += to.bucket->keyed() ? part.batch.size() : 0;
    if (bytes < kBytesBetweenPauses) return {};
    bytes = 0;
    return pause();
  });
  if (read || Passes(read.error())) return read;
  lose(read.error());
  return {};
}

Result<std::vector<CommitRecord>> RecoverCommits(BucketMap& buckets, Offset settled, Disk& disk,
                                                 const std::string& folder) {
  const auto commits = TRY(buckets.FindAny(kCommitBucket));
  const auto table = commits->table();
  const OffsetRange log = TRY(commits->Bounds());
  std::vector<CommitRecord> records;
  TRY(commits->Visit({std::max(settled, log.begin), log.end}, Annotations::kSkip,
                     [&](LoggedBatch& reader) -> Result<bool> {
                       TRY(ReadRecords(table->format, reader.header(), TRY(reader.ReadChecked()),
                                       [&](ChangeType, std::string_view row) -> Status {
                                         records.push_back(TRY(CommitRecord::Decode(
                                             TRY(ReadInternalRow(row)), disk, folder)));
                                         records.back().position = reader.header().base;
                                         return {};
                                       }));
                       return true;
                     }));

  std::map<int64_t, CommitRecord*> by_id;
  std::map<std::shared_ptr<Bucket>, Offset> floors;
  for (CommitRecord& record : records) {
    by_id[record.id] = &record;
    for (CommitRecord::Destination& destination : record.destinations) {
      const auto bucket = buckets.FindAny(destination.id);
      if (!bucket || !(*bucket)->CheckOnline()) continue;
      destination.bucket = *bucket;
      Offset& floor = floors.try_emplace(*bucket, destination.floor).first->second;
      floor = std::min(floor, destination.floor);
    }
  }
  for (const auto& [bucket, floor] : floors) {
    const OffsetRange bounds = TRY(bucket->Bounds());
    TRY(bucket->Visit(
        {std::max(floor, bounds.begin), bounds.end}, Annotations::kRead, [&](LoggedBatch& reader) {
          if (const auto found = by_id.find(reader.annotation().transaction); found != by_id.end())
            found->second->held[bucket->id().storage()] = reader.annotation().part;
          return true;
        }));
  }
  return records;
}

}  // namespace freshet
