#pragma once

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

// The table properties that storage acts on.
struct TableOptions : Encodings {
  std::optional<Millis> log_ttl = std::chrono::days(7);  // None keeps the log for ever.
  ChangelogImage changelog_image = ChangelogImage::kFull;
  DeleteBehavior delete_behavior = DeleteBehavior::kAllow;
  int64_t auto_increment_cache_size = 100'000;
  MergeEngine merge_engine = MergeEngine::kNone;
  std::string version_column;
  std::string sequence_column;  // Empty if writes apply in the order of their arrival.
  AutoPartition auto_partition;
  bool keep_rows = false;                     // Whether a log table's rows outlive its log.
  Millis history = std::chrono::minutes(30);  // How far back a query can read.
};

constexpr auto kKeepRowsProperty = "table.rows.keep";
constexpr auto kHistoryProperty = "table.history.ttl";
constexpr auto kSequenceProperty = "table.sequence.column";

// Refuses an unknown property or a bad value with kInvalidConfig.
Result<TableOptions> ParseTableOptions(const Properties& properties);

}  // namespace freshet
