#include "backup/meta_file.h"

#include "catalog/stored_value.h"

namespace freshet::backup {
namespace {

// Version 2 has the same layout, but may have kWithheldSecret where version 1 has a secret.
constexpr uint32_t kMetaFileVersion = 2;

}  // namespace

std::string EncodeMetaFile(const MetaStore::Entries& entries) {
  std::string bytes = NewValue(kMetaFileVersion);
  for (const auto& [key, value] : entries) {
    PutSized(bytes, key);
    PutSized(bytes, value);
  }
  return bytes;
}

Result<MetaStore::Entries> DecodeMetaFile(std::string_view bytes) {
  MetaStore::Entries entries;
  TRY(ReadValue("a backup's catalog", kMetaFileVersion, bytes, [&](ByteReader& in) {
    while (in.ok() && !in.done()) {
      const std::string_view key = in.Sized();
      entries.emplace_back(key, in.Sized());
    }
  }));
  return entries;
}

Result<std::unique_ptr<MetaStore>> WriteMetaStore(rocksdb::Env& env, const std::string& folder,
                                                  MetaStore::Entries entries) {
  std::vector<MetaStore::Change> changes;
  for (auto& [key, value] : entries) changes.emplace_back(std::move(key), std::move(value));
  auto meta = TRY(OpenRocksMetaStore(env, folder));
  TRY(meta->Commit(changes));
  return meta;
}

}  // namespace freshet::backup
