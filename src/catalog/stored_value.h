#pragma once

#include <string>
#include <string_view>

#include "base/bytes.h"
#include "base/result.h"

// Values of the meta store that start with the version of their format.
namespace freshet {

inline std::string NewValue(uint32_t version) {
  std::string value;
  Put<uint32_t>(value, version);
  return value;
}

// Gives `read` what follows the version, all of which it must take.
Status ReadValue(std::string_view what, uint32_t newest_known, std::string_view value,
                 const auto& read) {
  ByteReader in(value);
  TRY(CheckFormatVersion(what, in.Get<uint32_t>(), newest_known));
  read(in);
  if (in.done()) return {};
  return Fail(Errc::kDamaged, "{} is damaged", what);
}

}  // namespace freshet
