#pragma once

#include "load/byte_source.h"

namespace freshet {

// What ends an error about text that is not UTF-8.
constexpr std::string_view kEncodingAdvice =
    "if the file is not UTF-8, give encoding as the one that it has, such as windows-1252 or "
    "UTF-16";

// Whether it is UTF-8 without NUL bytes, which UTF-16 would have.
bool LooksLikeUtf8(std::string_view text);

// The text as UTF-8. `encoding` is one of iconv's names, or empty for UTF-8.
Result<ByteSource> Recode(ByteSource source, const std::string& encoding);

}  // namespace freshet
