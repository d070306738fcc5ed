#include "server/url_text.h"

#include <arrow/util/uri.h>

#include <algorithm>
#include <ranges>

namespace freshet {

std::string EncodeUrlText(std::string_view text) { return arrow::util::UriEscape(text); }
std::string DecodeUrlText(std::string_view text) { return arrow::util::UriUnescape(text); }

std::string ToQueryText(const Properties& values) {
  std::string text;
  for (const auto& [name, value] : values)
    text += (text.empty() ? "" : "&") + EncodeUrlText(name) + "=" + EncodeUrlText(value);
  return text;
}

Properties ParseQueryText(std::string_view text) {
  Properties values;
  for (const auto part : std::views::split(text, '&')) {
    std::string pair(part.begin(), part.end());
    std::ranges::replace(pair, '+', ' ');
    if (const size_t equals = pair.find('='); equals != std::string::npos)
      values[DecodeUrlText(pair.substr(0, equals))] = DecodeUrlText(pair.substr(equals + 1));
  }
  return values;
}

}  // namespace freshet
