#pragma once

#include <string_view>

#include "base/result.h"
#include "format/arrow_message.h"

namespace freshet {

// Checks, without decompressing, that a parsed message and its body are `rows` rows of the layout:
// each field's length and nulls, each buffer's declared size, and any offsets that are stored
// plain.
Status CheckArrowBatch(const ArrowLayout& layout, const ArrowMessage& message,
                       std::string_view body, int64_t rows);

// Checks that `count` + 1 offsets never fall, and end at or before `limit`.
Status CheckArrowOffsets(std::string_view offsets, size_t count, size_t limit);

}  // namespace freshet
