#include "transaction/locating.h"

#include <ranges>

#include "base/background.h"
#include "table/key_locator.h"

namespace freshet::transaction {
namespace {

Result<std::vector<BucketId>> LocateOnce(Storage& storage, std::span<const Target> targets) {
  Catalog& catalog = *storage.catalog;
  std::map<TableId, std::set<std::string>> missing;
  for (const Target& target : targets) {
    if (target.merge != MergeMode::kVerbatim) TRY(AwaitKeysInPlace(catalog, target.table));
    if (!target.partition.empty() && !catalog.GetPartition(target.table, target.partition))
      missing[target.table].insert(target.partition);
  }
  for (const auto& [id, names] : missing) {
    const auto table = TRY(catalog.GetTable(id));
    const int32_t most = storage.settings.max_partition_count;
    if (std::cmp_greater(TRY(catalog.CountPartitions(id)) + names.size(), most)) {
      return Fail(Errc::kTooManyPartitions,
                  "{} new partitions would take table {} beyond max.partition.num, which is {}",
                  names.size(), table->path, most);
    }
  }
  for (const auto& [id, names] : missing) {
    const auto table = TRY(catalog.GetTable(id));
    for (const std::string& name : names) {
      PartitionSpec spec;
      for (const auto& [column, value] :
           std::views::zip(table->descriptor.partition_key, std::views::split(name, '$')))
        spec.emplace_back(column, std::string_view(value));
      TRY(catalog.CreatePartition(id, spec, IfExists::kIgnore));
    }
  }

  std::vector<BucketId> buckets;
  for (const Target& target : targets) {
    BucketId& id =
        buckets.emplace_back(target.table, std::nullopt, target.bucket, target.generation);
    if (!target.partition.empty())
      id.partition = TRY(catalog.GetPartition(target.table, target.partition)).id;
    // Another generation may have other buckets, so the writer must route its rows again.
    if (catalog.InCurrentGeneration(id) != id)
      return Fail(Errc::kConflict, "{}",
                  GenerationReplaced(*TRY(catalog.GetTable(id.table))).error().message);
  }
  return buckets;
}

}  // namespace

Result<std::vector<BucketId>> Locate(Storage& storage, std::span<const Target> targets) {
  constexpr Millis kExpiryPause(20);
  const auto is_open = [&](const BucketId& id) {
    return !id.partition || storage.catalog->CheckOpen(*id.partition).has_value();
  };
  for (Millis left = std::chrono::minutes(1); left > Millis(); left -= kExpiryPause) {
    Result<std::vector<BucketId>> buckets = LocateOnce(storage, targets);
    if (buckets ? std::ranges::all_of(*buckets, is_open)
                : buckets.error().code != Errc::kPartitionMissing)
      return buckets;
    Sleep(kExpiryPause, {});
  }
  return Fail(Errc::kBusy, "a partition keeps expiring or being dropped");
}

}  // namespace freshet::transaction
