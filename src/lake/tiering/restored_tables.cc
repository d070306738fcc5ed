#include "lake/tiering/restored_tables.h"

namespace freshet {
namespace {

std::string RestoredKey(TableId table) { return fmt::format("restored/{}/", table); }

}  // namespace

std::vector<MetaStore::Change> MarkRestored(const Catalog& catalog) {
  std::vector<MetaStore::Change> marks;
  for (const auto& table : catalog.AllTables()) {
    if (!table->options.tiering.id.empty()) marks.emplace_back(RestoredKey(table->id), "");
  }
  return marks;
}

Status CheckRestoredLake(SharedStore& store, const Job& job, const Progress& held) {
  const std::string key = RestoredKey(job.table->id);
  if (TRY(store.Scan(key)).empty()) return {};
  if (held.offsets() == 0 || held.ends == job.recorded.ends) return store.Commit({{key}});
  return Fail(Errc::kDamaged,
              "table {} has been tiered since the backup from which this server was restored; to "
              "tier it afresh, move the lake table away and reset '{}'",
              job.table->path, kTieringIdProperty);
}

}  // namespace freshet
