#include "upgrade/stored_passwords.h"

#include "base/known_settings.h"

namespace freshet::upgrade {
namespace {

// In the node's own store. It is written last, so a start that is killed before does it all again.
constexpr auto kPasswordsHashedKey = "upgrade/passwords-hashed";

}  // namespace

Status HashStoredPasswords(LocalStore& store) {
  MetaStore& meta = *store.storage().meta;
  // The files of the node that founded a cluster may have settings that it has moved to etcd.
  const bool affected = store.storage().settings.clustered() || !TRY(meta.Scan("settings")).empty();
  if (!affected || !TRY(meta.Scan(kPasswordsHashedKey)).empty()) return {};

  ClusterSettings& settings = store.cluster_settings();
  for (const ClusterSettings::Shown& setting : settings.Describe()) {
    if (setting.name != kCredentialsSetting || !setting.changed) continue;
    // Any change of the list stores all of it as verifiers, even one that adds no user.
    const ClusterSettings::Change change{ClusterSettings::Change::Kind::kAppend, setting.name, ""};
    TRY(settings.Alter({&change, 1}));
  }
  TRY(meta.Compact());
  return meta.Commit({{kPasswordsHashedKey, ""}});
}

}  // namespace freshet::upgrade
