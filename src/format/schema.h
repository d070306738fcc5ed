#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <span>
#include "format/types.h"

namespace freshet {

// Columns that stored rows have beside their table's, and that a table therefore cannot have.
constexpr std::string_view kOffsetColumn = "__offset";
constexpr std::string_view kDeleteSignColumn = "__DORIS_DELETE_SIGN__";

struct Schema {
  std::vector<Field> columns;
  std::vector<std::string> primary_key;  // Empty for a log table.
  std::optional<std::string> auto_increment_column;
  int32_t highest_field_id = -1;

  // The position of the column with exactly this name.
  [[nodiscard]] std::optional<size_t> Find(std::string_view name) const;
};

// The field with that name, or else with one that differs only in its letter case.
std::optional<size_t> FindField(std::span<const Field> fields, std::string_view name);

}  // namespace freshet
