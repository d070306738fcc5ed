#pragma once

#include <arrow/record_batch.h>
#include <parquet/metadata.h>

namespace freshet {

// Reads two forms of older Parquet writers that Arrow's reader does not get right: INT96
// timestamps, which it wraps around outside the years 1678 to 2261, and maps whose key is declared
// optional, which it refuses. Arrow reads them as 12 bytes and as lists, and this restores them.
class LegacyParquet {
 public:
  // Whether the file has either form.
  static bool IsNeeded(const parquet::FileMetaData& file);
  // Changes the file's schema to the one that Arrow is to read, before Arrow's reader is built.
  // Returns the file's columns, in which an INT96 has microseconds.
  arrow::Result<std::shared_ptr<arrow::Schema>> Adapt(parquet::FileMetaData& file);

  // Each INT96 array gets the type that holds its values: microseconds, nanoseconds, or else text.
  arrow::Result<std::shared_ptr<arrow::RecordBatch>> Restore(const arrow::RecordBatch& batch,
                                                             arrow::MemoryPool* pool);

  // Whether the timestamps are marked as instants in UTC, which is how Spark and Hive write them.
  bool zoned = false;
  // For each column, whether an INT96 so far had a part of a microsecond.
  std::vector<bool> has_nanos;

 private:
  using Data = std::shared_ptr<arrow::ArrayData>;

  arrow::Result<Data> Restore(const Data& read, const arrow::DataType& declared, int column,
                              arrow::MemoryPool* pool);
  arrow::Result<Data> DecodeInt96(const Data& read, int column, arrow::MemoryPool* pool);

  std::shared_ptr<arrow::Schema> schema_;
};

}  // namespace freshet
