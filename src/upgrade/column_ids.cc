#include "upgrade/column_ids.h"

#include <ranges>

#include "base/json.h"
#include "base/mutex.h"
#include "catalog/catalog_keys.h"
#include "catalog/stored_value.h"
#include "table/local_store.h"

namespace freshet::upgrade {
namespace {

using Changes = SharedStore::Changes;

constexpr auto kRollupKeys = "rollup/";
constexpr auto kRowsetKeys = "rowset/";

bool IsOld(std::string_view key, std::string_view value) {
  // A table's or partition's entry started with its id, where there is now JSON.
  if (key.starts_with(catalog_keys::kTables) || key.starts_with(catalog_keys::kPartitions))
    return key.ends_with(fmt::format("/{}", ByteReader(value).Get<int64_t>()));
  if (DepartedPartitions::TableOfKey(key)) return value.starts_with(NewValue(1));
  if (key.starts_with(kRollupKeys)) return value.ends_with(R"("version":1})");
  return key.starts_with(kRowsetKeys) && value.contains(R"("width":)");
}

// The earlier schemas come before the table's own entry, which needs them.
Result<Changes> ConvertTable(const std::string& key, std::string_view stored) {
  ByteReader in(stored);
  TableInfo table{in.Get<TableId>(), {std::string(in.Sized()), std::string(in.Sized())}};
  std::vector<size_t> widths;
  for (auto id = in.Get<SchemaId>(); id > 1; --id) widths.push_back(in.Get<int32_t>());
  table.created = in.Get<Timestamp>();
  table.modified = in.Get<Timestamp>();
  if (!in.ok()) return Fail(Errc::kDamaged, "the catalog holds a damaged table");
  // This numbers the columns that have no id, just as each start of the release did.
  table.descriptor = TRY(ParseTableDescriptor(in.rest()));
  const Schema& current = table.descriptor.schema;
  Changes changes;
  for (const size_t width : widths) {
    if (width >= current.columns.size())
      return Fail(Errc::kDamaged, "the catalog holds a damaged schema of table {}", table.path);
    const auto earlier = std::make_shared<Schema>(current);
    earlier->highest_field_id = current.columns[width].id - 1;
    earlier->columns.resize(width);
    changes.emplace_back(catalog_keys::SchemaKey(table.id, table.schema_id()), ToJson(*earlier));
    table.earlier_schemas.emplace_back(earlier, SchemaMapping(earlier->columns, current.columns));
  }
  changes.emplace_back(key, Encode(table));
  return changes;
}

Result<std::string> ConvertPartition(std::string_view stored) {
  ByteReader in(stored);
  PartitionInfo partition{in.Get<PartitionId>(), in.Get<TableId>()};
  // Its bucket count was always its table's.
  in.Take(sizeof(int32_t));
  while (!in.rest().empty()) partition.values.emplace_back(in.Sized());
  if (!in.ok()) return Fail(Errc::kDamaged, "the catalog holds a damaged partition");
  return Encode(partition);
}

Result<Changes> ConvertCatalogEntry(const std::string& key, std::string_view stored) {
  if (key.starts_with(catalog_keys::kTables)) return ConvertTable(key, stored);
  if (key.starts_with(catalog_keys::kPartitions))
    return Changes{{key, TRY(ConvertPartition(stored))}};
  // An expired or dropped partition has its offsets in the lake, and then its entry.
  ByteReader in(stored.substr(sizeof(uint32_t)));
  std::string value = NewValue(2);
  value += in.Take(sizeof(OffsetRange));
  PutSized(value, TRY(ConvertPartition(in.Sized())));
  return Changes{{key, std::move(value)}};
}

// Columns could only be added, so the names of a rollup are all in the table's current schema.
Result<Changes> ConvertRollup(const Catalog& catalog, const std::string& key,
                              std::string_view stored) {
  return ReadVersioned("a rollup's definition", 1, stored, [&](Json json) -> Result<Changes> {
    const auto table = catalog.GetTable(json.at("table").get<TableId>());
    json["schema"] = table ? (*table)->schema_id() : 1;
    return Changes{{key, Versioned(2, std::move(json))}};
  });
}

// The rowset of a dropped table is never read, so it does not matter which ids it gets.
std::vector<int32_t> IdsOfFirstColumns(const Catalog& catalog, int64_t owner, size_t width) {
  const std::optional<Catalog::Owner> found = catalog.FindOwner(owner);
  // Another node of the cluster may have changed the columns since it was upgraded.
  for (SchemaId id = 1; found && id <= found->table->schema_id(); ++id) {
    const std::span<const Field> columns = found->table->FindSchema(id)->columns;
    if (columns.size() >= width) return IdsOfColumns(RowShape(columns.first(width)).fields);
  }
  return IdsOfColumns(RowShape({}).fields);
}

Result<Changes> ConvertRowset(const Catalog& catalog, const std::string& key,
                              std::string_view stored) {
  return ReadVersioned("a rowset's metadata", 2, stored, [&](Json json) -> Result<Changes> {
    json["columns"] = IdsOfFirstColumns(catalog, json.at("owner"), json.at("width"));
    json.erase("width");
    // Version 1 had no checksum files.
    if (json.at("version") == 1) json["checksummed"] = false;
    return Changes{{key, Versioned(3, std::move(json))}};
  });
}

using Converter = std::function<Result<Changes>(const std::string& key, std::string_view stored)>;

// Replaces the old entries under `prefix`, unless another node does so first.
Status Rewrite(SharedStore& store, const std::string& prefix, const Converter& convert) {
  // etcd limits the size of a commit.
  constexpr size_t kCommitBytes = 256 << 10;
  constexpr size_t kBytesEachChange = 256;
  Mutex mutex;
  std::map<std::string, std::string> old;
  const auto following = TRY(store.Follow(prefix, [&](std::span<const MetaStore::Change> changes) {
    const MutexLock lock(mutex);
    for (const auto& [key, value] : changes) {
      old.erase(key);
      if (value && IsOld(key, *value)) old[key] = *value;
    }
    return Status();
  }));

  // Each change, after the key of the old entry that it is for.
  std::vector<std::pair<std::string, MetaStore::Change>> planned;
  MutexLock copying(mutex);
  const std::map<std::string, std::string> found = old;
  copying.Unlock();
  for (const auto& [key, value] : found) {
    for (MetaStore::Change& change : TRY(convert(key, value)))
      planned.emplace_back(key, std::move(change));
  }
  for (std::span left = planned; !left.empty();) {
    size_t count = 0;
    for (size_t bytes = 0; count < left.size() && bytes < kCommitBytes; ++count)
      bytes += left[count].second.value->size() + kBytesEachChange;
    const auto plan = [&](Changes& changes) {
      const MutexLock lock(mutex);
      for (const auto& [key, change] : left.first(count)) {
        if (old.contains(key)) changes.push_back(change);
      }
      return Status();
    };
    TRY(store.Update(plan, SharedStore::Reach::kThisNode));
    left = left.subspan(count);
  }
  return {};
}

Status Migrate(MetaStore& own, SharedStore* cluster) {
  const auto local = ShareWithNobody(own);
  SharedStore& shared = cluster ? *cluster : *local;
  TRY(Rewrite(shared, catalog_keys::kCatalogPrefix, ConvertCatalogEntry));
  const Settings settings;
  const SystemClock clock;
  const auto catalog = TRY(Catalog::Open(shared, clock, settings));
  TRY(Rewrite(shared, kRollupKeys, std::bind_front(ConvertRollup, std::cref(*catalog))));
  return Rewrite(*local, kRowsetKeys, std::bind_front(ConvertRowset, std::cref(*catalog)));
}

Result<bool> HasOldEntries(auto& store) {
  for (const char* prefix : {catalog_keys::kCatalogPrefix, kRollupKeys, kRowsetKeys}) {
    for (const auto& [key, value] : TRY(store.Scan(prefix))) {
      if (IsOld(key, value)) return true;
    }
  }
  return false;
}

class MemoryStore final : public MetaStore {
 public:
  explicit MemoryStore(const Entries& entries) : entries_(entries.begin(), entries.end()) {}

