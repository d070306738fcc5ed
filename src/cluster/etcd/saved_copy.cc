#include "cluster/etcd/saved_copy.h"

#include "base/random.h"
#include "catalog/stored_value.h"
#include "cluster/etcd/history.h"

namespace freshet::cluster {
namespace {

constexpr uint32_t kSavedCopyVersion = 1;
constexpr auto kSavedCopy = "the data folder's copy of etcd";
constexpr auto kOwnStampKey = "stamp";
constexpr std::string_view kSavedPrefix = "key/";

std::optional<std::string> EncodeSaved(const Etcd::Entry& entry) {
  if (!entry.value) return std::nullopt;
  std::string value = NewValue(kSavedCopyVersion);
  Put<int64_t>(value, entry.modified);
  PutSized(value, *entry.value);
  return value;
}

}  // namespace

Result<std::unique_ptr<SavedCopy>> SavedCopy::Open(rocksdb::Env& env,
                                                   const std::string& directory) {
  std::unique_ptr<SavedCopy> copy(new SavedCopy(TRY(OpenRocksMetaStore(env, directory))));
  for (const auto& [key, value] : TRY(copy->store_->Scan(kOwnStampKey)))
    TRY(ReadValue(kSavedCopy, kSavedCopyVersion, value,
                  [&](ByteReader& in) { copy->stamp_ = in.Sized(); }));
  if (!copy->stamp_.empty()) return copy;
  copy->stamp_ = kStampPrefix + RandomHex(16);
  std::string value = NewValue(kSavedCopyVersion);
  PutSized(value, copy->stamp_);
  TRY(copy->store_->Commit({{kOwnStampKey, value}}));
  return copy;
}

Result<EtcdEntries> SavedCopy::Load() {
  std::vector<Etcd::Entry> entries;
  for (const auto& [key, value] : TRY(store_->Scan(kSavedPrefix))) {
    Etcd::Entry& entry = entries.emplace_back(key.substr(kSavedPrefix.size()));
    TRY(ReadValue(kSavedCopy, kSavedCopyVersion, value, [&](ByteReader& in) {
      entry.modified = in.Get<int64_t>();
      entry.value = std::string(in.Sized());
    }));
  }
  return ByKey(std::move(entries));
}

Status SavedCopy::ReplaceAll(const EtcdEntries& entries) {
  EtcdEntries changes = entries;
  for (const auto& [key, entry] : TRY(Load())) changes.try_emplace(key, key);
  Apply(changes);
  return {};
}

void SavedCopy::Apply(const EtcdEntries& changes) {
  MutexLock lock(mutex_);
  for (const auto& [key, entry] : changes)
    unsaved_[std::string(kSavedPrefix) + key] = EncodeSaved(entry);
  lock.Unlock();
  std::ignore = Flush();
}

Status SavedCopy::Flush() {
  const MutexLock lock(mutex_);
  if (unsaved_.empty()) return {};
  std::vector<MetaStore::Change> changes;
  changes.reserve(unsaved_.size());
  for (const auto& [key, value] : unsaved_) changes.emplace_back(key, value);
  TRY(store_->Commit(changes));
  unsaved_.clear();
  return {};
}

}  // namespace freshet::cluster
