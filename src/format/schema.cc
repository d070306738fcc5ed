#include "format/schema.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>

namespace freshet {

std::optional<size_t> Schema::Find(std::string_view name) const {
  const auto found = std::ranges::find(columns, name, &Field::name);
  if (found == columns.end()) return std::nullopt;
  return found - columns.begin();
}

std::optional<size_t> FindField(std::span<const Field> fields, std::string_view name) {
  auto found = std::ranges::find(fields, name, &Field::name);
  if (found == fields.end())
    found = std::ranges::find_if(fields, [&](const Field& field) {
      return field.name.size() == name.size() && boost::iequals(field.name, name);
    });
  return found == fields.end() ? std::nullopt : std::optional<size_t>(found - fields.begin());
}

}  // namespace freshet
