#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "base/ids.h"
#include "base/result.h"

namespace freshet {

// What is known of one stored column's values.
struct ColumnRange {
  bool operator==(const ColumnRange&) const = default;

  bool has_nulls = false;
  // The least and greatest, as Arrow holds them, for integers, dates, timestamps and narrow
  // decimals.
  std::optional<std::pair<int64_t, int64_t>> bounds;
};

struct RowsetMeta {
  // A count that the stored record lacks.
  static constexpr int64_t kUnknown = -1;

  bool operator==(const RowsetMeta&) const = default;
  [[nodiscard]] bool complete() const {
    return rows != kUnknown && deletes != kUnknown && supersedes != kUnknown && bytes != kUnknown;
  }

  std::string id;
  StorageId bucket;
  OffsetRange version;
  std::string format;
  std::vector<int32_t> columns;  // The id of each stored column, in the order of its file.
  Timestamp newest;              // Of the last batch that it covers.
  Timestamp created;
  std::optional<Timestamp> stale_since;  // When a compaction replaced it.
  // Whether its files have checksum files. Only an upgrade finds some that do not.
  bool checksummed = true;
  bool damaged = false;  // Whether damage has been found in it and is not yet repaired.

  int64_t rows = 0;        // With the deletes.
  int64_t deletes = 0;     // Rows that have the delete sign.
  int64_t supersedes = 0;  // Rows of earlier rowsets that it replaces or deletes.
  int64_t bytes = 0;
  std::vector<ColumnRange> ranges;  // For each stored column, or for none.
  // The batches that could not be decoded. If they are many, the last range spans the rest.
  std::vector<OffsetRange> set_aside;
  // The rows of each rollup's companion, or kUnknown for one that cannot be computed.
  std::map<int64_t, int64_t> companions;
};

std::string Encode(const RowsetMeta& meta);
Result<RowsetMeta> DecodeRowset(std::string_view stored);

}  // namespace freshet
