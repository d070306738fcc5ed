#include "sql/rollups.h"

#include <boost/algorithm/string/predicate.hpp>
#include <nlohmann/json.hpp>

#include "catalog/validation.h"

namespace freshet {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rollup, id, table, schema, name, groups, measures, conditions,
                                   types, query)

namespace {

constexpr int kVersion = 2;
constexpr size_t kMaxEach = 64;
constexpr auto kPrefix = "rollup/";

std::string KeyOf(const Rollup& rollup) { return fmt::format("{}{:020}", kPrefix, rollup.id); }

auto IsNamed(const std::string& name) {
  return [&name](const std::shared_ptr<const Rollup>& rollup) {
    return boost::iequals(rollup->name, name);
  };
}

}  // namespace

Status Rollups::Load() {
  SharedStore& store = *backend_.storage.shared;
  following_ = TRY(store.Follow(kPrefix, std::bind_front(&Rollups::Absorb, this)));
  SharedStore::Changes orphans;
  MutexLock lock(mutex_);
  for (const auto& [table, rollups] : tables_) {
    if (backend_.catalog.GetTable(table)) continue;
    for (const auto& rollup : rollups) orphans.push_back({KeyOf(*rollup)});
  }
  lock.Unlock();
  // The next start tries again.
  if (!orphans.empty()) std::ignore = store.Commit(orphans);
  return {};
}

Status Rollups::Absorb(std::span<const MetaStore::Change> changes) try {
  const MutexLock lock(mutex_);
  for (const auto& [key, stored] : changes) {
    if (!stored) {
      for (auto& [table, rollups] : tables_)
        std::erase_if(rollups, [&](const auto& rollup) { return KeyOf(*rollup) == key; });
      continue;
    }
    const auto json = nlohmann::json::parse(*stored);
    TRY(CheckFormatVersion("a rollup's definition", json.at("version"), kVersion));
    const auto rollup = std::make_shared<const Rollup>(json.get<Rollup>());
    auto& all = tables_[rollup->table];
    all.insert(std::ranges::upper_bound(all, rollup->id, {}, &Rollup::id), rollup);
  }
  return {};
} catch (const nlohmann::json::exception& error) {
  return Fail(Errc::kDamaged, "a rollup's definition is damaged: {}", error.what());
}

std::vector<std::shared_ptr<const Rollup>> Rollups::Of(TableId table) const {
  const MutexLock lock(mutex_);
  const auto found = tables_.find(table);
  return found == tables_.end() ? std::vector<std::shared_ptr<const Rollup>>() : found->second;
}

Result<std::shared_ptr<const Rollup>> Rollups::Named(const TablePath& path) const {
  const MutexLock lock(mutex_);
  std::shared_ptr<const Rollup> only;
  for (const auto& [id, rollups] : tables_) {
    const auto found = std::ranges::find_if(rollups, IsNamed(path.table));
    if (found == rollups.end()) continue;
    if (const auto table = backend_.catalog.GetTable(id);
        !table || (*table)->path.database != path.database)
      continue;
    if (only) return Fail(Errc::kMalformed, "several tables have a rollup named {}", path);
    only = *found;
  }
  return only;
}

Status Rollups::Add(std::vector<Rollup> rollups) {
  for (Rollup& rollup : rollups) {
    TRY(CheckName("rollup name", rollup.name, Errc::kMalformed));
    rollup.id = TRY(backend_.catalog.NewWriterId());
  }
  return backend_.storage.shared->Update([&](SharedStore::Changes& changes) -> Status {
    auto all = Of(rollups.front().table);
    if (all.size() + rollups.size() > kMaxEach)
      return Fail(Errc::kTooLarge, "a table can have {} rollups", kMaxEach);
    for (const Rollup& rollup : rollups) {
      if (std::ranges::any_of(all, IsNamed(rollup.name)))
        return Fail(Errc::kTableExists, "the table already has a rollup '{}'", rollup.name);
      nlohmann::json json = rollup;
      json["version"] = kVersion;
      changes.emplace_back(KeyOf(rollup), json.dump());
      all.push_back(std::make_shared<const Rollup>(rollup));
    }
    return {};
  });
}

Status Rollups::Remove(TableId table, std::span<const std::string> names) {
  return backend_.storage.shared->Update([&](SharedStore::Changes& changes) -> Status {
    auto all = Of(table);
    for (const std::string& name : names) {
      const auto found = std::ranges::find_if(all, IsNamed(name));
      if (found == all.end())
        return Fail(Errc::kTableMissing, "the table has no rollup '{}'", name);
      changes.push_back({KeyOf(**found)});
      all.erase(found);
    }
    return {};
  });
}

}  // namespace freshet
