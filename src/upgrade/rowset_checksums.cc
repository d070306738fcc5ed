#include "upgrade/rowset_checksums.h"

#include <spdlog/spdlog.h>

namespace freshet::upgrade {
namespace {

Result<Rowset> WithChecksums(LocalStore& store, Rowset rowset) {
  rowset.meta.checksummed = true;
  std::erase_if(rowset.meta.companions,
                [](const auto& companion) { return companion.second != RowsetMeta::kUnknown; });
  if (const Status added = rowset.AddChecksums(store.storage().disk); !added) {
    if (added.error().code != Errc::kDamaged) return std::unexpected(added.error());
    rowset.meta.damaged = true;
    spdlog::error("{}",
                  store.rowsets().disk().NoteDamage(rowset.meta.id, added.error().message).message);
  }
  return rowset;
}

}  // namespace

Status AddRowsetChecksums(LocalStore& store) {
  bool announced = false;
  for (const std::shared_ptr<Bucket>& bucket : store.buckets().All()) {
    const auto graph = store.rowsets().Of(bucket->id().storage());
    std::vector<Rowset> migrated;
    for (const auto& rowset : graph->all()) {
      if (rowset->meta.checksummed) continue;
      if (!std::exchange(announced, true))
        spdlog::info("reading each rowset once, to add checksums");
      migrated.push_back(TRY(WithChecksums(store, *rowset)));
    }
    if (!migrated.empty()) TRY(store.rowsets().Change(bucket->id().storage(), migrated, {}));
  }
  return {};
}

}  // namespace freshet::upgrade
