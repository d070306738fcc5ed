#pragma once

#include "catalog/meta_store.h"

namespace freshet::backup {

// The file of a backup that stands for the meta store.
constexpr auto kMetaFile = "meta.entries";

std::string EncodeMetaFile(const MetaStore::Entries& entries);
Result<MetaStore::Entries> DecodeMetaFile(std::string_view bytes);
// Makes a meta store with those entries in a new folder.
Result<std::unique_ptr<MetaStore>> WriteMetaStore(rocksdb::Env& env, const std::string& folder,
                                                  MetaStore::Entries entries);

}  // namespace freshet::backup
