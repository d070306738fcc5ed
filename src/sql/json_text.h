#pragma once

#include <string>
#include <string_view>

namespace freshet {

// Appends UTF-8 text as a JSON string.
void AppendJsonString(std::string_view text, std::string& out);

}  // namespace freshet
