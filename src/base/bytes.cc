#include "base/bytes.h"

#include <crc32c/crc32c.h>

namespace freshet {

uint32_t Crc32c(std::string_view bytes, uint32_t before) {
  return crc32c::Extend(before, reinterpret_cast<const uint8_t*>(bytes.data()), bytes.size());
}

}  // namespace freshet
