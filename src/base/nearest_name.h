#pragma once

#include <span>
#include <string_view>

namespace freshet {

// The entry of `known` that takes the fewest single-character edits to reach from `name`, for a
// "did you mean" hint. The first wins a tie. Empty if `known` is.
std::string_view NearestName(std::string_view name, std::span<const std::string_view> known);

}  // namespace freshet
