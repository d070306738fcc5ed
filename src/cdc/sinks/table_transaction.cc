#include "cdc/sinks/table_transaction.h"

#include <boost/algorithm/string/join.hpp>

#include "format/partition_name.h"
#include "format/row.h"
#include "job/table_writer.h"
#include "table/row_router.h"

namespace freshet::cdc {
namespace {

constexpr size_t kDeletionBytes = 32 << 10;

using PartitionValues = std::vector<std::string>;

bool LacksPartition(const Destination& to, std::span<const Value> row) {
  return std::ranges::any_of(to.partition, [&](size_t i) { return IsAbsent(row[i]); });
}

PartitionValues PartitionOf(const Destination& to, std::span<const Value> row) {
  PartitionValues values;
  for (const size_t i : to.partition)
    values.push_back(row[i].null ? "" : PartitionText(to.columns[i].type, row[i]));
  return values;
}

// Deletes keys of one bucket, some at a time.
class Deletions {
 public:
  Deletions(Transaction& transaction, SchemaId schema, Target target)
      : transaction_(transaction), schema_(schema), target_(std::move(target)), batch_(schema) {}

  Status Add(std::string_view key) {
    batch_.Add({key, {}});
    bytes_ += key.size() + sizeof(int64_t);
    return bytes_ < kDeletionBytes ? Status() : Finish();
  }
  Status Finish() {
    if (std::exchange(bytes_, 0) == 0) return {};
    return transaction_.Add({target_, std::exchange(batch_, KvBatchBuilder(schema_)).Finish({})});
  }

 private:
  Transaction& transaction_;
  const SchemaId schema_;
  const Target target_;
  KvBatchBuilder batch_;
  size_t bytes_ = 0;
};

class TableTransaction final : public SinkTransaction {
 public:
  TableTransaction(const SinkContext& context, job::Allowance& allowance)
      : context_(context),
        allowance_(allowance),
        out_(context.transactions, context.claim),
        writers_(context.spec.parallelism) {}

  Status Write(size_t writer, std::span<const Outgoing> changes) override {
    Routers& routers = writers_[writer];
    const Destination* last = nullptr;
    RowRouter* router = nullptr;
    for (const auto& [destination, change] : changes) {
      const auto& to = static_cast<const TableDestination&>(*destination);
      if (std::exchange(last, destination) != destination) router = TRY(RouterOf(writer, to));
      const size_t before = router->bytes();
      if (const Status added = Add(to, change, *router); !added)
        return Fail(added.error().code, "table {}: {}", to.name, added.error().message);
      const size_t added = router->bytes() - before;
      if (const uint64_t most = context_.max_row_bytes; added > most)
        return Fail(Errc::kTooLarge,
                    "a row of {} has {} bytes; the limit of {} grows with server.memory", to.name,
                    added, most);
      routers.bytes += added;
    }
    return allowance_.IsFull(routers.bytes * writers_.size()) ? Stage(routers) : Status();
  }

  Status Drain() override {
    for (Routers& routers : writers_) TRY(Stage(routers));
    return {};
  }

  Status Truncate(const Destination& destination) override {
    const Table& table = *static_cast<const TableDestination&>(destination).table;
    if (!table.info->keyed() || table.info->options.delete_behavior != DeleteBehavior::kAllow)
      return Fail(Errc::kUnsupported, "rows cannot be deleted from table {}", table.info->path);
    TRY(Drain());
    const SchemaId schema = table.format.schema_id;
    Transaction& transaction = *TRY(out_.Open());
    // A copy, as more is staged meanwhile.
    const Staging staged = transaction.staging();
    TRY(staged.Read([&](const StagedPart& part) -> Status {
      const Target& target = staged.targets()[part.target];
      if (target.table != table.info->id || part.number < emptied_[target.table]) return {};
      Deletions deletions(transaction, schema, target);
      const WriteBatch batch = TRY(WriteBatch::Open(table, part.batch));
      for (const std::string_view key : batch.keys()) TRY(deletions.Add(key));
      return deletions.Finish();
    }));
    if (emptied_[table.info->id] == 0) TRY(DeleteCommitted(table, transaction));
    for (const int32_t last : transaction.staging().last_parts())
      emptied_[table.info->id] = std::max(emptied_[table.info->id], last + 1);
    return {};
  }

  Status Commit(std::vector<Marker> markers) override {
    TRY(Drain());
    return out_.Commit(std::move(markers));
  }

 private:
  struct Routers {
    std::map<TableId, std::pair<SchemaId, RowRouter>> open;
    size_t bytes = 0;
  };

  Result<RowRouter*> RouterOf(size_t writer, const TableDestination& to) {
    auto& open = writers_[writer].open;
    const TableInfo& info = *to.table->info;
    if (const auto found = open.find(info.id); found != open.end()) {
      if (found->second.first == to.table->format.schema_id) return &found->second.second;
      // Batches of another schema must keep their place.
      TRY(Stage(writers_[writer]));
    }
    // A transaction would count as having come just before the drop.
    TRY(context_.catalog.GetTable(info.id));
    TRY(context_.access.Check(context_.owner, Operation::kWrite, Resource::Table(info.path),
                              format_as(info.path)));
    RowRouter router = TRY(RowRouter::Make(to.table, {}, MergeMode::kEngine, context_.clock.Now()));
    router.spread_null_keys = true;
    // Only a bucket has an order, which ROUND_ROBIN does not ask for.
    const int32_t buckets = *info.descriptor.bucket_count;
    if (context_.spec.strategy != "ROUND_ROBIN")
      router.only_bucket = static_cast<int32_t>(writer % buckets);
    return &open.try_emplace(info.id, to.table->format.schema_id, std::move(router))
                .first->second.second;
  }

