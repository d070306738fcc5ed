#pragma once

#include <string>
#include <string_view>

#include "format/types.h"

namespace freshet {

std::string EncodeUrlText(std::string_view text);
std::string DecodeUrlText(std::string_view text);

// What follows a URL's question mark.
std::string ToQueryText(const Properties& values);
Properties ParseQueryText(std::string_view text);

}  // namespace freshet
