#pragma once

#include <arrow/array.h>

#include "format/types.h"

// How the types of Parquet and Arrow files compare with a table's.
namespace freshet {

// The type of a dictionary's values, or else the type itself.
const arrow::DataType& Plain(const arrow::DataType& type);

// Arrow's null type, which says nothing of the values to come, is CHAR(0).
DataType NearestType(const arrow::DataType& given, int depth = 0);
std::vector<Field> NearestFields(const arrow::Schema& schema);

// Whether Arrow's cast means what the text of the values would, in a load whose time zone is UTC
// or is not.
bool CastsFaithfully(const arrow::DataType& given, const arrow::DataType& to, bool in_utc);
// Arrow would round these towards 1970 for a coarser type, where text is rounded down.
bool HasTimesBefore1970(const arrow::ArrayData& data);

}  // namespace freshet
