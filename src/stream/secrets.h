#pragma once

#include "stream/definitions.h"

// Keeps the passwords and keys of stores and registries out of backups.
namespace freshet::stream {

// Replaces each secret in these entries of the meta store by kWithheldSecret.
Status WithholdSecrets(MetaStore::Entries& entries);
// For each store or registry among the entries that lacks a secret, how to give it.
Result<std::vector<std::string>> ListMissingSecrets(const MetaStore::Entries& entries);
// Fails with such a text. It is kBusy if `patient`, so that a query goes on once it has the secret.
Status CheckSecretsGiven(const Peer& peer, bool patient);

}  // namespace freshet::stream
