#include "stream/secrets.h"

#include <fmt/ranges.h>

#include "catalog/withheld_secret.h"

namespace freshet::stream {

Status WithholdSecrets(MetaStore::Entries& entries) {
  for (auto& [key, stored] : entries) {
    if (!key.starts_with(kPeerKeyPrefix)) continue;
    Peer peer;
    TRY(Decode(stored, peer));
    for (auto& [name, value] : peer.options) {
      if (name.ends_with("password") || name.ends_with("secret") || HasPrivateKey(value))
        value = kWithheldSecret;
    }
    stored = Encode(peer);
  }
  return {};
}

Result<std::vector<std::string>> ListMissingSecrets(const MetaStore::Entries& entries) {
  std::vector<std::string> lines;
  for (const auto& [key, stored] : entries) {
    if (!key.starts_with(kPeerKeyPrefix)) continue;
    Peer peer;
    TRY(Decode(stored, peer));
    if (const Status given = CheckSecretsGiven(peer, false); !given)
      lines.push_back(given.error().message);
  }
  return lines;
}

Status CheckSecretsGiven(const Peer& peer, bool patient) {
  std::vector<std::string> missing;
  for (const auto& [name, value] : peer.options) {
    if (value == kWithheldSecret) missing.push_back(fmt::format("'{}' = '...'", name));
  }
  if (missing.empty()) return {};
  const bool store = peer.kind == Peer::Kind::kStore;
  return Fail(patient ? Errc::kBusy : Errc::kInvalidConfig,
              "the {} {} was restored without its secrets; run UPDATE {} \"{}\" WITH ({})",
              store ? "store" : "schema registry", peer.name, store ? "STORE" : "SCHEMA_REGISTRY",
              peer.name, fmt::join(missing, ", "));
}

}  // namespace freshet::stream
