#include "server/logins.h"

namespace freshet {

ScramVerifier Logins::VerifierOf(const std::string& user) const {
  const std::shared_ptr<const Settings> settings = live_.Get();
  const auto found = settings->users.find(user);
  return found == settings->users.end() ? nobody_ : found->second;
}

std::string Logins::Digest(const ScramVerifier& verifier, std::string_view password) const {
  return HmacSha256(key_, std::string(verifier.stored_key).append(password));
}

bool Logins::IsRemembered(const std::string& user, std::string_view password) const {
  // The key is secret, so the time of the comparison tells a client nothing.
  const std::string digest = Digest(VerifierOf(user), password);
  const MutexLock lock(mutex_);
  const auto found = digests_.find(user);
  return found != digests_.end() && found->second == digest;
}

bool Logins::Check(const std::string& user, std::string_view password) {
  if (IsRemembered(user, password)) return true;
  const ScramVerifier verifier = VerifierOf(user);
  if (!verifier.Matches(password)) return false;
  const MutexLock lock(mutex_);
  digests_[user] = Digest(verifier, password);
  return true;
}

}  // namespace freshet
