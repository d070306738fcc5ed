#include "base/settings_loader.h"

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
constexpr uint64_t kMinMemory = 128 * kMb;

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
};

// Applied in this order.
constexpr auto kKnown = std::to_array<Known>({
    {"data.dir",
     [](Text text, Settings& settings) -> Status {
       settings.data_dir = text;
       return {};
     }},
    {"tablet-server.id", Integer<&Settings::server_id, 0>},
    {"server.memory", Size<&Settings::memory_bytes, kMinMemory>},
    {"server.data-disk.write-limit-ratio", Ratio},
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
    {"security.sasl.plain.credentials",
     [](Text text, Settings& settings) { return AddCredentials(text, settings.users); }},
    {"security.sasl.plain.jaas.config",
     [](Text text, Settings& settings) { return AddJaasUsers(text, settings.users); }},
    {"netty.server.num-network-threads", Integer<&Settings::network_threads, 1, 1024>},
    {"netty.server.max-request-size", Size<&Settings::max_request_bytes, 64 * kKb, 1024 * kMb>},
    {"netty.connection.max-idle-time", Duration<&Settings::max_idle_time>},
    {"default.bucket.number", Integer<&Settings::default_bucket_count, 1>},
    {"default.replication.factor",
     [](Text text, Settings&) { return Only(text, "1", "there is one server"); }},
    {"max.bucket.num", Integer<&Settings::max_bucket_count, 1>},
    {"max.partition.num", Integer<&Settings::max_partition_count, 1>},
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
    {"internal.listener.name", "coordinator and tablet server are one process"},
    {"remote.data.dir", "all data stays in data.dir"},
});

}  // namespace

Result<LoadedSettings> LoadSettings(const SettingTexts& texts, uint64_t machine_bytes) {
  LoadedSettings loaded;
  const auto names = kKnown | std::views::transform(&Known::name) | std::ranges::to<std::vector>();
  for (const std::string& name : texts | std::views::keys) {
    if (std::ranges::contains(names, name)) continue;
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
  for (const Known& known : kKnown) {
    const auto found = texts.find(std::string(known.name));
    if (found == texts.end()) continue;
    const std::string text = boost::trim_copy(found->second);
    if (text.empty()) return Fail(Errc::kInvalidConfig, "setting '{}' has no value", known.name);
    if (const Status status = known.apply(text, settings); !status) {
      return Fail(Errc::kInvalidConfig, "setting '{}': {}", known.name, status.error().message);
    }
  }
  if (settings.users.empty() && std::ranges::any_of(settings.listeners, &Listener::sasl)) {
    return Fail(Errc::kInvalidConfig,
                "a listener uses SASL, but security.sasl.plain.credentials names no user");
  }
  if (settings.default_bucket_count > settings.max_bucket_count) {
    return Fail(Errc::kInvalidConfig, "default.bucket.number is above max.bucket.num");
  }
  // A request is held whole, so it must fit the budget.
  settings.max_request_bytes = std::min(settings.max_request_bytes, settings.memory_bytes / 8);
  return loaded;
}

}  // namespace freshet
