#pragma once

#include <string>
#include <string_view>

#include "base/result.h"
#include "format/value.h"

// A partition's name is the text of its values, joined by '$'.
namespace freshet {

// The value is not null, and its type can be in a partition key.
std::string PartitionText(const DataType& type, const Value& value);

// The other way. The value may borrow from `text` or `space`.
Result<Value> ParsePartitionText(const DataType& type, std::string_view text, std::string& space);

}  // namespace freshet
