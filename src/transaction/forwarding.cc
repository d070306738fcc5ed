#include "transaction/forwarding.h"

#include <ranges>

#include "table/key_rows.h"
#include "table/row_router.h"

namespace freshet {
namespace {

// Longer than any commit can be under way.
constexpr Millis kForwardedMarkerLife = std::chrono::hours(1);

Result<std::vector<Part>> RouteRecords(const Storage& storage, const Bucket& addressed,
                                       KvBatchReader batch, const WriteMode& mode) {
  const std::shared_ptr<const Table> table = addressed.table();
  const std::vector<int32_t> targets = TRY(table->MapPositions(batch.schema_id, mode.targets));
  TRY(RowMerger::Make(*table->info, {targets, mode.merge}));
  RowRouter router = TRY(RowRouter::Make(table, targets, mode.merge, storage.clock.Now()));
  router.bare_deletes = true;
  KeyRows key_rows = TRY(KeyRows::Make(*storage.catalog, *table, addressed.id()));
  std::vector<Value> row(table->format.columns().size());
  while (!batch.done()) {
    const KvRecord record = batch.Next();
    if (record.row.empty()) {
      TRY(router.Add(TRY(key_rows.Of(record.key)), true));
    } else {
      TRY(table->Decode(batch.schema_id, record.row, row));
      TRY(router.Add(row));
    }
  }
  return router.Take();
}

// A batch without records, by which the bucket's log notes the writer's sequence.
Result<Part> SequencePart(const Catalog& catalog, const Bucket& bucket, WriterSequence from) {
  const BucketId& id = bucket.id();
  Part part{{.table = id.table,
             .bucket = id.index,
             .merge = MergeMode::kVerbatim,
             .generation = id.generation},
            KvBatchBuilder(bucket.table()->format.schema_id).Finish(from)};
  if (id.partition) part.target.partition = TRY(catalog.GetPartition(*id.partition)).name;
  return part;
}

// What one batch adds to the transaction. It has no parts if the batch has been stored before.
struct Forwarded {
  std::vector<Part> parts;
  std::vector<Marker> markers;
  std::vector<Marker> expected;
};

Result<Forwarded> PlanForwarding(const Storage& storage, Transactions& transactions,
                                 const MisroutedBatch& sent, const WriteMode& mode) {
  const KvBatchReader batch = TRY(KvBatchReader::Open(sent.batch));
  const bool sequenced = batch.from.writer != WriterSequence::kNoWriter;
  Forwarded plan;
  if (sequenced) {
    // The bucket's earlier leader may still be committing this batch. Looking for the marker waits
    // for such a commit, and expecting it lets only one of the two succeed.
    const StorageId id = sent.bucket->id().storage();
    const std::string key =
        fmt::format("forwarded/{}/{}/{}", batch.from.writer, id.owner, id.bucket);
    plan.expected = {{key, TRY(transactions.FindMarker(key))}};
    if (TRY(sent.bucket->writer().CheckSequence(batch.from))) return Forwarded();
    plan.markers = {
        {key, fmt::to_string(batch.from.sequence), storage.clock.Now() + kForwardedMarkerLife}};
  }
  plan.parts = TRY(RouteRecords(storage, *sent.bucket, batch, mode));
  if (sequenced)
    plan.parts.push_back(TRY(SequencePart(*storage.catalog, *sent.bucket, batch.from)));
  return plan;
}

Status CommitForwarded(Transactions& transactions, std::span<const Forwarded> plans) {
  const auto transaction = TRY(transactions.Begin());
  for (const Forwarded& plan : plans) {
    for (const Part& part : plan.parts) TRY(transaction->Add(part));
    transaction->markers.append_range(plan.markers);
    transaction->expected.append_range(plan.expected);
  }
  Status committed = transactions.Commit(*transaction);
  // A client sends the batch again after this code, and then learns what became of it.
  if (!committed && committed.error().code != Errc::kDiskFull &&
      (MayPass(committed.error()) || committed.error().code == Errc::kInUse))
    committed.error().code = Errc::kBusy;
  return committed;
}

}  // namespace

std::vector<Result<Offset>> ForwardWrites(const Storage& storage, Transactions& transactions,
                                          std::span<const MisroutedBatch> batches,
                                          const WriteMode& mode) {
  std::vector<Result<Offset>> outcomes(batches.size());
  std::vector<Forwarded> plans;
  for (const auto& [sent, outcome] : std::views::zip(batches, outcomes)) {
    if (Result<Forwarded> plan = PlanForwarding(storage, transactions, sent, mode)) {
      plans.push_back(*std::move(plan));
    } else {
      outcome = std::unexpected(plan.error());
    }
  }
  const Status committed = CommitForwarded(transactions, plans);
  for (const auto& [sent, outcome] : std::views::zip(batches, outcomes)) {
    if (outcome) outcome = committed.transform([&] { return sent.bucket->progress().end; });
  }
  return outcomes;
}

Result<BucketReader*> ForwardingReader::FindHome(int32_t bucket) {
  std::shared_ptr<BucketReader>& home = homes_[bucket];
  BucketId id = addressed_.id();
  id.index = bucket;
  if (!home) home = TRY(tables_.FindBucket(id));
  return home.get();
}

Status ForwardingReader::Lookup(std::span<const std::string_view> keys,
                                const std::function<Status(size_t, std::string_view)>& visit) {
  struct Group {
    std::vector<std::string> keys;
    std::vector<size_t> positions;
  };
  std::map<int32_t, Group> groups;
  TRY(locator_.UseGenerationOf(addressed_.id()));
  for (size_t position = 0; position < keys.size(); ++position) {
    const KeyLocator::Home home = TRY(locator_.Locate(keys[position]));
    Group& group = groups[home.bucket];
    group.keys.emplace_back(home.key);
    group.positions.push_back(position);
  }
  for (const auto& [bucket, group] : groups) {
    const std::vector<std::string_view> wanted(std::from_range, group.keys);
    auto position = group.positions.begin();
    TRY(TRY(FindHome(bucket))->Lookup(wanted, [&](std::string_view value) {
      return visit(*position++, value);
    }));
  }
  return {};
}

Status ForwardingReader::LookupPrefix(std::string_view prefix,
                                      const BucketReader::ValueVisitor& visit) {
  TRY(locator_.UseGenerationOf(addressed_.id()));
  const KeyLocator::Home home = TRY(locator_.Locate(prefix));
  return TRY(FindHome(home.bucket))->LookupPrefix(home.key, visit);
}

Status ForwardingReader::InsertMissing(const Storage& storage, Transactions& transactions,
                                       std::span<const std::string_view> keys) {
  const std::shared_ptr<const Table> table = addressed_.table();
  const Schema& schema = table->info->descriptor.schema;
  std::vector<int32_t> columns;
  columns.reserve(schema.primary_key.size());
  for (const std::string& name : schema.primary_key)
    columns.push_back(static_cast<int32_t>(*schema.Find(name)));
  std::vector<std::string_view> missing;
  TRY(Lookup(keys, [&](size_t position, std::string_view value) {
    if (value.empty()) missing.push_back(keys[position]);
    return Status();
  }));
  if (missing.empty()) return {};

  RowRouter router =
      TRY(RowRouter::Make(table, std::move(columns), MergeMode::kKeyOnly, storage.clock.Now()));
  KeyRows key_rows = TRY(KeyRows::Make(*storage.catalog, *table, addressed_.id()));
  for (const std::string_view key : missing) TRY(router.Add(TRY(key_rows.Of(key))));
  return CommitForwarded(transactions, std::array{Forwarded{router.Take()}});
}

}  // namespace freshet
