#pragma once

#include <gmock/gmock.h>

#include <stdexcept>
#include <string_view>
#include <utility>

#include "base/result.h"

namespace freshet {

// Returns the value of a call that must succeed, and ends the test if it did not.
template <typename T>
T Must(Result<T> result) {
  if (!result) throw std::runtime_error(result.error().message);
  return internal::Unwrap(std::move(result));
}

// Passes if `result` failed with `code` and a message that contains `text`.
template <typename T>
::testing::AssertionResult Failed(const Result<T>& result, Errc code, std::string_view text = "") {
  if (result) return ::testing::AssertionFailure() << "it succeeded";
  const Error& error = result.error();
  if (error.code == code && error.message.contains(text)) return ::testing::AssertionSuccess();
  return ::testing::AssertionFailure()
         << "it failed with code " << static_cast<int>(error.code) << ": " << error.message;
}

}  // namespace freshet
