#include "base/settings_loader.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <limits>
#include <ranges>

#include "base/listener_settings.h"
#include "base/nearest_name.h"
#include "base/units.h"

namespace freshet {
namespace {

using Text = std::string_view;

constexpr int32_t kMaxInt = std::numeric_limits<int32_t>::max();
constexpr uint64_t kKb = 1024;
constexpr uint64_t kMb = kKb * kKb;
constexpr uint64_t kMinMemory = 256 * kMb;

template <auto kMember, int32_t kMin, int32_t kMax = kMaxInt>
Status Integer(Text text, Settings& settings) {
  settings.*kMember = static_cast<int32_t>(TRY(ParseInteger(text, kMin, kMax)));
  return {};
}

template <auto kMember, uint64_t kMin, uint64_t kMax = uint64_t{1} << 50>
Status Size(Text text, Settings& settings) {
  settings.*kMember = TRY(ParseByteSize(text));
  if (settings.*kMember >= kMin && settings.*kMember <= kMax) return {};
  return Fail(Errc::kInvalidConfig, "expected a size from {}kb to {}mb, not '{}'", kMin / kKb,
              kMax / kMb, text);
}

template <auto kMember>
Status Duration(Text text, Settings& settings) {
  settings.*kMember = TRY(ParseDuration(text));
  if (settings.*kMember > Millis(0)) return {};
  return Fail(Errc::kInvalidConfig, "expected a duration above zero");
}

template <auto kMember>
Status Flag(Text text, Settings& settings) {
  settings.*kMember = TRY(ParseBoolean(text));
  return {};
}

template <auto kMember>
Status Word(Text text, Settings& settings) {
  settings.*kMember = text;
  return {};
}

template <auto kMember>
Status EtcdFile(Text text, Settings& settings) {
  settings.etcd.*kMember = text;
  if (settings.etcd.tls) return {};
  return Fail(Errc::kInvalidConfig, "it needs cluster.etcd.endpoints with https://");
}

// A count of servers.
template <auto kMember>
Status Replicas(Text text, Settings& settings) {
  TRY(Integer<kMember, 1>(text, settings));
  if (settings.*kMember == 1 || settings.clustered()) return {};
  return Fail(Errc::kInvalidConfig,
              "expected 1: there is one server, as cluster.etcd.endpoints is not set");
}

Status EtcdEndpoints(Text text, Settings& settings) {
  settings.etcd.tls = boost::istarts_with(text, "https://");
  for (const auto part : std::views::split(text, ',')) {
    std::string endpoint = boost::trim_copy(std::string(std::from_range, part));
    if (boost::istarts_with(endpoint, "https://") != settings.etcd.tls)
      return Fail(Errc::kInvalidConfig, "either all endpoints have https:// or none has");
    if (settings.etcd.tls || boost::istarts_with(endpoint, "http://"))
      endpoint.erase(0, endpoint.find("//") + 2);
    if (endpoint.ends_with('/')) endpoint.pop_back();
    settings.etcd.endpoints.push_back(TRY(ParseAddress(endpoint)));
  }
  return {};
}

Status Ratio(Text text, Settings& settings) {
  double& ratio = settings.disk_write_limit_ratio;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), ratio);
  if (error == std::errc() && end == text.end() && ratio > 0 && ratio <= 1) return {};
  return Fail(Errc::kInvalidConfig, "expected a number above 0 and up to 1, such as 0.85, not '{}'",
              text);
}

Status Only(Text given, Text allowed, Text why) {
  if (boost::iequals(given, allowed)) return {};
  return Fail(Errc::kInvalidConfig, "expected {}: {}", allowed, why);
}

struct Known {
  Text name;
  Status (*apply)(Text, Settings&);
  bool changeable = false;
};

constexpr bool kChangeable = true;
constexpr auto kJaasSetting = "security.sasl.plain.jaas.config";
constexpr auto kInternalSetting = "internal.listener.name";

