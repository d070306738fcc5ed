#include "lake/tiering/records.h"

#include <ranges>

#include "lake/guarded.h"
#include "lake/json.h"

namespace freshet {
namespace {

constexpr int kRecordVersion = 2;
constexpr std::string_view kPrefix = "tiering/";

std::string KeyOf(TableId table) { return fmt::format("{}{}", kPrefix, table); }

std::string EncodeRecord(const TieringRecord& record) {
  return Json{{"version", kRecordVersion},
              {"progress", Encode(record.progress)},
              {"head", record.version},
              {"snapshot", record.snapshot},
              {"time", MillisOf(record.time)}}
      .dump();
}

}  // namespace

Status TieringRecords::Load(std::optional<TableId> only) {
  following_ = TRY(store_.Follow(only ? KeyOf(*only) : std::string(kPrefix), [this](auto changes) {
    return Guarded([&] { return Absorb(changes); });
  }));
  return {};
}

Status TieringRecords::Absorb(std::span<const MetaStore::Change> changes) {
  const MutexLock lock(mutex_);
  for (const auto& [key, stored] : changes) {
    const TableId table{std::stoll(key.substr(kPrefix.size()))};
    TieringRecord record;
    if (stored) {
      const Json json = Json::parse(*stored);
      TRY(CheckFormatVersion("a table's tiering record", json.at("version"), kRecordVersion));
      record = {TRY(DecodeProgress(json.at("progress").get<std::string>())), json.at("head"),
                json.at("snapshot"), TimeOf(json.at("time"))};
      if (json.at("version") == 1) record.had_departures = json.at("departed").get<bool>();
    }
    if (tiered_) tiered_->Set(table, record.progress.ends);
    records_.erase(table);
    if (stored) records_[table] = std::move(record);
  }
  return {};
}

TieringRecord TieringRecords::Of(const TableInfo& table) const {
  const MutexLock lock(mutex_);
  const auto found = records_.find(table.id);
  return found != records_.end() && found->second.progress.owner == table.options.tiering.id
             ? found->second
             : TieringRecord();
}

Status TieringRecords::Set(const TableInfo& table, const TieringRecord& record,
                           const std::function<Status()>& may_set) {
  return store_.Update([&](SharedStore::Changes& changes) -> Status {
    TRY(may_set());
    // It may have left that lake table meanwhile.
    if (TRY(catalog_.GetTable(table.id))->options.tiering.id == table.options.tiering.id)
      changes = {{KeyOf(table.id), EncodeRecord(record)}};
    return {};
  });
}

Status TieringRecords::Upgrade(const TableInfo& table) {
  return store_.Update([&](SharedStore::Changes& changes) {
    if (const TieringRecord record = Of(table); record.had_departures.has_value())
      changes = {{KeyOf(table.id), EncodeRecord(record)}};
    return Status();
  });
}

Status TieringRecords::Forget(TableId table) {
  if (const MutexLock lock(mutex_); !records_.contains(table)) return {};
  return store_.Commit({{KeyOf(table)}});
}

Status TieringRecords::ForgetDropped() {
  MutexLock lock(mutex_);
  const std::vector<TableId> tables(std::from_range, records_ | std::views::keys);
  lock.Unlock();
  for (const TableId table : tables) {
    if (!catalog_.GetTable(table)) TRY(Forget(table));
  }
  return {};
}

}  // namespace freshet
