#pragma once

#include "cdc/definition.h"

// Keeps the passwords and keys of pipelines out of backups.
namespace freshet::cdc {

// Rewrites each pipeline among these entries of the meta store, with kWithheldSecret for each
// secret. The new file has no comments and no variables, as either may hold a secret.
Status WithholdSecrets(MetaStore::Entries& entries);
// For each pipeline among the entries that lacks a secret, how to give it.
Result<std::vector<std::string>> ListMissingSecrets(const MetaStore::Entries& entries);
// Fails with such a text.
Status CheckSecretsGiven(const std::string& name, const Spec& spec);

}  // namespace freshet::cdc
