#include "stream/state_table.h"

#include "catalog/stored_value.h"
#include "format/row.h"
#include "table/row_router.h"

namespace freshet::stream {
namespace {

constexpr uint32_t kStateVersion = 1;
// The entry that a complete table has. Its value is the version of the other entries' format.
constexpr auto kCompleteKey = "!";
// What the map and the two strings of an entry take beside their bytes.
constexpr size_t kEntryOverhead = 112;

TableDescriptor DescribeState(const Catalog& catalog, const QueryDefinition& query) {
  TableDescriptor table;
  table.schema.columns = {{"key", {.kind = TypeKind::kBytes}},
                          {"value", {.kind = TypeKind::kBytes}}};
  table.schema.primary_key = {"key"};
  table.bucket_count = 1;
  // Only recovery and replicas read its log.
  table.properties = {{"table.log.format", "COMPACTED"},
                      {"table.changelog.image", "WAL"},
                      {"table.log.ttl", "10min"}};
  // The state outlasts as many lost disks as the sink does.
  if (const auto sink = catalog.GetTable(query.sink.table);
      sink && (*sink)->options.replication_factor > TableOptions::kDefaultReplicas)
    table.properties[kReplicationProperty] = fmt::to_string(*(*sink)->options.replication_factor);
  return table;
}

}  // namespace

Result<std::unique_ptr<StateTable>> StateTable::Open(const Context& context, RowKeeper& rows,
                                                     job::Allowance& allowance,
                                                     const QueryDefinition& query) {
  std::unique_ptr<StateTable> state(new StateTable(context.tables, rows, allowance));
  Catalog& catalog = context.catalog;
  const std::string job = JobOf(query.id);
  if (auto existing = catalog.FindHiddenTable(job)) {
    // The last transaction of the query's former owner may still be on its way to the bucket.
    TRY(context.transactions.Drain(*existing));
    TRY(state->Attach(std::move(existing)));
    if (const std::string_view version = TRY(state->Get(kCompleteKey)); !version.empty()) {
      TRY(ReadValue("a stream query's state", kStateVersion, version, [](ByteReader&) {}));
      state->complete_ = true;
    }
    return state;
  }
  TRY(state->Attach(TRY(catalog.CreateHiddenTable(job, DescribeState(catalog, query)))));
  return state;
}

Status StateTable::Attach(std::shared_ptr<const TableInfo> info) {
  table_ = std::make_shared<Table>(std::move(info));
  stored_key_ = TRY(KeyCodec::ForStoredKey(table_->info->descriptor, table_->info->options));
  bucket_.reset();
  return {};
}

void StateTable::MarkComplete() {
  Put(kCompleteKey, NewValue(kStateVersion));
  complete_ = true;
}

Status StateTable::Load(std::span<const std::string> keys) {
  std::vector<Entry*> missing;
  std::vector<std::string> stored_keys;
  for (const std::string& key : keys) {
    const auto [entry, fresh] = entries_.try_emplace(key);
    if (!fresh) continue;
    missing.push_back(&entry->second);
    bytes_ += key.size() + kEntryOverhead;
    TRY(stored_key_.Encode(std::array{Value::Bytes(key), Value()}, stored_keys.emplace_back()));
  }
  if (missing.empty()) return {};
  if (!bucket_) bucket_ = TRY(tables_.FindBucket(bucket_id()));
  const std::vector<std::string_view> asked(std::from_range, stored_keys);
  size_t next = 0;
  TRY(bucket_->Lookup(asked, [&](std::string_view stored) -> Status {
    Entry& entry = *missing[next++];
    if (stored.empty()) return {};
    std::array<Value, 2> row;
    if (!DecodeRow(table_->format.kv_format, table_->format.columns(), RowOfValue(stored), row))
      return Fail(Errc::kDamaged, "the query's state is damaged");
    entry.value = row[1].bytes;
    bytes_ += entry.value.size();
    return {};
  }));
  rows_.Trim();
  return {};
}

Result<std::string_view> StateTable::Get(const std::string& key) {
  if (const auto found = entries_.find(key); found != entries_.end()) return found->second.value;
  TRY(Load({&key, 1}));
  return entries_.at(key).value;
}

void StateTable::Put(const std::string& key, std::string value) {
  const auto [entry, fresh] = entries_.try_emplace(key);
  bytes_ += (fresh ? key.size() + kEntryOverhead : 0) + value.size();
  bytes_ -= entry->second.value.size();
  entry->second = {std::move(value), true};
}

Status StateTable::VisitCommitted(const std::function<Status(std::string_view)>& visit) {
  return tables_.VisitKeys(bucket_id(), [&](std::string_view stored) -> Status {
    std::array<Value, 2> row;
    TRY(stored_key_.Decode(stored, row));
    return visit(row[0].bytes);
  });
}

Result<std::vector<Part>> StateTable::Take() {
  RowRouter router = TRY(RowRouter::Make(table_, {}, MergeMode::kEngine, {}));
  for (const auto& [key, entry] : entries_) {
    if (entry.changed)
      TRY(router.Add(std::array{Value::Bytes(key), Value::Bytes(entry.value)},
                     entry.value.empty()));
  }
  entries_.clear();
  bytes_ = 0;
  bucket_.reset();
  return router.Take();
}

}  // namespace freshet::stream
