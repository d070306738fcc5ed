#pragma once

#include <span>
#include <string>
#include <string_view>

#include "base/result.h"

// Roaring bitmaps as Fluss's rbm32 and rbm64 columns hold them.
namespace freshet {

// In the portable format.
Result<std::string> UniteBitmaps32(std::span<const std::string_view> bitmaps);
// In the format of Java's Roaring64Bitmap, which no other library reads.
Result<std::string> UniteBitmaps64(std::span<const std::string_view> bitmaps);

}  // namespace freshet
