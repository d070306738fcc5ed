#include "base/settings_loader.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/trim.hpp>
#include <ranges>

#include "base/listener_settings.h"
#include "base/nearest_name.h"

namespace freshet {
namespace {

using Text = std::string_view;

// Fluss's settings that have nothing to act on here. One that ends in a dot covers all below it.
struct Ignored {
  Text name;
  Text why;
};

constexpr Text kNoJvm = "Freshet has no JVM";
constexpr Text kOneBudget = "server.memory is the one memory setting";
constexpr Text kOwnThreads = "it sizes a JVM thread pool or queue";
constexpr auto kIgnored = std::to_array<Ignored>({
    {"zookeeper.", "Freshet has no ZooKeeper"},
    {"env.", kNoJvm},
    {"plugin.classloader.", kNoJvm},
    {"metrics.reporter.jmx.", kNoJvm},
    {"netty.client.", kNoJvm},
    {"server.buffer.", kOneBudget},
    {"netty.server.num-worker-threads", kOwnThreads},
    {"netty.server.max-queued-requests", kOwnThreads},
    {"server.background.threads", kOwnThreads},
    {"server.io-pool.size", kOwnThreads},
    {"coordinator.io-pool.size", kOwnThreads},
    {"lake.tiering.auto-expire-snapshot", "snapshots expire unless their table says otherwise"},
});

Status Apply(const SettingTexts& texts, Settings& settings) {
  for (const KnownSetting& known : KnownSettings()) {
    const auto found = texts.find(std::string(known.name));
    if (found == texts.end()) continue;
    const std::string text = boost::trim_copy(found->second);
    if (text.empty()) return Fail(Errc::kInvalidConfig, "setting '{}' has no value", known.name);
    if (const Status status = known.apply(text, settings); !status) {
      return Fail(Errc::kInvalidConfig, "setting '{}': {}", known.name, status.error().message);
    }
    settings.texts[found->first] = text;
  }
  if (settings.users.empty() && std::ranges::any_of(settings.listeners, &Listener::sasl)) {
    return Fail(Errc::kInvalidConfig,
                "a listener uses SASL, but security.sasl.plain.credentials names no user");
  }
  return {};
}

// As in Fluss, the listener named FLUSS is the internal one, but here only if it has no login and
// clients have another. ACLs on a server's only listener, or on logins, are surely meant to apply.
void ChooseTrusted(LoadedSettings& loaded) {
  Settings& settings = loaded.settings;
  for (Listener& listener : settings.listeners) {
    if (!settings.texts.contains(kInternalSetting)) {
      listener.trusted =
          listener.name == "FLUSS" && !listener.sasl && settings.listeners.size() > 1;
    }
    if (settings.authorize && listener.trusted) {
      loaded.notices.push_back(
          fmt::format("ACLs do not apply on {}, the internal listener", listener.name));
    }
  }
}

// Readers open a snapshot by its path, so the data folder will do only for those on this machine.
void ChooseSnapshots(LoadedSettings& loaded) {
  Settings& settings = loaded.settings;
  const auto is_local = [](const Listener& listener) { return IsLoopback(listener.bind); };
  settings.take_snapshots =
      settings.snapshot_dir || (!settings.texts.contains("remote.data.dir") &&
                                std::ranges::all_of(settings.listeners, is_local));
  if (settings.take_snapshots) return;
  loaded.notices.emplace_back(
      "primary-key tables keep their whole changelogs, as remote.data.dir names no mounted folder "
      "for their snapshots");
}

Status CheckCluster(const Settings& settings) {
  if (!settings.clustered()) return {};
  if (!settings.texts.contains("tablet-server.id"))
    return Fail(Errc::kInvalidConfig, "a node of a cluster needs a tablet-server.id of its own");
  for (const Listener& listener : settings.listeners) {
    if (!listener.advertised && (listener.bind.host == "0.0.0.0" || listener.bind.host == "::"))
      return Fail(Errc::kInvalidConfig,
                  "the listener {} is on every interface, so in a cluster it needs an entry in "
                  "advertised.listeners",
                  listener.name);
  }
  return {};
}

Status CheckExposure(const Settings& settings) {
  if (settings.allow_unauthenticated) return {};
  for (const Listener& listener : settings.listeners) {
    if (!listener.sasl && !IsLoopback(listener.bind))
      return Fail(Errc::kInvalidConfig,
                  "anyone who reaches {} could use the listener {}; give it a login with "
                  "security.protocol.map: {}:sasl and {}, or set {}: true",
                  listener.bind, listener.name, listener.name, kCredentialsSetting, kOpenSetting);
  }
  if (settings.needs_login() || IsLoopback(settings.http)) return {};
  return Fail(Errc::kInvalidConfig,
              "anyone who reaches {} could use the HTTP port; name users in {}, or set {}: true",
              settings.http, kCredentialsSetting, kOpenSetting);
}

Status CheckTls(const Settings& settings) {
  const bool wanted = settings.http_tls || std::ranges::any_of(settings.listeners, &Listener::tls);
  if (wanted && (settings.certificate_file.empty() || settings.key_file.empty()))
    return Fail(Errc::kInvalidConfig, "TLS needs security.ssl.cert-file and security.ssl.key-file");
  if (wanted || (settings.certificate_file.empty() && settings.key_file.empty())) return {};
  return Fail(Errc::kInvalidConfig,
              "no port would use the certificate; set security.ssl.enabled.listeners or "
              "http.ssl.enabled");
}

// Takes a setting of one lake format, and returns whether it was one.
bool AddLakeSetting(const std::string& name, const std::string& text, Settings& settings) {
  return std::ranges::any_of(kLakeFormats, [&](Text format) {
    const std::string prefix = fmt::format("datalake.{}.", format);
    if (!name.starts_with(prefix)) return false;
    settings.lakes[std::string(format)][name.substr(prefix.size())] = boost::trim_copy(text);
    return true;
  });
}

}  // namespace

Result<LoadedSettings> LoadSettings(const SettingTexts& texts, uint64_t machine_bytes) {
  LoadedSettings loaded;
  const auto names =
      KnownSettings() | std::views::transform(&KnownSetting::name) | std::ranges::to<std::vector>();
  for (const auto& [name, text] : texts) {
    if (std::ranges::contains(names, name) || AddLakeSetting(name, text, loaded.settings)) continue;
    const auto* const ignored = std::ranges::find_if(kIgnored, [&](const Ignored& entry) {
      return entry.name.ends_with('.') ? name.starts_with(entry.name) : name == entry.name;
    });
    if (ignored == kIgnored.end()) {
      return Fail(Errc::kInvalidConfig, "unknown setting '{}'; did you mean '{}'?", name,
                  NearestName(name, names));
    }
    loaded.notices.push_back(fmt::format("ignoring '{}': {}", name, ignored->why));
  }

  Settings& settings = loaded.settings;
  settings.memory_bytes = std::max(machine_bytes / 4, kMinMemory);
  TRY(Apply(texts, settings));
  if (settings.lake_format.empty() && settings.lakes.size() == 1)
    settings.lake_format = settings.lakes.begin()->first;
  ChooseTrusted(loaded);
  ChooseSnapshots(loaded);
  TRY(CheckCluster(settings));
  TRY(CheckTls(settings));
  TRY(CheckExposure(settings));
  if (settings.default_bucket_count > settings.max_bucket_count) {
    return Fail(Errc::kInvalidConfig, "default.bucket.number is above max.bucket.num");
  }
  // A request is held whole, so it must fit the budget.
  settings.max_request_bytes = std::min(settings.max_request_bytes, settings.memory_bytes / 8);
  return loaded;
}

Status CheckChangeable(std::string_view name) {
  auto changeable = KnownSettings() | std::views::filter([](const KnownSetting& known) {
                      return known.change == KnownSetting::Change::kWhileRunning;
                    }) |
                    std::views::transform(&KnownSetting::name);
  if (std::ranges::contains(changeable, name)) return {};
  return Fail(Errc::kInvalidConfig, "'{}' cannot be changed while the server runs; these can: {}",
              name, fmt::join(changeable | std::ranges::to<std::vector>(), ", "));
}

Result<Settings> ChangeSettings(Settings settings, const SettingTexts& changes) {
  SettingTexts applied = changes;
  if (changes.contains(kCredentialsSetting)) {
    settings.users.clear();
    if (settings.texts.contains(kJaasSetting)) applied[kJaasSetting] = settings.texts[kJaasSetting];
  }
  TRY(Apply(applied, settings));
  TRY(CheckExposure(settings));
  return settings;
}

}  // namespace freshet
