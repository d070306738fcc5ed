#include "cluster/tables.h"

#include <ranges>

#include "base/background.h"
#include "base/mutex.h"
#include "cluster/remote/bucket_service.h"
#include "cluster/remote/messages.h"
#include "cluster/remote/remote_bucket.h"

namespace freshet {

using cluster::RequestFor;

Tables::Tables(LocalStore& store, Peers& peers)
    : store_(store),
      peers_(peers),
      disk_(store.rowsets().disk(), peers),
      serving_(cluster::ServeBuckets(store, peers)) {}

Result<std::map<BucketId, std::vector<std::string>>> Tables::PartitionsOfBuckets(
    const TableInfo& table) const {
  std::map<BucketId, std::vector<std::string>> all;
  const Catalog& catalog = store_.catalog();
  // The caller's table may be from before a generation was swapped in.
  const auto current = catalog.GetTable(table.id);
  const TableInfo& info = current ? **current : table;
  for (const PartitionInfo& partition : table.partitioned() ? TRY(catalog.ListPartitions(table, {}))
                                                            : std::vector<PartitionInfo>(1)) {
    const Generation generation = info.GenerationOf(partition.name);
    BucketId id{.table = table.id, .generation = generation.id};
    if (table.partitioned()) id.partition = partition.id;
    for (; id.index < generation.bucket_count; ++id.index) all[id] = partition.values;
  }
  return all;
}

Result<Tables::Readers> Tables::FindBuckets(std::span<const BucketId> buckets) {
  Mutex mutex;
  std::map<BucketId, std::shared_ptr<BucketReader>> found;
  const auto note = [&](const std::shared_ptr<BucketReader>& bucket) {
    const MutexLock lock(mutex);
    found[bucket->id()] = bucket;
  };
  const auto ask = [&](ServerId server, const std::vector<BucketId>& ids) -> Status {
    if (server == peers_.self()) {
      for (const BucketId& id : ids) {
        const auto bucket = TRY(peers_.FindReplica(id));
        // A damaged bucket is found, and fails whoever reads it.
        if (const auto led = bucket->CheckServing(); !led && IsFailover(led.error()))
          return std::unexpected(led.error());
        note(bucket);
      }
      return {};
    }
    const auto bounds =
        TRY(Peers::Session(peers_, server).Ask<cluster::pb::Ranges>("bounds", RequestFor(ids)));
    for (const auto& [id, range] : std::views::zip(ids, bounds.ranges()))
      note(TRY(cluster::NewRemoteBucket(store_, peers_, server, id, cluster::OffsetsOf(range))));
    return {};
  };
  TRY(peers_.AtLeaders(buckets, ask, {}));
  return Readers(std::from_range, found | std::views::values);
}

Result<std::shared_ptr<BucketReader>> Tables::FindBucket(const BucketId& id) {
  const Readers found = TRY(FindBuckets({&id, 1}));
  if (found.empty()) return std::unexpected(store_.buckets().CheckExists(id).error());
  return found.front();
}

Result<std::vector<PlacedBucket>> Tables::BucketsOf(const TableInfo& table) {
  auto partitions = TRY(PartitionsOfBuckets(table));
  std::vector<PlacedBucket> found;
  for (const auto& bucket :
       TRY(FindBuckets(partitions | std::views::keys | std::ranges::to<std::vector>())))
    found.emplace_back(bucket, std::move(partitions.at(bucket->id())));
  return found;
}

Result<Tables::Readers> Tables::BucketsOfPartition(PartitionId id) {
  const PartitionInfo partition = TRY(store_.catalog().GetPartition(id));
  return FindBuckets(TRY(store_.catalog().GetOwner(partition.table, id)).Buckets());
}

Status Tables::Secure(std::span<const std::pair<std::shared_ptr<BucketReader>, Offset>> read) {
  std::vector<std::shared_ptr<Bucket>> unsynced;
  for (const auto& [reader, end] : read) {
    // For another node's bucket, its other replicas stand in for a sync.
    auto bucket = std::dynamic_pointer_cast<Bucket>(reader);
    if (bucket && bucket->synced() < end) unsynced.push_back(std::move(bucket));
  }
  return unsynced.empty() ? Status() : store_.committer().CommitNow(std::move(unsynced));
}

Status Tables::VisitKeys(const BucketId& bucket, const KeyVisitor& visit) {
  return peers_.Persist([&]() -> Status {
    for (Peers::Session peer_session(peers_, TRY(peers_.LeaderOf(bucket)));;) {
      const auto keys = TRY(peer_session.Ask<cluster::pb::Values>("keys", RequestFor(bucket)));
      if (keys.values().empty()) return {};
      for (const std::string& key : keys.values()) TRY(visit(key));
    }
  });
}

Result<std::vector<RowsetMeta>> Tables::RowsetsOf(const BucketId& bucket) {
  const auto answer =
      TRY(peers_.AskLeader<cluster::pb::Values>(bucket, "rowsets", RequestFor(bucket), {}));
  std::vector<RowsetMeta> all;
  for (const std::string& meta : answer.values()) all.push_back(TRY(DecodeRowset(meta)));
  return all;
}

Status Tables::CompactBucket(const BucketId& bucket, Compaction wanted, CompanionMaker& companions,
                             const std::stop_token& stop) {
  if (const Result<LedBucket> own = peers_.FindLed(bucket))
    return store_.rowset_builder().Compact(*own->bucket, wanted, &companions, stop);
  cluster::pb::BucketRequest request = RequestFor(bucket);
  request.set_compaction(std::to_underlying(wanted));
  const auto go_on = [&]() -> Status {
    TRY(CheckNotStopped(stop, "compaction"));
    return {};
  };
  TRY(peers_.AskLeader<cluster::pb::Nothing>(bucket, "compact", request, {.go_on = go_on}));
  return {};
}

Peers::Serving Tables::ServeCompactions(CompanionMaker& companions) {
  const auto compact = [this, &companions](const cluster::pb::BucketRequest& request,
                                           cluster::pb::Nothing&, Peers::Held&) -> Status {
    const auto bucket = TRY(peers_.FindLed(cluster::IdOf(request.bucket()))).bucket;
    const auto borrowed = store_.row_keeper().Borrow(store_.storage().budget.queries());
    return store_.rowset_builder().Compact(*bucket, static_cast<Compaction>(request.compaction()),
                                           &companions, peers_.stop());
  };
  return peers_.Offer<cluster::pb::BucketRequest, cluster::pb::Nothing>("compact", compact);
}

Result<std::map<BucketId, Snapshots::Offers>> Tables::SnapshotsOf(std::span<const BucketId> buckets,
                                                                  Whose whose) {
  const std::string request = RequestFor(buckets).SerializeAsString();
  std::map<ServerId, std::string> answers = peers_.AskOthers("snapshots", request);
  if (whose == Whose::kAll)
    answers[peers_.self()] = TRY(peers_.Ask(peers_.self(), "snapshots", request, {}));
  std::map<BucketId, std::map<int64_t, Snapshots::Offer>> distinct;
  for (const std::string& answer : answers | std::views::values) {
    const auto told = TRY(Peers::Parse<cluster::pb::Offers>(answer));
    for (const cluster::pb::Offers::Offer& offer : told.offers())
      distinct[cluster::IdOf(offer.bucket())][offer.id()] = {
          offer.id(), {Offset{offer.end()}, offer.rows()}, offer.folder()};
  }
  std::map<BucketId, Snapshots::Offers> all;
  for (const BucketId& id : buckets) all[id] = {};
  for (const auto& bucket : TRY(FindBuckets(buckets))) {
    // A reader goes on from one with the leader's log.
    const OffsetRange log = TRY(bucket->Bounds());
    for (const Snapshots::Offer& offer : distinct[bucket->id()] | std::views::values) {
      if (log.begin <= offer.state.end && offer.state.end <= log.end)
        all[bucket->id()].push_back(offer);
    }
  }
  return all;
}

}  // namespace freshet
