#include "format/types.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <array>
#include <string_view>
#include <utility>

namespace freshet {
namespace {

constexpr auto kSqlNames = std::to_array<std::string_view>(
    {"BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "CHAR", "STRING",
     "BINARY", "BYTES", "DECIMAL", "DATE", "TIME", "TIMESTAMP", "TIMESTAMP_LTZ", "ARRAY", "MAP",
     "ROW"});

std::string Parameters(const DataType& type) {
  using enum TypeKind;
  if (type.kind == kChar || type.kind == kBinary) return fmt::format("({})", type.length);
  if (type.kind == kDecimal) return fmt::format("({}, {})", type.precision, type.scale);
  if (type.kind == kTime || type.kind == kTimestamp || type.kind == kTimestampLtz) {
    return fmt::format("({})", type.precision);
  }
  if (!type.nested()) return "";
  std::vector<std::string> members;
  members.reserve(type.children.size());
  for (const Field& child : type.children) {
    members.push_back((type.kind == kRow ? child.name + " " : "") + ToString(child.type));
  }
  return fmt::format("<{}>", fmt::join(members, ", "));
}

}  // namespace

std::string ToString(const DataType& type) {
  return fmt::format("{}{}{}", kSqlNames[std::to_underlying(type.kind)], Parameters(type),
                     type.nullable ? "" : " NOT NULL");
}

}  // namespace freshet
