#include "transaction/table_lifecycle.h"

#include "base/background.h"

namespace freshet {

void TableLifecycle::RollOwnPartitions() {
  for (const auto& table : store_.catalog().AllTables()) {
    if (peers_.Owns(fmt::format("partitions/{}", table->id))) RollPartitions(table->path);
  }
}

void TableLifecycle::RollPartitions(const TablePath& path) {
  const auto table = store_.catalog().GetTable(path);
  const std::string work = fmt::format("updating the partitions of {}", path);
  if (!table || !(*table)->options.auto_partition.enabled) {
    store_.background_errors().Report(work, {});
    return;
  }
  const TieringOptions& tiering = (*table)->options.tiering;
  const auto release = [&](PartitionId partition) -> std::optional<int64_t> {
    const Result<Tables::Readers> buckets = tables_.BucketsOfPartition(partition);
    if (!buckets) return std::nullopt;
    int64_t longest = 0;
    bool in_lake = tiering.enabled;
    bool untiered = false;
    for (const auto& bucket : *buckets) {
      const Result<OffsetRange> log = bucket->Bounds();
      if (!log || store_.log_holds().FirstHeld(bucket->id()) < log->end) return std::nullopt;
      longest = std::max(longest, log->end - Offset{});
      in_lake = in_lake || (!tiering.id.empty() && bucket->tiered() > Offset{});
      untiered = untiered || bucket->tiered() < log->end;
    }
    if (!in_lake || longest == 0) return 0;
    // Late writes need a keyed table's rows here, and queries must not find older ones in the lake.
    const bool needed =
        (*table)->keyed() ? untiered || !tiering.freeze : untiered && tiering.enabled;
    return needed ? std::nullopt : std::optional(longest);
  };
  const auto drain = [&] {
    // A write that has found its partition open is in the log by then, or is not acknowledged.
    Sleep(Catalog::kDrainTime, {});
    return transactions_.Drain(**table);
  };
  store_.background_errors().Report(work, store_.catalog().RollPartitions(**table, release, drain),
                                    (*table)->id);
  NoteDrop();
}

}  // namespace freshet
