#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <algorithm>
#include <span>
#include "base/ids.h"
#include "format/schema.h"
#include "format/value.h"

namespace freshet {

// With kOffsetColumn, these follow a table's own columns in the lake.
constexpr std::string_view kBucketColumn = "__bucket";
constexpr std::string_view kTimestampColumn = "__timestamp";
// What a changed row is, as Paimon numbers it.
constexpr std::string_view kKindColumn = "_VALUE_KIND";
enum class RowKind : int8_t { kInsert, kUpdateBefore, kUpdateAfter, kDelete };
// In Paimon's files, the offset once more.
constexpr std::string_view kSequenceNumberColumn = "_SEQUENCE_NUMBER";

// A value that owns its bytes.
struct Scalar {
  Scalar() = default;
  explicit Scalar(const Value& from)
      : null(from.null), nanos(from.nanos), number(from.number), bytes(from.bytes) {}
  [[nodiscard]] Value value() const { return {null, nanos, number, bytes}; }

  bool null = true;
  int32_t nanos = 0;
  int64_t number = 0;
  std::string bytes;
};

struct ColumnBounds {
  Scalar least;
  Scalar greatest;
  int64_t nulls = 0;
};

// A partition's values, as in its name.
using PartitionValues = std::vector<std::string>;

// One Parquet file of a lake table.
struct DataFile {
  enum class Content : uint8_t { kRows, kPositionDeletes, kChangelog };

  // Takes the bucket and the offsets from the bounds of their columns.
  void Locate(const std::string& column, int64_t least, int64_t greatest) {
    if (column == kBucketColumn && least == greatest) bucket = static_cast<int32_t>(least);
    if (column == kOffsetColumn) offsets = {Offset{least}, Offset{greatest} + 1};
  }

  Content content = Content::kRows;
  PartitionValues partition;
  // Another engine may write the rows of several buckets together, or leave out the bounds.
  std::optional<int32_t> bucket;
  OffsetRange offsets{Offset{}, Offset{INT64_MAX}};
  int level = 0;  // Of a sorted run. Above 0, files have no keys in common.
  std::string path;
  int64_t rows = 0;
  int64_t bytes = 0;

  // Only a file that has just been written has these.
  std::map<std::string, ColumnBounds> bounds;
  std::vector<Scalar> first_key;
  std::vector<Scalar> last_key;
  int64_t delete_rows = 0;

  std::string entry;  // Only one that has been loaded has this: its format's own record of it.
};

using FilePtr = std::shared_ptr<const DataFile>;
using Files = std::vector<FilePtr>;
// A partition and a bucket.
using FilePlace = std::pair<PartitionValues, std::optional<int32_t>>;

inline std::map<FilePlace, Files> ByPlace(const Files& files) {
  std::map<FilePlace, Files> places;
  for (const FilePtr& file : files) places[{file->partition, file->bucket}].push_back(file);
  return places;
}

inline int64_t RowsOf(std::span<const FilePtr> files) {
  return std::ranges::fold_left(
      files, int64_t{0}, [](int64_t rows, const FilePtr& file) { return rows + file->rows; });
}

}  // namespace freshet
