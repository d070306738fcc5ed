#include "format/schema.h"

#include <algorithm>

namespace freshet {

std::optional<size_t> Schema::Find(std::string_view name) const {
  const auto found = std::ranges::find(columns, name, &Field::name);
  if (found == columns.end()) return std::nullopt;
  return found - columns.begin();
}

}  // namespace freshet
