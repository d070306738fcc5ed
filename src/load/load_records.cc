#include "load/load_records.h"

#include <ranges>

#include "base/json.h"
#include "base/units.h"
#include "load/labels.h"

namespace freshet {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE_WITH_DEFAULT(LoadRecord, id, database, label, comment, tables,
                                                state, limits, error, error_url, files, files_read,
                                                loaded, filtered, unselected, created, started,
                                                finished, server, runs)

namespace {

// Version 1 lacks `runs`.
constexpr int kLoadRecordVersion = 2;
constexpr size_t kMaxUnfinishedLoads = 1000;
constexpr size_t kMaxLoadRecords = 10'000;

std::string KeyOfLoad(int64_t id) { return fmt::format("{}{}", LoadRecords::kPrefix, id); }

}  // namespace

std::string LoadRecord::Encode() const { return Versioned(kLoadRecordVersion, *this); }

Result<LoadRecord> LoadRecord::Decode(std::string_view stored) {
  return ReadVersioned(
      "a load job's record", kLoadRecordVersion, stored,
      [](const Json& json) -> Result<LoadRecord> { return json.get<LoadRecord>(); });
}

Status LoadRecords::Load() {
  following_ = TRY(storage_.shared->Follow(kPrefix, std::bind_front(&LoadRecords::Absorb, this)));
  return {};
}

Status LoadRecords::Absorb(std::span<const MetaStore::Change> changes) {
  const MutexLock lock(mutex_);
  for (const auto& [key, stored] : changes) {
    const int64_t id =
        TRY(ParseInteger(key.substr(std::string_view(kPrefix).size()), 0, INT64_MAX));
    records_.erase(id);
    std::erase_if(unfinished_, [&](const auto& entry) { return entry.second == id; });
    if (!stored) continue;
    const LoadRecord& record = records_[id] = TRY(LoadRecord::Decode(*stored));
    if (!record.ended()) unfinished_[{record.database, record.label}] = id;
  }
  return {};
}

Result<LoadRecord> LoadRecords::Find(int64_t id) const {
  const MutexLock lock(mutex_);
  if (records_.contains(id)) return records_.at(id);
  return Fail(Errc::kBusy, "this server has no record of load {}", id);
}

std::vector<LoadRecord> LoadRecords::List(const std::string& database) const {
  const MutexLock lock(mutex_);
  const auto in_database = [&](const LoadRecord& record) { return record.database == database; };
  return {std::from_range, records_ | std::views::values | std::views::filter(in_database)};
}

bool LoadRecords::AnyUnfinished() const {
  const MutexLock lock(mutex_);
  return !unfinished_.empty();
}

std::optional<LoadRecord> LoadRecords::FindUnfinished(const std::string& database,
                                                      const std::string& label) const {
  const MutexLock lock(mutex_);
  const auto found = unfinished_.find({database, label});
  if (found == unfinished_.end()) return std::nullopt;
  return records_.at(found->second);
}

void LoadRecords::RemoveExpired(SharedStore::Changes& changes) const {
  const int64_t oldest = MillisOf(storage_.clock.Now() - storage_.settings.label_retention);
  for (const auto& [id, record] : records_) {
    if (record.ended() &&
        (record.finished < oldest || records_.size() - changes.size() > kMaxLoadRecords))
      changes.push_back({KeyOfLoad(id)});
  }
}

Status LoadRecords::Add(const LoadRecord& record) {
  return storage_.shared->Update([&](SharedStore::Changes& changes) -> Status {
    const MutexLock lock(mutex_);
    if (const auto other = unfinished_.find({record.database, record.label});
        other != unfinished_.end())
      return LabelInUse(record.label, other->second);
    if (unfinished_.size() >= kMaxUnfinishedLoads)
      return Fail(Errc::kBusy, "{} loads are waiting already", kMaxUnfinishedLoads);
    RemoveExpired(changes);
    changes.emplace_back(KeyOfLoad(record.id), record.Encode());
    return {};
  });
}

Result<LoadRecord> LoadRecords::Change(const LoadRecord& read,
                                       const std::function<void(LoadRecord&)>& change) {
  LoadRecord record;
  TRY(storage_.shared->Update([&](SharedStore::Changes& changes) -> Status {
    const MutexLock lock(mutex_);
    const auto stored = records_.find(read.id);
    if (stored == records_.end() || stored->second.ended() || stored->second.runs != read.runs)
      return Fail(Errc::kConflict, "load {} has just been ended or begun again", read.label);
    record = stored->second;
    change(record);
    RemoveExpired(changes);
    changes.emplace_back(KeyOfLoad(record.id), record.Encode());
    return {};
  }));
  return record;
}

}  // namespace freshet