  Status Add(const TableDestination& to, const Change& change, RowRouter& router) {
    if (to.key.empty()) {
      if (change.op != Op::kInsert)
        context_.monitor.Notice(fmt::format(
            "table {} has no key, so it is a log: an UPDATE adds its new row and a DELETE does "
            "nothing. Give it primary-keys, or SOFT_DELETE, in a transform",
            to.name));
      return change.op == Op::kDelete ? Status() : router.Add(change.after);
    }
    if (to.partition.empty()) return router.Add(change.row(), change.op == Op::kDelete);
    const bool unplaced = change.op != Op::kInsert && LacksPartition(to, change.before);
    if (unplaced) TRY(DeleteElsewhere(to, change, router));
    if (change.op == Op::kDelete) return unplaced ? Status() : router.Add(change.before, true);
    TRY(router.Add(change.after));
    PartitionValues values = PartitionOf(to, change.after);
    const MutexLock lock(mutex_);
    placed_[to.name].insert(std::move(values));
    return {};
  }

  // For an old row whose partition the source has not told. It is where the committed row is, or in
  // one that this transaction has written.
  Status DeleteElsewhere(const TableDestination& to, const Change& change, RowRouter& router) {
    MutexLock lock(mutex_);
    std::set<PartitionValues> places = placed_[to.name];
    lock.Unlock();
    Arena arena;
    std::vector<Value> row(std::from_range, change.row());
    bool found =
        change.op == Op::kUpdate && TRY(to.Find(context_.catalog, context_.tables, row, arena));
    if (!found)
      found = TRY(to.Find(context_.catalog, context_.tables, row = {std::from_range, change.before},
                          arena));
    if (found) places.insert(PartitionOf(to, row));
    if (change.op == Op::kUpdate) places.erase(PartitionOf(to, change.after));
    for (const PartitionValues& values : places) {
      std::string space;
      for (const auto& [i, text] : std::views::zip(to.partition, values))
        row[i] = arena.Keep(TRY(ParsePartitionText(to.columns[i].type, text, space)));
      TRY(router.Add(row, true));
    }
    return {};
  }

  Status DeleteCommitted(const Table& table, Transaction& transaction) {
    for (const auto& [bucket, partition] : TRY(context_.tables.BucketsOf(*table.info))) {
      Deletions deletions(transaction, table.format.schema_id,
                          {.table = table.info->id,
                           .partition = boost::join(partition, "$"),
                           .bucket = bucket->id().index,
                           .generation = bucket->id().generation});
      TRY(context_.tables.VisitKeys(bucket->id(),
                                    [&](std::string_view key) { return deletions.Add(key); }));
      TRY(deletions.Finish());
    }
    return {};
  }

  Status Stage(Routers& routers) {
    std::vector<Part> parts;
    for (auto& [schema, router] : routers.open | std::views::values)
      parts.append_range(router.Take());
    routers = {};
    return out_.Add(parts);
  }

  const SinkContext& context_;
  job::Allowance& allowance_;
  job::TableWriter out_;
  std::vector<Routers> writers_;
  std::map<TableId, int32_t> emptied_;  // The parts before this leave the table with no rows.
  Mutex mutex_;
  std::map<TableName, std::set<PartitionValues>> placed_ GUARDED_BY(mutex_);
};

}  // namespace

int32_t TableDestination::BucketOf(std::span<const Value> row) const {
  std::string bytes;
  if (!bucket_key.Encode(row, bytes)) return 0;
  return bucket_key.BucketOf(bytes, *table->info->descriptor.bucket_count);
}

Result<bool> TableDestination::Find(const Catalog& catalog, Tables& tables, std::span<Value> row,
                                    Arena& arena) const {
  const TableInfo& info = *table->info;
  std::vector<std::optional<PartitionId>> places;
  if (partition.empty()) {
    places.emplace_back();
  } else if (LacksPartition(*this, row)) {
    for (const PartitionInfo& each : TRY(catalog.ListPartitions(info, {})))
      places.emplace_back(each.id);
  } else if (const auto one =
                 catalog.GetPartition(info.path, boost::join(PartitionOf(*this, row), "$"))) {
    places.emplace_back(one->id);
  }
  std::string bytes;
  TRY(stored_key.Encode(row, bytes));
  for (const std::optional<PartitionId> place : places) {
    const Catalog::Owner owner = TRY(catalog.GetOwner(info.id, place));
    const KeyCodec codec = TRY(info.BucketKeyOf(owner.generation));
    std::string key;
    const int32_t number =
        codec.Encode(row, key) ? codec.BucketOf(key, owner.generation.bucket_count) : 0;
    const auto bucket = TRY(tables.FindBucket(owner.bucket(number)));
    std::string_view value;
    TRY(bucket->Lookup(std::array<std::string_view, 1>{bytes}, [&](std::string_view found) {
      return value = arena.Keep(found), Status();
    }));
    if (value.empty()) continue;
    const auto current = bucket->table();
    const std::span<const Field> stored = TRY(current->ColumnsOf(SchemaOfValue(value)));
    std::vector<Value> values(stored.size());
    TRY(DecodeRow(current->format.kv_format, stored, RowOfValue(value), values));
    SchemaMapping(stored, table->format.columns()).Map(values, row);
    return true;
  }
  return false;
}

std::unique_ptr<SinkTransaction> NewTableTransaction(const SinkContext& context,
                                                     job::Allowance& allowance) {
  return std::make_unique<TableTransaction>(context, allowance);
}

}  // namespace freshet::cdc
