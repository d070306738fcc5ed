#pragma once

#include <memory>

namespace freshet::client {
struct Access;
}

namespace fluss::detail {

// A move-only owner of some of the library's state. Handles keep what they need alive, so they may
// be destroyed in any order. Calls on an empty one fail with CLIENT_ERROR.
template <typename State>
class Handle {
 public:
  Handle() noexcept = default;
  Handle(Handle&&) noexcept = default;
  Handle& operator=(Handle&&) noexcept = default;
  ~Handle() = default;

  // False until a call has filled it in, and once it has been moved from.
  bool Available() const { return state_ != nullptr; }

 protected:
  friend struct freshet::client::Access;

  std::shared_ptr<State> state_;
};

}  // namespace fluss::detail
