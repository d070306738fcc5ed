#include "lake/tiering/unlisted_partitions.h"

#include <ranges>

#include "lake/reading/lake_state.h"

namespace freshet {

Status ListUnlistedPartitions(Catalog& catalog, TieringRecords& records, OpenTables& tables,
                              const std::shared_ptr<const TableInfo>& table) {
  if (!table->partitioned()) return {};
  const TieringRecord record = records.Of(*table);
  if (!record.had_departures.has_value()) return {};
  const auto is_gone = [&](int64_t id) { return !catalog.GetPartition(PartitionId{id}); };
  if (*record.had_departures ||
      std::ranges::any_of(record.progress.ends | std::views::keys, is_gone)) {
    // This stands for the end of a file that another engine wrote without bounds.
    constexpr Offset kBeyondAnyLog{int64_t{1} << 48};
    const auto state = TRY(LakeState::Load(catalog, tables, records, table));
    std::map<PartitionValues, Offset> ends;
    for (const FilePtr& file : state->files) {
      if (file->content != DataFile::Content::kRows) continue;
      Offset& end = ends[file->partition];
      end = std::max(end, std::min(file->offsets.end, kBeyondAnyLog));
    }
    TRY(catalog.AddExpiredPartitions(table->id, ends));
  }
  // If this fails, the next call finds nothing to add.
  std::ignore = records.Upgrade(*table);
  return {};
}

}  // namespace freshet
