#include "sql/rollups.h"

#include <boost/algorithm/string/predicate.hpp>
#include <nlohmann/json.hpp>

#include "catalog/validation.h"

namespace freshet {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rollup, id, table, name, groups, measures, conditions, types,
                                   query)

namespace {

constexpr int kVersion = 1;
constexpr size_t kMaxEach = 64;
constexpr auto kPrefix = "rollup/";

std::string KeyOf(const Rollup& rollup) { return fmt::format("{}{:020}", kPrefix, rollup.id); }

auto IsNamed(const std::string& name) {
  return [&name](const std::shared_ptr<const Rollup>& rollup) {
    return boost::iequals(rollup->name, name);
  };
}

}  // namespace

Status Rollups::Load() try {
  MetaStore& store = *node_.storage().meta;
  std::vector<MetaStore::Change> orphans;
  for (const auto& [key, stored] : TRY(store.Scan(kPrefix))) {
    const auto json = nlohmann::json::parse(stored);
    TRY(CheckFormatVersion("a rollup's definition", json.at("version"), kVersion));
    auto rollup = std::make_shared<const Rollup>(json.get<Rollup>());
    if (node_.catalog().GetTable(rollup->table)) {
      tables_[rollup->table].push_back(rollup);
    } else {
      orphans.push_back({key});
    }
  }
  // The next start tries again.
  if (!orphans.empty()) std::ignore = store.Commit(orphans);
  return {};
} catch (const nlohmann::json::exception& error) {
  return Fail(Errc::kDamaged, "a rollup's definition is damaged: {}", error.what());
}

std::vector<std::shared_ptr<const Rollup>> Rollups::Of(TableId table) const {
  const std::scoped_lock lock(mutex_);
  const auto found = tables_.find(table);
  return found == tables_.end() ? std::vector<std::shared_ptr<const Rollup>>() : found->second;
}

Result<std::shared_ptr<const Rollup>> Rollups::Named(const TablePath& path) const {
  const std::scoped_lock lock(mutex_);
  std::shared_ptr<const Rollup> only;
  for (const auto& [id, rollups] : tables_) {
    const auto found = std::ranges::find_if(rollups, IsNamed(path.table));
    if (found == rollups.end()) continue;
    if (const auto table = node_.catalog().GetTable(id);
        !table || (*table)->path.database != path.database)
      continue;
    if (only) return Fail(Errc::kMalformed, "several tables have a rollup named {}", path);
    only = *found;
  }
  return only;
}

Status Rollups::Add(std::vector<Rollup> rollups) {
  const std::scoped_lock lock(mutex_);
  auto all = tables_[rollups.front().table];
  if (all.size() + rollups.size() > kMaxEach)
    return Fail(Errc::kTooLarge, "a table can have {} rollups", kMaxEach);
  std::vector<MetaStore::Change> changes;
  for (Rollup& rollup : rollups) {
    TRY(CheckName("rollup name", rollup.name, Errc::kMalformed));
    if (std::ranges::any_of(all, IsNamed(rollup.name)))
      return Fail(Errc::kTableExists, "the table already has a rollup '{}'", rollup.name);
    rollup.id = TRY(node_.catalog().NewWriterId());
    nlohmann::json json = rollup;
    json["version"] = kVersion;
    changes.emplace_back(KeyOf(rollup), json.dump());
    all.push_back(std::make_shared<const Rollup>(rollup));
  }
  TRY(node_.storage().meta->Commit(changes));
  tables_[rollups.front().table] = std::move(all);
  return {};
}

Status Rollups::Remove(TableId table, std::span<const std::string> names) {
  const std::scoped_lock lock(mutex_);
  auto all = tables_[table];
  std::vector<MetaStore::Change> changes;
  for (const std::string& name : names) {
    const auto found = std::ranges::find_if(all, IsNamed(name));
    if (found == all.end()) return Fail(Errc::kTableMissing, "the table has no rollup '{}'", name);
    changes.push_back({KeyOf(**found)});
    all.erase(found);
  }
  TRY(node_.storage().meta->Commit(changes));
  tables_[table] = std::move(all);
  return {};
}

}  // namespace freshet
