#pragma once

#include <map>
#include <string>
#include <string_view>

#include "base/live_settings.h"
#include "base/mutex.h"
#include "base/random.h"

namespace freshet {

// Checks passwords against the users' verifiers. That is slow by design, so it remembers a keyed
// digest of each user's password once that has been right. Thread-safe.
class Logins {
 public:
  // `live` outlives it.
  explicit Logins(const LiveSettings& live) : live_(live) {}

  // Whether Check() has accepted this login, and the user's verifier is still the same. It is
  // quick.
  [[nodiscard]] bool IsRemembered(const std::string& user, std::string_view password) const;
  // Takes about a millisecond unless the login is remembered, also if there is no such user.
  bool Check(const std::string& user, std::string_view password);

 private:
  // That of a random password if there is no such user.
  [[nodiscard]] ScramVerifier VerifierOf(const std::string& user) const;
  [[nodiscard]] std::string Digest(const ScramVerifier& verifier, std::string_view password) const;

  const LiveSettings& live_;
  const std::string key_ = RandomHex(64);
  const ScramVerifier nobody_ = ScramVerifier::Of(RandomHex(64));
  mutable Mutex mutex_;
  std::map<std::string, std::string> digests_ GUARDED_BY(mutex_);  // By user.
};

}  // namespace freshet
