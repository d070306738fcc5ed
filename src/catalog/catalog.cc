#include "catalog/catalog.h"

#include <algorithm>
#include <boost/scope/scope_exit.hpp>
#include <cstring>
#include <ranges>

#include "base/units.h"
#include "catalog/catalog_keys.h"
#include "catalog/lake_choice.h"
#include "catalog/validation.h"
#include "format/row.h"

namespace freshet {
namespace {

using namespace catalog_keys;

constexpr int64_t kWriterIdsReservedAtOnce = 10'000;

Result<int64_t> ParseCounter(std::string_view text) {
  const Result<int64_t> value = ParseInteger(text, 0, std::numeric_limits<int64_t>::max());
  return value ? value : Fail(Errc::kDamaged, "the catalog holds a damaged counter");
}

template <typename Id>
Result<Id> IdOfKey(std::string_view key) {
  return Id{TRY(ParseCounter(key.substr(key.rfind('/') + 1)))};
}

}  // namespace

Result<std::unique_ptr<Catalog>> Catalog::Open(SharedStore& store, const Clock& clock,
                                               const Settings& settings, LakeGate* lake_gate) {
  std::unique_ptr<Catalog> catalog(new Catalog(store, clock, settings, lake_gate));
  catalog->following_ =
      TRY(store.Follow(kCatalogPrefix, std::bind_front(&Catalog::Absorb, catalog.get())));
  if (catalog->GetDatabase(kDefaultDatabase)) return catalog;
  TRY(catalog->Update([&](Changes& changes) REQUIRES_SHARED(catalog->mutex_) {
    const DatabaseInfo first{
        .name = kDefaultDatabase, .created = clock.Now(), .modified = clock.Now()};
    if (catalog->databases_.empty())
      changes = {{kVersionKey, fmt::to_string(kVersion)},
                 {Key(kDatabases, first.name), Encode(first)}};
    return Status();
  }));
  return catalog;
}

Status Catalog::Update(const std::function<Status(Changes&)>& plan, SharedStore::Reach reach) {
  return store_.Update(
      [&](Changes& changes) {
        const ReadLock lock(mutex_);
        return plan(changes);
      },
      reach);
}

Status Catalog::Absorb(std::span<const MetaStore::Change> changes) {
  const auto under = [&](std::string_view prefix, bool present) {
    return changes | std::views::filter([=](const MetaStore::Change& change) {
             return change.key.starts_with(prefix) && change.value.has_value() == present;
           });
  };
  const WriteLock lock(mutex_);
  for (const auto& [key, value] : under(kVersionKey, true)) {
    version_ = TRY(ParseCounter(*value));
    TRY(CheckFormatVersion("the catalog", version_, kVersion));
  }
  // A name that has gone may have come again.
  for (const auto& [key, value] : under(kPartitions, false)) Remove(TRY(IdOfKey<PartitionId>(key)));
  for (const auto& [key, value] : under(kTables, false)) Remove(TRY(IdOfKey<TableId>(key)));
  for (const auto& [key, value] : under(kDatabases, false))
    databases_.erase(key.substr(std::strlen(kDatabases)));

  for (const auto& [key, value] : under(kDatabases, true)) {
    DatabaseInfo info = TRY(DecodeDatabase(*value));
    Database& database = databases_[info.name];
    info.table_count = database.info.table_count;
    database.info = std::move(info);
  }
  TRY(AbsorbTables(changes));
  for (const auto& [key, value] : under(kPartitions, true)) Add(TRY(DecodePartition(*value)));
  for (const auto& [key, value] : under(kClosedPartitions, false))
    closed_.erase(TRY(IdOfKey<PartitionId>(key)));
  for (const auto& [key, value] : under(kClosedPartitions, true))
    closed_[TRY(IdOfKey<PartitionId>(key))] = clock_.Now();
  any_closed_ = !closed_.empty();
  for (const MetaStore::Change& change : changes) {
    const std::optional<TableId> table = DepartedPartitions::TableOfKey(change.key);
    if (table && tables_.contains(*table)) TRY(tables_.at(*table).departed.Absorb(change));
  }
  for (const auto& [key, value] : under(kAutoIncrements, true))
    tables_.at(TRY(IdOfKey<TableId>(key))).next_auto_increment = TRY(ParseCounter(*value));
  for (const auto& [key, value] : under(kNextIdKey, true)) next_id_ = TRY(ParseCounter(*value));
  for (const auto& [key, value] : under(kNextWriterKey, true))
    unreserved_writer_ = TRY(ParseCounter(*value));
  return {};
}

Status Catalog::AbsorbTables(std::span<const MetaStore::Change> changes) {
  std::map<std::string_view, std::string_view> schemas;
  for (const auto& [key, value] : changes) {
    if (value && key.starts_with(kSchemas)) schemas[key] = *value;
  }
  for (const auto& [key, value] : changes) {
    if (!value || !key.starts_with(kTables)) continue;
    const TableId id = TRY(IdOfKey<TableId>(key));
    const auto known = tables_.find(id);
    const TableInfo* before = known == tables_.end() ? nullptr : known->second.info.get();
    const auto find_earlier = [&](SchemaId schema) -> Result<std::shared_ptr<const Schema>> {
      if (before && schema < before->schema_id()) return before->earlier_schemas[schema - 1].schema;
      const auto stored = schemas.find(SchemaKey(id, schema));
      if (stored == schemas.end())
        return Fail(Errc::kDamaged, "the catalog lacks schema {} of table {}", schema, id);
      return std::make_shared<const Schema>(TRY(ParseSchema(stored->second)));
    };
    Add(TRY(DecodeTable(*value, find_earlier)));
  }
  any_swapped_ = !swapped_.empty();
  return {};
}

Status Catalog::CreateDatabase(const std::string& name, DatabaseDescriptor descriptor,
                               IfExists if_exists) {
  TRY(CheckName("database name", name, Errc::kInvalidDatabase));
  const Timestamp now = clock_.Now();
  const DatabaseInfo info{name, std::move(descriptor), now, now};
  return Update([&](Changes& changes) REQUIRES_SHARED(mutex_) -> Status {
    if (!databases_.contains(name)) {
      changes = {{Key(kDatabases, name), Encode(info)}};
    } else if (if_exists == IfExists::kFail) {
      return Fail(Errc::kDatabaseExists, "database {} already exists", name);
    }
    return {};
  });
}

Status Catalog::DropDatabase(const std::string& name, IfMissing if_missing,
                             IfNotEmpty if_not_empty) {
  if (name == kDefaultDatabase) {
    return Fail(Errc::kInvalidDatabase, "the default database '{}' cannot be dropped", name);
  }
  return Update([&](Changes& changes) REQUIRES_SHARED(mutex_) -> Status {
    if (if_missing == IfMissing::kIgnore && !databases_.contains(name)) return {};
    const auto& tables = TRY(FindDatabase(name))->tables;
    if (!tables.empty() && if_not_empty == IfNotEmpty::kFail) {
      return Fail(Errc::kDatabaseNotEmpty, "database {} is not empty", name);
    }
    changes = {{Key(kDatabases, name)}};
    for (const TableId id : tables | std::views::values) ListRemovals(tables_.at(id), changes);
    return {};
  });
}

Status Catalog::AlterDatabase(const std::string& name, const PropertyChanges& properties,
                              const std::optional<std::string>& comment, IfMissing if_missing) {
  return Update([&](Changes& changes) REQUIRES_SHARED(mutex_) -> Status {
    if (if_missing == IfMissing::kIgnore && !databases_.contains(name)) return {};
    DatabaseInfo info = TRY(FindDatabase(name))->info;
    TRY(Apply(properties, info.descriptor.custom_properties));
    TRY(CheckText(comment.value_or("")));
    if (comment) info.descriptor.comment = comment->empty() ? std::nullopt : comment;
    info.modified = clock_.Now();
    changes = {{Key(kDatabases, name), Encode(info)}};
    return {};
  });
}

Result<DatabaseInfo> Catalog::GetDatabase(const std::string& name) const {
  const ReadLock lock(mutex_);
  return TRY(FindDatabase(name))->info;
}

std::vector<DatabaseInfo> Catalog::ListDatabases() const {
  const ReadLock lock(mutex_);
  return databases_ | std::views::values | std::views::transform(&Database::info) |
         std::ranges::to<std::vector>();
}

Status Catalog::PassLakeGate(TableInfo& table) {
  if (!table.options.tiering.enabled) return {};
  if (!lake_gate_) return Fail(Errc::kLakeNotConfigured, "this server has no lake");
  return lake_gate_->Admit(*this, store_, table);
}

Status Catalog::ListExpiredPartitions(TableId id) {
  const auto table = TRY(GetTable(id));
  if (!lake_gate_ || table->options.tiering.id.empty()) return {};
  return lake_gate_->ListExpiredPartitions(*this, store_, table);
}

Status Catalog::CheckReplicas(const TableOptions& options) const {
  const int32_t servers = store_.CountServers();
  if (!options.replication_factor || *options.replication_factor <= servers) return {};
  return Fail(Errc::kInvalidReplicationFactor, "{} replicas need as many servers, but there {}",
              *options.replication_factor,
              servers == 1 ? "is one" : fmt::format("are {}", servers));
}

std::string Catalog::DescribeToClients(const TableInfo& table) const {
  TableDescriptor shown = ShownToClients(table, settings_);
  // Fluss's clients expect every table to have a replication factor.
  shown.properties.try_emplace(kReplicationProperty,
                               fmt::to_string(table.options.ReplicasOn(store_.CountServers())));
  return ToJson(shown);
}

Result<TableInfo> Catalog::Define(const TablePath& path, TableDescriptor descriptor) const {
  TRY(CheckName("database name", path.database, Errc::kInvalidDatabase));
  TRY(CheckName("table name", path.table, Errc::kInvalidTable));
  TRY(ChooseLakeFormat(settings_, descriptor));
  const TableOptions options = TRY(CompleteTable(descriptor, settings_));
  TRY(CheckReplicas(options));
  const Timestamp now = clock_.Now();
  return TableInfo{TableId{}, path, std::move(descriptor), options, now, now};
}

Status Catalog::CheckNameIsFree(const TablePath& path) const {
  if (!TRY(FindDatabase(path.database))->tables.contains(path.table)) return {};
  return Fail(Errc::kTableExists, "table {} already exists", path);
}

Status Catalog::Register(TableInfo table) {
  const bool draft = table.id != TableId{};
  const MutexLock defining(defining_);
  {
    const ReadLock lock(mutex_);
    TRY(CheckNameIsFree(table.path));
  }
  TRY(PassLakeGate(table));
  return Update([&](Changes& changes) REQUIRES_SHARED(mutex_) -> Status {
    TRY(CheckNameIsFree(table.path));
    if (draft) {
      TRY(FindTable(table.id));
    } else {
      table.id = TableId{next_id_};
      changes.emplace_back(kNextIdKey, fmt::to_string(next_id_ + 1));
    }
    changes.emplace_back(Key(kTables, table.id), Encode(table));
    return {};
  });
}

Status Catalog::CreateTable(const TablePath& path, TableDescriptor descriptor, IfExists if_exists) {
  const Status created = Register(TRY(Define(path, std::move(descriptor))));
  const bool exists = !created && created.error().code == Errc::kTableExists;
  return exists && if_exists == IfExists::kIgnore ? Status() : created;
}

Result<std::shared_ptr<const TableInfo>> Catalog::CreateDraft(const TablePath& path,
                                                              TableDescriptor descriptor,
                                                              const std::string& hidden_name) {
  TableInfo table = TRY(Define(path, std::move(descriptor)));
  {
    const ReadLock lock(mutex_);
    TRY(CheckNameIsFree(path));
  }
  return CreateHiddenTable(hidden_name, std::move(table.descriptor));
}

Status Catalog::Publish(TableId draft, const TablePath& path) {
  TableInfo table = *TRY(GetTable(draft));
  table.path = path;
  table.modified = clock_.Now();
  return Register(std::move(table));
}

Status Catalog::AlterTable(const TablePath& path, const Alteration& alteration,
                           IfMissing if_missing) {
  const MutexLock defining(defining_);
  const boost::scope::scope_exit altered([this] { altering_ = TableId{}; });
  for (bool overtaken = true; overtaken;) {
    if (if_missing == IfMissing::kIgnore && !GetTable(path)) return {};
    const auto before = TRY(GetTable(path));
    altering_ = before->id;
    TableInfo table = *before;
    TRY(Apply(alteration, settings_, table));
    if (table.options.replication_factor > before->options.replication_factor)
      TRY(CheckReplicas(table.options));
    const TieringOptions& was = before->options.tiering;
    const bool widens_lake = was.enabled && lake_gate_ != nullptr && alteration.changes_columns();
    // While tiering is off, queries still read the lake table with these columns.
    if (!was.id.empty() && lake_gate_ != nullptr && alteration.changes_columns())
      TRY(lake_gate_->CheckNewColumns(table));
    if (!was.enabled || was.id != table.options.tiering.id) TRY(PassLakeGate(table));
    table.modified = clock_.Now();
    TRY(Update([&](Changes& changes) REQUIRES_SHARED(mutex_) -> Status {
      overtaken = TRY(FindTable(path))->info != before;
      if (overtaken) return {};
      changes = {{Key(kTables, table.id), Encode(table)}};
      if (alteration.changes_columns())
        changes.emplace_back(SchemaKey(table.id, before->schema_id()),
                             ToJson(before->descriptor.schema));
      if (was.id != table.options.tiering.id) tables_.at(table.id).departed.ForgetAll(changes);
      return {};
    }));
    // The lake table gets a column only once the table has it. If that fails here, or the server
    // dies first, the next tiering job adds it.
    if (widens_lake && !overtaken) std::ignore = PassLakeGate(table);
  }
  return {};
}

Status Catalog::RewriteTable(TableId id, const std::function<void(TableInfo&)>& rewrite) {
  return Update([&](Changes& changes) REQUIRES_SHARED(mutex_) {
    if (const auto found = FindTable(id)) {
      TableInfo table = *(*found)->info;
      rewrite(table);
      if (std::string stored = Encode(table); stored != Encode(*(*found)->info))
        changes = {{Key(kTables, id), std::move(stored)}};
    }
    return Status();
  });
}

Status Catalog::MarkUpgraded() { return store_.Commit({{kVersionKey, fmt::to_string(kVersion)}}); }

Status Catalog::DropTable(const TablePath& path, IfMissing if_missing) {
  return Update([&](Changes& changes) REQUIRES_SHARED(mutex_) -> Status {
    if (if_missing == IfMissing::kFail || FindTable(path))
      ListRemovals(*TRY(FindTable(path)), changes);
    return {};
  });
}

Status Catalog::DropTable(TableId id, const std::function<Status()>& may_go) {
  return store_.Update([&](Changes& changes) -> Status {
    if (may_go) TRY(may_go());
    const ReadLock lock(mutex_);
    if (const auto table = FindTable(id)) ListRemovals(**table, changes);
    return {};
  });
}

Result<std::shared_ptr<const TableInfo>> Catalog::GetTable(const TablePath& path) const {
  const ReadLock lock(mutex_);
  return TRY(FindTable(path))->info;
}

Result<std::shared_ptr<const TableInfo>> Catalog::GetTable(TableId id) const {
  const ReadLock lock(mutex_);
  return TRY(FindTable(id))->info;
}

Result<std::vector<std::string>> Catalog::ListTables(const std::string& database) const {
  const ReadLock lock(mutex_);
  return TRY(FindDatabase(database))->tables | std::views::keys | std::ranges::to<std::vector>();
}

std::vector<std::shared_ptr<const TableInfo>> Catalog::AllTables() const {
  const ReadLock lock(mutex_);
  return tables_ | std::views::values | std::views::transform(&Table::info) |
         std::views::filter([](const auto& table) { return !table->hidden(); }) |
         std::ranges::to<std::vector>();
}

Result<std::shared_ptr<const TableInfo>> Catalog::CreateHiddenTable(const std::string& name,
                                                                    TableDescriptor descriptor) {
  const TableOptions options = TRY(CompleteTable(descriptor, settings_));
  const Timestamp now = clock_.Now();
  TableInfo table{
      TableId{}, {std::string(kHiddenDatabase), name}, std::move(descriptor), options, now, now};
  TRY(Update([&](Changes& changes) REQUIRES_SHARED(mutex_) {
    table.id = TableId{next_id_};
    if (!hidden_.tables.contains(name))
      changes = {{Key(kTables, table.id), Encode(table)},
                 {kNextIdKey, fmt::to_string(next_id_ + 1)}};
    return Status();
  }));
  if (auto made = FindHiddenTable(name)) return made;
  return Fail(Errc::kConflict, "the state of {} has just been dropped", name);
}

std::shared_ptr<const TableInfo> Catalog::FindHiddenTable(const std::string& name) const {
  const ReadLock lock(mutex_);
  const auto found = hidden_.tables.find(name);
  return found == hidden_.tables.end() ? nullptr : tables_.at(found->second).info;
}

Status Catalog::DropHiddenTables(const std::function<bool(const std::string&)>& unused) {
  // In a cluster even an update that changes nothing is a commit.
  if (const ReadLock lock(mutex_); std::ranges::none_of(hidden_.tables | std::views::keys, unused))
    return {};
  return Update([&](Changes& changes) REQUIRES_SHARED(mutex_) {
    for (const auto& [name, id] : hidden_.tables) {
      if (unused(name)) ListRemovals(tables_.at(id), changes);
    }
    return Status();
  });
}

bool Catalog::WasIssued(int64_t id) const {
  const ReadLock lock(mutex_);
  return id < next_id_;
}

Status Catalog::SkipIds(int64_t count) {
  return Update([&](Changes& changes) REQUIRES_SHARED(mutex_) {
    changes = {{kNextIdKey, fmt::to_string(next_id_ + count)},
               {kNextWriterKey, fmt::to_string(unreserved_writer_ + count)}};
    return Status();
  });
}

Result<int64_t> Catalog::NewWriterId() {
  const MutexLock lock(writers_mutex_);
  if (next_writer_ == writers_end_) {
    int64_t first = 0;
    const auto reserve = [&](Changes& changes) REQUIRES_SHARED(mutex_) {
      first = unreserved_writer_;
      changes = {{kNextWriterKey, fmt::to_string(first + kWriterIdsReservedAtOnce)}};
      return Status();
    };
    TRY(Update(reserve, SharedStore::Reach::kThisNode));
    next_writer_ = first;
    writers_end_ = first + kWriterIdsReservedAtOnce;
  }
  return next_writer_++;
}

Result<int64_t> Catalog::ReserveAutoIncrement(TableId table, int64_t count) {
  int64_t first = 0;
  const auto reserve = [&](Changes& changes) REQUIRES_SHARED(mutex_) -> Status {
    first = TRY(FindTable(table))->next_auto_increment;
    changes = {{Key(kAutoIncrements, table), fmt::to_string(first + count)}};
    return {};
  };
  TRY(Update(reserve, SharedStore::Reach::kThisNode));
  return first;
}

Result<int64_t> Catalog::NextAutoIncrement(TableId table) const {
  const ReadLock lock(mutex_);
  return TRY(FindTable(table))->next_auto_increment;
}

Result<const Catalog::Table*> Catalog::FindTable(TableId id) const {
  if (const auto found = tables_.find(id); found != tables_.end()) return &found->second;
  return Fail(Errc::kTableMissing, "the table with id {} does not exist", id);
}

Result<const Catalog::Database*> Catalog::FindDatabase(const std::string& name) const {
  if (const auto found = databases_.find(name); found != databases_.end()) return &found->second;
  return Fail(Errc::kDatabaseMissing, "database {} does not exist", name);
}

Result<const Catalog::Table*> Catalog::FindTable(const TablePath& path) const {
  if (const auto database = databases_.find(path.database); database != databases_.end()) {
    const auto& names = database->second.tables;
    if (const auto id = names.find(path.table); id != names.end()) return &tables_.at(id->second);
  }
  return Fail(Errc::kTableMissing, "table {} does not exist", path);
}

void Catalog::ListRemovals(const Table& table, Changes& changes) {
  changes.push_back({Key(kTables, table.info->id)});
  changes.push_back({Key(kAutoIncrements, table.info->id)});
  for (SchemaId schema = 1; schema < table.info->schema_id(); ++schema)
    changes.push_back({SchemaKey(table.info->id, schema)});
  for (const auto& [name, id] : table.partitions) changes.push_back({Key(kPartitions, id)});
  table.departed.ForgetAll(changes);
}

Catalog::Database& Catalog::DatabaseOf(const TableInfo& table) {
  return table.hidden() ? hidden_ : databases_.at(table.path.database);
}

void Catalog::Add(TableInfo table) {
  std::shared_ptr<const TableInfo>& info = tables_[table.id].info;
  if (info) {
    // Its name may change.
    DatabaseOf(*info).tables.erase(info->path.table);
    --DatabaseOf(*info).info.table_count;
    for (const auto& [partition, generation] : info->generations) swapped_.erase(generation.id);
    ++alterations_;
  }
  for (const auto& [partition, generation] : table.generations)
    swapped_[generation.id] = {table.id, partition};
  DatabaseOf(table).tables[table.path.table] = table.id;
  ++DatabaseOf(table).info.table_count;
  info = std::make_shared<const TableInfo>(std::move(table));
}

void Catalog::Remove(TableId id) {
  const auto gone = tables_.extract(id);
  if (!gone) return;
  const Table& table = gone.mapped();
  Database& database = DatabaseOf(*table.info);
  database.tables.erase(table.info->path.table);
  --database.info.table_count;
  for (const auto& [partition, generation] : table.info->generations) swapped_.erase(generation.id);
}

}  // namespace freshet
