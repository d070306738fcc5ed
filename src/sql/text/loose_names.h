#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"
#include "format/types.h"

// Matches the names in a file to fields. The exact name wins over one that is loosely the same.
namespace freshet {

// The field with that name, or else the only one whose name is loosely the same.
std::optional<size_t> FindLoosely(std::span<const Field> fields, std::string_view name);

// For each of `given`, its place among `fields`. A name that is loosely a field's has none if
// another has that field's exact name. Two names that are both only loosely a field's are refused.
Result<std::vector<std::optional<size_t>>> MatchNames(std::span<const Field> fields,
                                                      std::span<const Field> given);

// That refusal.
std::unexpected<Error> AmbiguousName(const Field& field);

}  // namespace freshet
