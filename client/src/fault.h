#pragma once

#include <chrono>
#include <expected>
#include <string>

#include "base/result.h"
#include "fluss/result.hpp"

namespace freshet::client {

using fluss::ErrorCode;

// A failure with the protocol's number for it.
struct Fault {
  Fault(int32_t code, std::string message) : code(code), message(std::move(message)) {}
  // What the format code finds wrong is the client's own finding.
  Fault(Error error) : code(ErrorCode::CLIENT_ERROR), message(std::move(error.message)) {}

  [[nodiscard]] bool retriable() const { return ErrorCode::IsRetriable(code); }

  int32_t code;
  std::string message;
};

template <typename T>
using Outcome = std::expected<T, Fault>;
using Done = Outcome<void>;

template <typename... Args>
[[gnu::cold]] std::unexpected<Fault> Failed(int32_t code, fmt::format_string<Args...> format,
                                            Args&&... args) {
  return std::unexpected(Fault(code, fmt::format(format, std::forward<Args>(args)...)));
}

// A call that the client itself will not make.
template <typename... Args>
std::unexpected<Fault> Refused(fmt::format_string<Args...> format, Args&&... args) {
  return Failed(ErrorCode::CLIENT_ERROR, format, std::forward<Args>(args)...);
}

using Steady = std::chrono::steady_clock;
using Deadline = Steady::time_point;

// Any number is safe: beyond ten years it makes no difference.
inline Deadline After(uint64_t millis, Deadline from = Steady::now()) {
  return from + std::chrono::milliseconds(std::min<uint64_t>(millis, 315'360'000'000));
}

// When to try again after this many failures in a row.
inline Deadline Backoff(int64_t failures) { return After(10U << std::min<int64_t>(failures, 6)); }

}  // namespace freshet::client
