#pragma once

#include <exception>

#include "fault.h"
#include "fluss/handle.hpp"
#include "fluss/row.hpp"

namespace freshet::client {

// The library's way into the public classes.
struct Access {
  template <typename State>
  static std::shared_ptr<State>& StateOf(fluss::detail::Handle<State>& handle) {
    return handle.state_;
  }

  template <typename Handle>
  static Handle Make(auto state) {
    Handle handle;
    StateOf(handle) = std::move(state);
    return handle;
  }

  static const fluss::detail::Cell& CellOf(const fluss::GenericRow& row) { return row.whole_; }
};

// Runs the body of a public call, so that it ends in a Result whatever happens.
fluss::Result Guard(const auto& body) {
  try {
    Done done = body();
    if (done) return {};
    return {done.error().code, std::move(done.error().message)};
  } catch (const std::exception& error) {
    return {ErrorCode::CLIENT_ERROR, error.what()};
  }
}

// The same for a member of a handle, whose state `body` is given.
template <typename State>
fluss::Result Guard(const std::shared_ptr<State>& state, const auto& body) {
  return Guard([&]() -> Done {
    if (!state) return Refused("the handle is not available: it is new, or has been moved from");
    return body(*state);
  });
}

}  // namespace freshet::client
