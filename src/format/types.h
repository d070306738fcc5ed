#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

namespace freshet {

using Properties = std::map<std::string, std::string>;

enum class TypeKind : uint8_t {
  kBoolean,
  kTinyInt,
  kSmallInt,
  kInt,
  kBigInt,
  kFloat,
  kDouble,
  kChar,
  kString,
  kBinary,
  kBytes,
  kDecimal,
  kDate,
  kTime,
  kTimestamp,
  kTimestampLtz,
  kArray,
  kMap,
  kRow,
};

struct Field;

// A column's type.
struct DataType {
  TypeKind kind = TypeKind::kInt;
  bool nullable = true;
  int32_t length = 0;     // CHAR and BINARY.
  int32_t precision = 0;  // DECIMAL, TIME and the timestamps.
  int32_t scale = 0;      // DECIMAL.
  // An ARRAY's element; a MAP's key and value; a ROW's fields. Only a ROW's have names and ids.
  std::vector<Field> children;

  [[nodiscard]] bool nested() const { return kind >= TypeKind::kArray; }
};

// How the aggregation merge engine combines a column's values.
struct Aggregate {
  std::string function;
  Properties parameters;
};

// A column, or a member of a nested type.
struct Field {
  std::string name;
  DataType type;
  // Storage knows a table's column by this. A table never gives an id to a second column.
  int32_t id = -1;
  std::optional<std::string> comment;
  std::optional<Aggregate> aggregate;
};

// The type as SQL spells it, such as "DECIMAL(10, 2) NOT NULL".
std::string ToString(const DataType& type);

}  // namespace freshet
