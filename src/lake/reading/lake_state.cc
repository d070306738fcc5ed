#include "lake/reading/lake_state.h"

#include <ranges>

#include "lake/guarded.h"

namespace freshet {

Result<std::shared_ptr<const LakeState>> LakeState::Load(
    const Catalog& catalog, OpenTables& tables, const TieringRecords& records,
    const std::shared_ptr<const TableInfo>& table) {
  const Progress recorded = records.Of(*table).progress;
  // A drop that is forgotten after this has been done in the head that is loaded below.
  const DepartedPartitions departed = catalog.DepartedOf(table->id);
  const auto entry = TRY(tables.Get(table));
  const MutexLock lock(entry->mutex);
  Head head = TRY(Guarded([&] {
    entry->mutex.AssumeHeld();
    return entry->LoadToRead();
  }));
  const Progress held = head.progress.value_or(recorded);
  for (const auto& [owner, ends] : recorded.ends) {
    for (const auto& [bucket, end] : std::views::enumerate(ends)) {
      if ((held.ends.empty() || held.ends.contains(owner)) &&
          held.Of({owner, static_cast<int32_t>(bucket)}) < end)
        return Fail(Errc::kDamaged, "the lake table at {} lacks rows that were tiered to it",
                    entry->table->location());
    }
  }
  std::set<PartitionValues> dropped;
  for (const auto& [name, drop] : departed.dropped) {
    if (!held.HasDone(drop.partition.id)) dropped.insert(drop.partition.values);
  }
  std::erase_if(head.files, [&](const FilePtr& file) { return dropped.contains(file->partition); });
  return std::make_shared<LakeState>(FileSpace{entry->table->store(), entry->table->layout()},
                                     entry->table->removal(), std::move(head.files));
}

}  // namespace freshet
