#pragma once

#include <string>
#include <string_view>

#include "base/result.h"

// The date patterns of Doris: MySQL's specifiers, such as %Y-%m-%d %H:%i:%s, and the three of
// Java's patterns that Doris knows. Any other pattern is refused.
namespace freshet {

// What a clock shows, as nanoseconds since 1970-01-01 00:00:00.
using ClockNanos = __int128;

Status AppendByPattern(ClockNanos time, std::string_view pattern, std::string& out);
// As in Doris, blanks do not count, the text may end before the pattern does, and what follows the
// pattern's end is left unread.
Result<ClockNanos> ParseByPattern(std::string_view text, std::string_view pattern);
// Whether the pattern has a part of the time of day.
bool PatternHasTime(std::string_view pattern);

}  // namespace freshet
