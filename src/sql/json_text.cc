#include "sql/json_text.h"

#include <simdjson.h>

#include <algorithm>

#include "base/bytes.h"

namespace freshet {

void AppendJsonString(std::string_view text, std::string& out) {
  // Short texts are the most, and few of them have anything to escape.
  constexpr size_t kShort = 32;
  if (text.size() <= kShort &&
      std::ranges::none_of(text, [](uint8_t c) { return c < ' ' || c == '"' || c == '\\'; })) {
    char* const start = Extend(out, text.size() + 2);
    start[0] = start[text.size() + 1] = '"';
    text.copy(start + 1, text.size());
    return;
  }
  thread_local simdjson::builder::string_builder builder;
  builder.clear();
  builder.escape_and_append_with_quotes(text);
  out += builder.view().value();
}

}  // namespace freshet
