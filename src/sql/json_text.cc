#include "sql/json_text.h"

#include <simdjson.h>

namespace freshet {

void AppendJsonString(std::string_view text, std::string& out) {
  thread_local simdjson::builder::string_builder builder;
  builder.clear();
  builder.escape_and_append_with_quotes(text);
  out += builder.view().value();
}

}  // namespace freshet
