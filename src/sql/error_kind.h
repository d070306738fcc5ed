#pragma once

#include <cstdint>
#include <string_view>

#include "base/result.h"

namespace freshet {

// The kind of an error, which users see as its `code` beside the message.
enum class ErrorKind : uint8_t {
  kInvalid,
  kUnsupported,
  kCancelled,
  kTimedOut,
  kUnauthenticated,
  kForbidden,
  kNotFound,
  kAlreadyExists,
  kConflict,
  kTooLarge,
  kStorageFault,
  kCommittedButNotVisible,
  kBusy,
  kDiskFull,
};

ErrorKind ErrorKindOf(Errc cause);
// Returns the name that users see, such as NOT_FOUND.
std::string_view format_as(ErrorKind kind);

}  // namespace freshet
