#include "catalog/ledger.h"

#include "catalog/stored_value.h"

namespace freshet {
namespace {

constexpr uint32_t kLedgerVersion = 1;
constexpr size_t kMaxEntries = 100'000;
constexpr size_t kMaxEntryNameSize = 1000;
constexpr PartitionId kNoPartition{-1};

std::string EncodeEntry(const Ledger::Entry& entry) {
  std::string value = NewValue(kLedgerVersion);
  Put<Timestamp>(value, entry.expiry);
  for (const auto& [bucket, number] : entry.numbers) {
    Put<TableId>(value, bucket.table);
    Put<PartitionId>(value, bucket.partition.value_or(kNoPartition));
    Put<int32_t>(value, bucket.index);
    Put<int64_t>(value, number);
  }
  return value;
}

}  // namespace

Status Ledger::Load() {
  following_ = TRY(store_.Follow(Key(""), std::bind_front(&Ledger::Absorb, this)));
  return {};
}

Status Ledger::Absorb(std::span<const MetaStore::Change> changes) {
  const MutexLock lock(mutex_);
  for (const auto& [key, value] : changes) {
    const std::string name = key.substr(Key("").size());
    entries_.erase(name);
    if (!value) continue;
    Entry& entry = entries_[name];
    TRY(ReadValue(key, kLedgerVersion, *value, [&](ByteReader& in) {
      entry.expiry = in.Get<Timestamp>();
      while (!in.rest().empty()) {
        BucketId bucket{in.Get<TableId>(), in.Get<PartitionId>(), in.Get<int32_t>()};
        if (bucket.partition == kNoPartition) bucket.partition.reset();
        entry.numbers[bucket] = in.Get<int64_t>();
      }
    }));
  }
  return {};
}

Timestamp Ledger::ExpiryAfter(Millis duration) const {
  return clock_.Now() + std::min<Millis>(duration, std::chrono::years(1000));
}

std::optional<Ledger::Entry> Ledger::Find(const std::string& name) const {
  const MutexLock lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end() || found->second.expiry <= clock_.Now()) return std::nullopt;
  return found->second;
}

std::vector<std::pair<BucketId, int64_t>> Ledger::AllNumbers() const {
  const MutexLock lock(mutex_);
  std::vector<std::pair<BucketId, int64_t>> all;
  for (const auto& [name, entry] : entries_) {
    if (entry.expiry > clock_.Now()) all.append_range(entry.numbers);
  }
  return all;
}

Status Ledger::Update(const std::string& name,
                      const std::function<Status(std::optional<Entry>&)>& change) {
  return store_.Update([&](SharedStore::Changes& changes) -> Status {
    const MutexLock lock(mutex_);
    const auto found = entries_.find(name);
    const bool known = found != entries_.end();
    std::optional<Entry> entry;
    if (known && found->second.expiry > clock_.Now()) entry = found->second;
    TRY(change(entry));
    if (!known && !entry) return {};
    if (!known && (entries_.size() >= kMaxEntries || name.size() > kMaxEntryNameSize)) {
      return Fail(Errc::kTooLarge,
                  "there may be {} entries of the kind '{}', with names of {} bytes", kMaxEntries,
                  kind_, kMaxEntryNameSize);
    }
    changes = {{Key(name), entry.transform(EncodeEntry)}};
    return {};
  });
}

SharedStore::Changes Ledger::ListExpired() const {
  const MutexLock lock(mutex_);
  SharedStore::Changes changes;
  for (const auto& [name, entry] : entries_) {
    if (entry.expiry <= clock_.Now()) changes.push_back({Key(name)});
  }
  return changes;
}

Status Ledger::RemoveExpired() {
  if (ListExpired().empty()) return {};
  return store_.Update(
      [&](SharedStore::Changes& changes) { return changes = ListExpired(), Status(); },
      SharedStore::Reach::kThisNode);
}

}  // namespace freshet
