#pragma once

#include <arrow/type_fwd.h>
#include <parquet/schema.h>

#include "lake/lake_table.h"

// How each dialect's Parquet files hold each type.
namespace freshet {

// The Arrow field that is written, and the node that it is written as.
std::shared_ptr<arrow::Field> StoredField(Dialect dialect, const Field& field);
parquet::schema::NodePtr ParquetNode(Dialect dialect, const Field& field);

// How many of a stored timestamp make a millisecond.
int64_t TicksPerMilli(Dialect dialect, const DataType& type);

}  // namespace freshet