// Applied in this order.
constexpr auto kKnown = std::to_array<Known>({
    {"data.dir", Word<&Settings::data_dir>},
    {"tablet-server.id", Integer<&Settings::server_id, 0>},
    {"tablet-server.rack", Word<&Settings::rack>},
    {"cluster.clone.bytes-per-sec", Size<&Settings::clone_rate, kKb>, kChangeable},
    {"cluster.clone.stale-rowset.ttl", Duration<&Settings::clone_patience>},
    {"cluster.scrub.interval", Duration<&Settings::scrub_interval>},
    {"cluster.etcd.endpoints", EtcdEndpoints},
    {"cluster.etcd.ssl.ca-file", EtcdFile<&EtcdSettings::ca_file>},
    {"cluster.etcd.ssl.cert-file", EtcdFile<&EtcdSettings::certificate_file>},
    {"cluster.etcd.ssl.key-file", EtcdFile<&EtcdSettings::key_file>},
    {"cluster.name",
     [](Text text, Settings& settings) -> Status {
       settings.cluster_name = text;
       if (!text.contains('/')) return {};
       return Fail(Errc::kInvalidConfig, "a name cannot have a slash");
     }},
    {"cluster.ssl.enabled", Flag<&Settings::cluster_tls>},
    {"cluster.lease",
     [](Text text, Settings& settings) -> Status {
       settings.cluster_lease = TRY(ParseDuration(text));
       if (settings.cluster_lease >= std::chrono::seconds(2) && settings.cluster_lease <= std::chrono::minutes(5)) return {};
       return Fail(Errc::kInvalidConfig, "expected 2 seconds to 5 minutes, not '{}'", text);
     }},
    {"server.memory", Size<&Settings::memory_bytes, kMinMemory>},
    {"server.data-disk.write-limit-ratio", Ratio, kChangeable},
    {"server.writer-id.expiration-time", Duration<&Settings::writer_expiration>},
    {"bind.listeners",
     [](Text text, Settings& settings) -> Status {
       settings.listeners = TRY(ParseListeners(text));
       return {};
     }},
    {"advertised.listeners",
     [](Text text, Settings& settings) { return Advertise(text, settings.listeners); }},
    {"http.listener",
     [](Text text, Settings& settings) -> Status {
       settings.http = TRY(ParseAddress(text));
       return {};
     }},
    {"security.protocol.map",
     [](Text text, Settings& settings) { return ApplyProtocols(text, settings.listeners); }},
    {"security.sasl.enabled.mechanisms",
     [](Text text, Settings&) { return Only(text, "plain", "it is the only mechanism"); }},
    {kCredentialsSetting,
     [](Text text, Settings& settings) { return AddCredentials(text, settings.users); }, kChangeable},
    {kJaasSetting,
     [](Text text, Settings& settings) { return AddJaasUsers(text, settings.users); }},
    {"authorizer.enabled", Flag<&Settings::authorize>},
    {"authorizer.type", [](Text text, Settings&) { return Only(text, "default", "it is the only one"); }},
    {"super.users", [](Text text, Settings& settings) { return AddSuperUsers(text, settings.super_users); }},
    {kInternalSetting, [](Text text, Settings& settings) { return Trust(text, settings.listeners); }},
    {"netty.server.num-network-threads", Integer<&Settings::network_threads, 1, 1024>},
    {"netty.server.max-request-size", Size<&Settings::max_request_bytes, 64 * kKb, 1024 * kMb>},
    {"netty.connection.max-idle-time", Duration<&Settings::max_idle_time>},
    {"default.bucket.number", Integer<&Settings::default_bucket_count, 1>},
    {"default.replication.factor", Replicas<&Settings::default_replication_factor>},
    {"max.bucket.num", Integer<&Settings::max_bucket_count, 1>},
    {"max.partition.num", Integer<&Settings::max_partition_count, 1>},
    {"auto-partition.check.interval", Duration<&Settings::auto_partition_interval>},
    {"log.replica.min-in-sync-replicas-number", Replicas<&Settings::min_in_sync>, kChangeable},
    {"log.replica.max-lag-time", Duration<&Settings::max_replica_lag>},
    {"log.durability",
     [](Text text, Settings& settings) -> Status {
       settings.durability = boost::iequals(text, "os") ? Durability::kOs : Durability::kSync;
       if (boost::iequals(text, "os") || boost::iequals(text, "sync")) return {};
       return Fail(Errc::kInvalidConfig, "expected sync or os, not '{}'", text);
     }},
    {"log.segment.file-size", Size<&Settings::segment_bytes, kKb>},
    {"log.checkpoint.size", Size<&Settings::checkpoint_bytes, kKb>},
    {"log.flush.offset.checkpoint-interval", Duration<&Settings::checkpoint_interval>},
    {"log.retention.check-interval", Duration<&Settings::retention_check_interval>},
    {"remote.data.dir",
     [](Text text, Settings& settings) -> Status {
       if (text.starts_with("file:")) text.remove_prefix(text.starts_with("file://") ? 7 : 5);
       if (!text.contains("://")) settings.snapshot_dir = text;
       return {};
     }},
    {"kv.snapshot.interval", Duration<&Settings::snapshot_interval>, kChangeable},
    {"kv.snapshot.num-retained", Integer<&Settings::retained_snapshots, 1>},
    {"kv.rocksdb.shared-rate-limiter.bytes-per-sec", Size<&Settings::compaction_rate, kMb>, kChangeable},
    {"rowset.enabled", Flag<&Settings::build_rowsets>},
    {"rowset.interval", Duration<&Settings::rowset_interval>},
    {"rowset.base-compaction.interval", Duration<&Settings::base_compaction_interval>},
    {"sql.timeout", Duration<&Settings::query_timeout>},
    {"load.label.retention", Duration<&Settings::label_retention>},
    {"load.local.roots",
     [](Text text, Settings& settings) -> Status {
       for (const auto part : std::views::split(text, ',')) {
         std::string root = boost::trim_copy(std::string(std::from_range, part));
         if (!root.empty()) settings.load_roots.push_back(std::move(root));
       }
       return {};
     }},
    {"datalake.format",
     [](Text text, Settings& settings) -> Status {
       settings.lake_format = kLakeFormats[TRY(ParseChoice(text, {"paimon", "iceberg", "delta", "hudi"}))];
       return {};
     }},
    {"datalake.enabled", Flag<&Settings::lake_enabled>},
    {"lake.tiering.threads", Integer<&Settings::tiering_threads, 0, 64>},
    {"lake.tiering.lease", Duration<&Settings::tiering_lease>},
    {"lake.snapshot.retention", Duration<&Settings::lake_retention>},
});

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
  for (const Known& known : kKnown) {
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
  const auto is_local = [](const Listener& listener) {
    const std::string& host = listener.bind.host;
    return host == "localhost" || host == "::1" || host.starts_with("127.");
  };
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
  const auto names = kKnown | std::views::transform(&Known::name) | std::ranges::to<std::vector>();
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
  if (settings.default_bucket_count > settings.max_bucket_count) {
    return Fail(Errc::kInvalidConfig, "default.bucket.number is above max.bucket.num");
  }
  // A request is held whole, so it must fit the budget.
  settings.max_request_bytes = std::min(settings.max_request_bytes, settings.memory_bytes / 8);
  return loaded;
}

Status CheckChangeable(std::string_view name) {
  auto changeable =
      kKnown | std::views::filter(&Known::changeable) | std::views::transform(&Known::name);
  if (std::ranges::contains(changeable, name)) return {};
  return Fail(Errc::kInvalidConfig, "'{}' cannot be changed while the server runs; these can: {}",
              name, fmt::join(changeable | std::ranges::to<std::vector>(), ", "));
}

Result<Settings> ChangeSettings(Settings settings, const SettingTexts& changes) {
  if (changes.contains(kCredentialsSetting)) {
    settings.users.clear();
    if (settings.texts.contains(kJaasSetting))
      TRY(AddJaasUsers(settings.texts[kJaasSetting], settings.users));
  }
  TRY(Apply(changes, settings));
  return settings;
}

}  // namespace freshet