  Result<Entries> Scan(std::string_view prefix) override {
    const MutexLock lock(mutex_);
    const auto is_under = [&](const auto& entry) { return entry.first.starts_with(prefix); };
    return Entries(std::from_range, entries_ | std::views::filter(is_under));
  }

  Status Commit(const std::vector<Change>& changes) override {
    const MutexLock lock(mutex_);
    for (const auto& [key, value] : changes) {
      entries_.erase(key);
      if (value) entries_[key] = *value;
    }
    return {};
  }

  Status Compact() override { return {}; }

 private:
  Mutex mutex_;
  std::map<std::string, std::string> entries_ GUARDED_BY(mutex_);
};

}  // namespace

Status MigrateEntries(const Settings& settings, Disk& disk, rocksdb::Env& env,
                      SharedStore* cluster) {
  const std::string folder = settings.data_dir + "/meta";
  // Reading is much quicker than opening, and nearly every start has nothing to migrate.
  const auto stored = ReadRocksMetaStore(env, folder);
  const bool is_new = !stored && disk.List(folder).value_or({}).empty();
  if ((is_new || (stored && HasOldEntries(**stored) == false)) &&
      (cluster == nullptr || !TRY(HasOldEntries(*cluster))))
    return {};
  const auto lock = TRY(LocalStore::LockFolder(settings, disk));
  const auto own = TRY(OpenRocksMetaStore(env, folder));
  // A cluster's folder has no catalog of its own, and the start refuses to use it alone.
  if (cluster == nullptr && !TRY(own->Scan(LocalStore::kClusterKey)).empty()) return {};
  return Migrate(*own, cluster);
}

Status MigrateEntries(MetaStore& store) {
  return TRY(HasOldEntries(store)) ? Migrate(store, nullptr) : Status();
}

Result<std::unique_ptr<MetaStore>> MigratedCopy(MetaStore& store) {
  std::unique_ptr<MetaStore> copy = std::make_unique<MemoryStore>(TRY(store.Scan("")));
  TRY(MigrateEntries(*copy));
  return copy;
}

}  // namespace freshet::upgrade
