#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>

#include "base/clock.h"
#include "base/result.h"
#include "catalog/auto_partition.h"
#include "format/encodings.h"
#include "format/table_descriptor.h"

namespace freshet {

enum class ChangelogImage : uint8_t { kFull, kWal };
enum class DeleteBehavior : uint8_t { kAllow, kIgnore, kDisable };
enum class MergeEngine : uint8_t { kFirstRow, kVersioned, kAggregation, kNone };

// How a table is tiered.
struct TieringOptions {
  bool enabled = false;
  std::string format;  // Empty until one is chosen.
  std::string id;      // What its commits to the lake carry. Empty until it is first enabled.
  Millis freshness = std::chrono::minutes(3);
  bool compact = true;
  bool expire = true;
  bool freeze = false;  // Whether a keyed table's expired partitions leave the server.
};

// The table properties that storage acts on.
struct TableOptions : Encodings {
  static constexpr int32_t kDefaultReplicas = 3;

  // How many replicas each bucket should have in a cluster of that many servers.
  [[nodiscard]] int32_t ReplicasOn(int32_t servers) const {
    return replication_factor.value_or(std::clamp(servers, 1, kDefaultReplicas));
  }

  std::optional<Millis> log_ttl = std::chrono::days(7);  // None keeps the log for ever.
  ChangelogImage changelog_image = ChangelogImage::kFull;
  DeleteBehavior delete_behavior = DeleteBehavior::kAllow;
  int64_t auto_increment_cache_size = 100'000;
  MergeEngine merge_engine = MergeEngine::kNone;
  std::string version_column;
  std::string sequence_column;  // Empty if writes apply in the order of their arrival.
  AutoPartition auto_partition;
  std::optional<int32_t> replication_factor;  // None lets it follow the number of servers.
  bool keep_rows = false;                     // Whether a log table's rows outlive its log.
  Millis history = std::chrono::minutes(30);  // How far back a query can read.
  bool skip_undecodable = false;  // Whether readers pass over batches that cannot be decoded.
  TieringOptions tiering;
  bool moving_keys = false;  // See kMovingKeysProperty.
};

constexpr auto kReplicationProperty = "table.replication.factor";
constexpr auto kKeepRowsProperty = "table.rows.keep";
constexpr auto kHistoryProperty = "table.history.ttl";
constexpr auto kSkipUndecodableProperty = "table.log.skip-undecodable";
constexpr auto kSequenceProperty = "table.sequence.column";
constexpr auto kVersionColumnProperty = "table.merge-engine.versioned.ver-column";
constexpr auto kTimeKeyProperty = "table.auto-partition.key";
constexpr auto kStatisticsProperty = "table.statistics.columns";
constexpr auto kTieringProperty = "table.datalake.enabled";
constexpr auto kTieringIdProperty = "table.datalake.id";
constexpr auto kFreezeProperty = "table.datalake.freeze-expired";
// The format whose keys and buckets clients use. It is also the table's lake, which they may read,
// unless the table has a target.
constexpr auto kLakeFormatProperty = "table.datalake.format";
// The table's lake, if clients are not told of it, or kNoLakeTarget.
constexpr auto kLakeTargetProperty = "table.datalake.target";
constexpr auto kNoLakeTarget = "none";
// A table has this while an upgrade is moving its rows to the buckets that their keys hash to.
// Until then its rows cannot be read or written.
constexpr auto kMovingKeysProperty = "table.upgrade.moving-keys";

// Refuses an unknown property or a bad value with kInvalidConfig.
Result<TableOptions> ParseTableOptions(const Properties& properties);

}  // namespace freshet
