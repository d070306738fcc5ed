#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "format/types.h"

namespace freshet {

struct Schema {
  std::vector<Field> columns;
  std::vector<std::string> primary_key;  // Empty for a log table.
  std::optional<std::string> auto_increment_column;
  int32_t highest_field_id = -1;

  // The position of the column with exactly this name.
  [[nodiscard]] std::optional<size_t> Find(std::string_view name) const;
};

}  // namespace freshet
