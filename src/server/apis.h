#pragma once

#include <span>
#include <string_view>

#include "server/call.h"

namespace freshet {

struct Api {
  ApiKey key;
  std::string_view name;
  int16_t max_version;
  Status (*handle)(const Call& call, std::string_view body);
};

// The calls that are served, which are those that are advertised.
std::span<const Api> Apis();

// Sees to it that a request gets its reply, now or later. `body` is needed only until it returns.
void Dispatch(const Call& call, std::string_view body);

}  // namespace freshet
