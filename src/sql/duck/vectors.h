#pragma once

#include <duckdb/function/table/arrow.hpp>

#include "format/arrow_writer.h"
#include "sql/duck/query.h"

// Freshet's types and values as DuckDB's, and back.
namespace freshet {

// DuckDB has no more than microseconds for a TIME or a TIMESTAMP_LTZ.
duckdb::LogicalType DuckType(const DataType& type);
duckdb::vector<duckdb::LogicalType> DuckTypes(std::span<const Field> fields);
// The type that comes nearest to holding every value.
Result<DataType> FromDuckType(const duckdb::LogicalType& type);
// DuckDB ignores letter case, so the second of `a` and `A` is `A_1`.
duckdb::vector<std::string> DuckNames(std::span<const Field> fields);

// `vector` is flat, and of DuckType(type). The value may borrow from it and from `space`.
Result<Value> ReadVector(const DataType& type, duckdb::Vector& vector, size_t row, RowFormat format,
                         std::string& space);

// Casts each column of `chunk` to its field's type, and visits each row's values. An error names
// the column.
Status VisitRows(duckdb::ClientContext& context, duckdb::DataChunk& chunk,
                 std::span<const Field> fields, RowFormat format,
                 const std::function<Status(std::span<const Value>)>& visit);

// Hands out Arrow rows as chunks, which keep them alive.
class ArrowFeed {
 public:
  explicit ArrowFeed(duckdb::ClientContext& context) : context_(context) {}

  // All that it is given have one layout.
  void Reset(const std::shared_ptr<const ArrowWriter>& rows);
  // The next rows, in the types of DuckType(). Null after the last.
  duckdb::DataChunk* Next();

 private:
  duckdb::ClientContext& context_;
  duckdb::ArrowTableSchema schema_;
  std::optional<duckdb::ArrowScanLocalState> state_;
  duckdb::DataChunk converted_;
  duckdb::DataChunk cast_;
};

}  // namespace freshet
