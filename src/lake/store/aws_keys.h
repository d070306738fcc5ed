#pragma once

#include <string>

namespace freshet {

// Requests are anonymous if these are empty.
struct AwsKeys {
  bool operator==(const AwsKeys&) const = default;

  std::string access;
  std::string secret;
  std::string token;
};

// This process's own keys, from the AWS SDK's default chain: the environment, the shared files, web
// identity, and the role of the container or instance. The SDK renews them before they expire, so
// ask for each request. The first call starts the SDK, and a call may wait for AWS. Thread-safe.
AwsKeys OwnAwsKeys();
// The same after a store has refused them. It asks the chain anew, unless it has just done so: the
// SDK would keep an instance's keys for five minutes, even past their end.
AwsKeys RenewOwnAwsKeys();

}  // namespace freshet
