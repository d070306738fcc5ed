#pragma once

#include "base/json.h"

namespace freshet {

// A member, or null if there is none.
inline const Json& Member(const Json& object, const std::string& name) {
  static const Json kNull;
  return object.contains(name) ? object.at(name) : kNull;
}

}  // namespace freshet
