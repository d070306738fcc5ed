#include "catalog/cluster_settings.h"

#include <fmt/ranges.h>

#include <ranges>

#include "base/listener_settings.h"
#include "base/settings_loader.h"
#include "catalog/stored_value.h"

namespace freshet {
namespace {

using Kind = ClusterSettings::Change::Kind;

// Version 2 has the same layout, but passwords' verifiers where version 1 has the passwords.
constexpr uint32_t kSettingsVersion = 2;
constexpr auto kKey = "settings";
constexpr auto kMinInSync = "log.replica.min-in-sync-replicas-number";

Status Apply(const ClusterSettings::Change& change, const Properties& initial,
             Properties& changed) {
  TRY(CheckChangeable(change.name));
  if (change.kind == Kind::kDelete) {
    changed.erase(change.name);
    return {};
  }
  if (change.name != kCredentialsSetting) {
    if (change.kind != Kind::kSet)
      return Fail(Errc::kInvalidConfig, "'{}' is not a list", change.name);
    changed[change.name] = change.value;
    return {};
  }
  // Only the passwords' verifiers are stored.
  const Properties& current = changed.contains(change.name) ? changed : initial;
  Users users;
  if (change.kind != Kind::kSet && current.contains(change.name))
    TRY(AddCredentials(current.at(change.name), users));
  if (change.kind == Kind::kSubtract) {
    users.erase(change.value.substr(0, change.value.find(':')));
  } else if (const Status added = AddCredentials(change.value, users); !added) {
    return Fail(Errc::kInvalidConfig, "setting '{}': {}", change.name, added.error().message);
  }
  // A list with only a comma removes every user, while an empty value is refused.
  std::string& stored = changed[change.name] = FormatCredentials(users);
  if (users.empty() && change.kind == Kind::kSet) stored = change.value;
  if (users.empty() && change.kind == Kind::kAppend) stored = ",";
  return {};
}

}  // namespace

Status ClusterSettings::Load() {
  following_ = TRY(store_.Follow(kKey, std::bind_front(&ClusterSettings::Absorb, this)));
  return {};
}

Status ClusterSettings::Absorb(std::span<const MetaStore::Change> changes) {
  const MutexLock lock(mutex_);
  for (const auto& [key, value] : changes) {
    changed_.clear();
    TRY(ReadValue("the cluster's settings", kSettingsVersion, value.value_or(""),
                  [&](ByteReader& in) {
                    mutex_.AssumeHeld();
                    while (!in.rest().empty()) {
                      const std::string name(in.Sized());
                      changed_[name] = in.Sized();
                    }
                  }));
    // A cluster's backup may be restored as a single node.
    if (!live_.initial().clustered() && changed_.contains(kMinInSync) &&
        changed_.at(kMinInSync) != "1")
      changed_.erase(kMinInSync);
    live_.Set(TRY(ChangeSettings(live_.initial(), changed_)));
  }
  return {};
}

std::vector<ClusterSettings::Shown> ClusterSettings::Describe() const {
  const MutexLock lock(mutex_);
  Properties all = changed_;
  all.insert_range(live_.initial().texts);
  std::vector<Shown> shown;
  for (const auto& [name, value] : all) {
    shown.emplace_back(name, name.starts_with("security.sasl.plain.") ? "******" : value,
                       changed_.contains(name));
  }
  return shown;
}

Status ClusterSettings::Alter(std::span<const Change> changes) {
  return store_.Update([&](SharedStore::Changes& stored) -> Status {
    const MutexLock lock(mutex_);
    Properties changed = changed_;
    const auto apply_all = [&]() -> Result<Settings> {
      for (const Change& change : changes) TRY(Apply(change, live_.initial().texts, changed));
      return ChangeSettings(live_.initial(), changed);
    };
    const Result<Settings> settings = apply_all();
    if (!settings) return Fail(Errc::kInvalidClusterSetting, "{}", settings.error().message);
    std::string value = NewValue(kSettingsVersion);
    for (const auto& [name, text] : changed) {
      PutSized(value, name);
      PutSized(value, text);
    }
    stored = {{kKey, value}};
    return {};
  });
}

}  // namespace freshet
