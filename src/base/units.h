#pragma once

#include <cstdint>
#include <initializer_list>
#include <string_view>

#include <span>
#include <string>
#include <vector>
#include "base/clock.h"
#include "base/result.h"

namespace freshet {

// Values as Fluss's settings and table properties spell them, in any letter case and with blanks
// around them. A bad one is kInvalidConfig, with a message that says what was expected.

Result<Millis> ParseDuration(std::string_view text);    // "500ms", "7 d", "10min"; bare is ms.
Result<uint64_t> ParseByteSize(std::string_view text);  // "64kb", "1 g"; bare is bytes.
Result<int64_t> ParseInteger(std::string_view text, int64_t min, int64_t max);
Result<bool> ParseBoolean(std::string_view text);
// Which of the words it is.
Result<size_t> ParseChoice(std::string_view text, std::span<const std::string_view> words);
inline Result<size_t> ParseChoice(std::string_view text,
                                  std::initializer_list<std::string_view> words) {
  return ParseChoice(text, std::span(words));
}
// Without blanks around the items, and without empty ones.
std::vector<std::string> SplitList(std::string_view list, std::string_view separator = ",");

}  // namespace freshet
