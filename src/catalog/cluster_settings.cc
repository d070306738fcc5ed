#include "catalog/cluster_settings.h"

#include <fmt/ranges.h>

#include <ranges>

#include "base/listener_settings.h"
#include "base/settings_loader.h"
#include "catalog/stored_value.h"

namespace freshet {
namespace {

using Kind = ClusterSettings::Change::Kind;

constexpr uint32_t kSettingsVersion = 1;
constexpr auto kKey = "settings";

Status Apply(const ClusterSettings::Change& change, const Properties& initial,
             Properties& changed) {
  TRY(CheckChangeable(change.name));
  if (change.kind == Kind::kDelete) {
    changed.erase(change.name);
    return {};
  }
  std::string value = change.value;
  if (change.kind != Kind::kSet) {
    if (change.name != kCredentialsSetting)
      return Fail(Errc::kInvalidConfig, "'{}' is not a list", change.name);
    const Properties& current = changed.contains(change.name) ? changed : initial;
    Properties users;
    if (current.contains(change.name)) TRY(AddCredentials(current.at(change.name), users));
    if (change.kind == Kind::kAppend) TRY(AddCredentials(value, users));
    if (change.kind == Kind::kSubtract) users.erase(value.substr(0, value.find(':')));
    value = FormatCredentials(users);
  }
  changed[change.name] = value;
  return {};
}

}  // namespace

Status ClusterSettings::Load() {
  following_ = TRY(store_.Follow(kKey, std::bind_front(&ClusterSettings::Absorb, this)));
  return {};
}

Status ClusterSettings::Absorb(std::span<const MetaStore::Change> changes) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [key, value] : changes) {
    changed_.clear();
    TRY(ReadValue("the cluster's settings", kSettingsVersion, value.value_or(""),
                  [&](ByteReader& in) {
                    while (!in.rest().empty()) {
                      const std::string name(in.Sized());
                      changed_[name] = in.Sized();
                    }
                  }));
    live_.Set(TRY(ChangeSettings(live_.initial(), changed_)));
  }
  return {};
}

std::vector<ClusterSettings::Shown> ClusterSettings::Describe() const {
  const std::scoped_lock lock(mutex_);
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
    const std::scoped_lock lock(mutex_);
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
