#include "base/known_settings.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <charconv>
#include <limits>
#include <ranges>

#include "base/listener_settings.h"
#include "base/units.h"

namespace freshet {
namespace {

using enum KnownSetting::Change;
using Text = std::string_view;

constexpr int32_t kMaxInt = std::numeric_limits<int32_t>::max();
constexpr uint64_t kKb = 1024;
constexpr uint64_t kMb = kKb * kKb;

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
  for (std::string& endpoint : SplitList(text)) {
    if (boost::istarts_with(endpoint, "https://") != settings.etcd.tls)
      return Fail(Errc::kInvalidConfig, "either all endpoints have https:// or none has");
    const bool has_scheme = settings.etcd.tls || boost::istarts_with(endpoint, "http://");
    if (has_scheme) endpoint.erase(0, endpoint.find("//") + 2);
    if (endpoint.ends_with('/')) endpoint.pop_back();
    settings.etcd.endpoints.push_back(TRY(ParseAddress(endpoint)));
    if (!has_scheme && !IsLoopback(settings.etcd.endpoints.back()))
      return Fail(Errc::kInvalidConfig,
                  "etcd holds the cluster's secrets, so write https://{0} to reach it with TLS, or "
                  "http://{0} to send them unencrypted",
                  endpoint);
  }
  if (!text.empty() && settings.etcd.endpoints.empty())
    return Fail(Errc::kInvalidConfig, "expected HOST:PORT, not '{}'", text);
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

// clang-format off
constexpr auto kKnown = std::to_array<KnownSetting>({
    {"data.dir", Word<&Settings::data_dir>,
     "`./freshet-data`",
     "The data folder"},
    {"tablet-server.id", Integer<&Settings::server_id, 0>,
     "`0`",
     "The id that clients see. Each node of a [cluster](cluster.md) must be given its own"},
    {"tablet-server.rack", Word<&Settings::rack>,
     "none",
     "A bucket's replicas are put into different racks"},
    {"cluster.clone.bytes-per-sec", Size<&Settings::clone_rate, kKb>,
     "`100mb`",
     "How fast a node copies for [replicas that are behind](cluster.md#clones), and checks its"
     " files",
     kWhileRunning},
    {"cluster.clone.stale-rowset.ttl", Duration<&Settings::clone_patience>,
     "`14d`",
     "How long stale rowsets are kept for a replica that is out of sync"},
    {"cluster.scrub.interval", Duration<&Settings::scrub_interval>,
     "`7d`",
     "How often a cluster's node checks each of its replicas for damage"},
    {"cluster.etcd.endpoints", EtcdEndpoints,
     "none",
     "A list of `https://host:port`, or with `http://` for no TLS. On loopback `host:port` will do"},
    {"cluster.etcd.ssl.ca-file", EtcdFile<&EtcdSettings::ca_file>,
     "the system's",
     "A PEM file of the authorities that etcd's certificate may have"},
    {"cluster.etcd.ssl.cert-file", EtcdFile<&EtcdSettings::certificate_file>,
     "none",
     "A PEM file of the certificate that etcd is shown"},
    {"cluster.etcd.ssl.key-file", EtcdFile<&EtcdSettings::key_file>,
     "none",
     "A PEM file of its key"},
    {"cluster.name",
     [](Text text, Settings& settings) -> Status {
       settings.cluster_name = text;
       if (!text.contains('/')) return {};
       return Fail(Errc::kInvalidConfig, "a name cannot have a slash");
     },
     "`default`",
     "Clusters that share an etcd need different ones"},
    {"cluster.ssl.enabled", Flag<&Settings::cluster_tls>,
     "`true`",
     "Whether the traffic between nodes is encrypted"},
    {"cluster.lease",
     [](Text text, Settings& settings) -> Status {
       settings.cluster_lease = TRY(ParseDuration(text));
       if (settings.cluster_lease >= std::chrono::seconds(2) && settings.cluster_lease <= std::chrono::minutes(5)) return {};
       return Fail(Errc::kInvalidConfig, "expected 2 seconds to 5 minutes, not '{}'", text);
     },
     "`3s`",
     "How long a silent node keeps its buckets; from 2s to 5min"},
    {"server.memory", Size<&Settings::memory_bytes, kMinMemory>,
     "a quarter of what the process may use",
     "See [Memory](server.md#memory); at least 256mb"},
    {"server.data-disk.write-limit-ratio", Ratio,
     "`1`",
     "Writes stop when this share of the disk is used",
     kWhileRunning},
    {"server.writer-id.expiration-time", Duration<&Settings::writer_expiration>,
     "`7d`",
     "When a silent writer is forgotten"},
    {"bind.listeners",
     [](Text text, Settings& settings) -> Status {
       settings.listeners = TRY(ParseListeners(text));
       return {};
     },
     "`FLUSS://127.0.0.1:9123`",
     "A list; port 0 picks a free one"},
    {"advertised.listeners",
     [](Text text, Settings& settings) { return Advertise(text, settings.listeners); },
     "the bound addresses",
     "What clients are told to connect to"},
    {"http.listener",
     [](Text text, Settings& settings) -> Status {
       settings.http = TRY(ParseAddress(text));
       return {};
     },
     "`127.0.0.1:8030`",
     "[SQL](sql.md), [loads](loads.md), the [console](console.md), health and metrics"},
    {"http.ssl.enabled", Flag<&Settings::http_tls>,
     "`false`",
     "Whether that port speaks [TLS](security.md#tls)"},
    {"security.ssl.enabled.listeners",
     [](Text text, Settings& settings) { return Encrypt(text, settings.listeners); },
     "none",
     "A list of the listeners that speak TLS"},
    {"security.ssl.cert-file", Word<&Settings::certificate_file>,
     "none",
     "A PEM file of the server's certificate, followed by its chain"},
    {"security.ssl.key-file", Word<&Settings::key_file>,
     "none",
     "A PEM file of its key, with no passphrase"},
    {kOpenSetting, Flag<&Settings::allow_unauthenticated>,
     "`false`",
     "Whether a port with no login may be [beyond "
     "loopback](security.md#listening-beyond-loopback)"},
    {"security.protocol.map",
     [](Text text, Settings& settings) { return ApplyProtocols(text, settings.listeners); },
     "none",
     "`NAME:sasl` or `NAME:plaintext` for each listener"},
    {"security.sasl.enabled.mechanisms",
     [](Text text, Settings&) { return Only(text, "plain", "it is the only mechanism"); },
     "`plain`",
     "Only `plain`"},
    {kCredentialsSetting,
     [](Text text, Settings& settings) { return AddCredentials(text, settings.users); },
     "none",
     "A list of `user:password`, or of [verifiers](security.md#passwords)",
     kWhileRunning},
    {kJaasSetting,
     [](Text text, Settings& settings) { return AddJaasUsers(text, settings.users); },
     "none",
     "The same, as a JAAS entry"},
    {"authorizer.enabled", Flag<&Settings::authorize>,
     "`false`",
     "See [ACLs](security.md#acls)"},
    {"authorizer.type", [](Text text, Settings&) { return Only(text, "default", "it is the only one"); },
     "`default`",
     "Only `default`"},
    {"super.users", [](Text text, Settings& settings) { return AddSuperUsers(text, settings.super_users); },
     "none",
     "`User:name`, with `;` between them"},
    {kInternalSetting, [](Text text, Settings& settings) { return Trust(text, settings.listeners); },
     "see [ACLs](security.md#acls)",
     "The listener on which ACLs do not apply"},
    {"netty.server.num-network-threads", Integer<&Settings::network_threads, 1, 1024>,
     "one for each core",
     "Threads that serve requests"},
    {"netty.server.max-request-size", Size<&Settings::max_request_bytes, 64 * kKb, 1024 * kMb>,
     "`100mb`",
     "The largest write request"},
    {"netty.connection.max-idle-time", Duration<&Settings::max_idle_time>,
     "`10min`",
     "When an idle connection is closed"},
    {"default.bucket.number", Integer<&Settings::default_bucket_count, 1>,
     "`1`",
     "For a table that gives none"},
    {"default.replication.factor", Replicas<&Settings::default_replication_factor>,
     "none",
     "For a new table that gives none. Without it, [three or one a node](cluster.md#replication)"},
    {"max.bucket.num", Integer<&Settings::max_bucket_count, 1>,
     "`4096`",
     "The most buckets in a table or partition"},
    {"max.partition.num", Integer<&Settings::max_partition_count, 1>,
     "`1000`",
     "The most partitions in a table"},
    {"auto-partition.check.interval", Duration<&Settings::auto_partition_interval>,
     "`10min`",
     "How often automatic partitions are made and dropped"},
    {"log.replica.min-in-sync-replicas-number", Replicas<&Settings::min_in_sync>,
     "`1`",
     "How many in-sync replicas a write with `acks=all` needs, if more than a majority",
     kWhileRunning},
    {"log.replica.max-lag-time", Duration<&Settings::max_replica_lag>,
     "`10s`",
     "How long writes wait for a follower"},
    {"log.durability",
     [](Text text, Settings& settings) -> Status {
       settings.durability = boost::iequals(text, "os") ? Durability::kOs : Durability::kSync;
       if (boost::iequals(text, "os") || boost::iequals(text, "sync")) return {};
       return Fail(Errc::kInvalidConfig, "expected sync or os, not '{}'", text);
     },
     "`sync`",
     "See [Durability](server.md#durability)"},
    {"log.segment.file-size", Size<&Settings::segment_bytes, kKb>,
     "`256mb`",
     "When a log starts a new file"},
    {"log.checkpoint.size", Size<&Settings::checkpoint_bytes, kKb>,
     "`1gb`",
     "Writes between checkpoints, which bounds a restart's work; a changelog counts four times"},
    {"log.flush.offset.checkpoint-interval", Duration<&Settings::checkpoint_interval>,
     "`1min`",
     "The longest time between checkpoints"},
    {"log.retention.check-interval", Duration<&Settings::retention_check_interval>,
     "`5min`",
     "How often expired rows and writers are looked for"},
    {"remote.data.dir",
     [](Text text, Settings& settings) -> Status {
       if (text.starts_with("file:")) text.remove_prefix(text.starts_with("file://") ? 7 : 5);
       if (!text.contains("://")) settings.snapshot_dir = text;
       return {};
     },
     "see [Snapshots](server.md#snapshots)",
     "The folder for snapshots, as a path or a `file:` URL"},
    {"kv.snapshot.interval", Duration<&Settings::snapshot_interval>,
     "`10min`",
     "How often [snapshots](server.md#snapshots) are taken",
     kWhileRunning},
    {"kv.snapshot.num-retained", Integer<&Settings::retained_snapshots, 1>,
     "`2`",
     "How many snapshots a bucket keeps, besides leased ones"},
    {"kv.rocksdb.shared-rate-limiter.bytes-per-sec", Size<&Settings::compaction_rate, kMb>,
     "`1tb`",
     "What the key store's compactions may write in a second",
     kWhileRunning},
    {"rowset.enabled", Flag<&Settings::build_rowsets>,
     "`true`",
     "Whether [rowsets](sql.md#rowsets) are built; a server used only as a log needs none"},
    {"rowset.interval", Duration<&Settings::rowset_interval>,
     "`5s`",
     "How long rows wait for a rowset, unless a bucket has 500,000"},
    {"rowset.base-compaction.interval", Duration<&Settings::base_compaction_interval>,
     "`1d`",
     "How long a few replaced or deleted rows may wait for a base compaction"},
    {"sql.timeout", Duration<&Settings::query_timeout>,
     "`10min`",
     "The time limit of a statement"},
    {"load.label.retention", Duration<&Settings::label_retention>,
     "`3d`",
     "How long a label is remembered, and a two-phase load waits"},
    {"load.local.roots",
     [](Text text, Settings& settings) -> Status {
       settings.load_roots = SplitList(text);
       return {};
     },
     "none",
     "A list of the folders that `LOAD LABEL` may read"},
    {"load.remote.endpoints",
     [](Text text, Settings& settings) -> Status {
       settings.load_endpoints = SplitList(text);
       for (const std::string& url : settings.load_endpoints) {
         if ((!url.starts_with("http://") && !url.starts_with("https://")) || url.contains('@'))
           return Fail(Errc::kInvalidConfig, "each must be an http:// or https:// URL with no login");
       }
       return {};
     },
     "none",
     "A list of the URLs of S3 and WebHDFS that `LOAD LABEL` may read without ALTER on the cluster"},
    {"datalake.format",
     [](Text text, Settings& settings) -> Status {
       settings.lake_format = kLakeFormats[TRY(ParseChoice(text, kLakeFormats))];
       return {};
     },
     "the only one with a warehouse",
     "New tables' [lake](lake.md), whose own settings follow `datalake.<format>.`"},
    {"datalake.enabled", Flag<&Settings::lake_enabled>,
     "`true`",
     "With `false`, `datalake.format` only chooses new tables' hash"},
    {"lake.tiering.threads", Integer<&Settings::tiering_threads, 0, 64>,
     "`2`",
     "How many tables the server tiers at once; `0` leaves all to other workers"},
    {"lake.tiering.lease", Duration<&Settings::tiering_lease>,
     "`30s`",
     "How long a silent worker keeps its table"},
    {"lake.snapshot.retention", Duration<&Settings::lake_retention>,
     "`30min`",
     "How long a lake's replaced snapshots, and then their files, stay"},
});
// clang-format on

}  // namespace

std::span<const KnownSetting> KnownSettings() { return kKnown; }

std::string DescribeSettings() {
  std::vector sorted(std::from_range, kKnown);
  std::ranges::sort(sorted, {}, &KnownSetting::name);
  std::string table =
      "| Setting | Default | Meaning | Changes while running |\n|---|---|---|---|\n";
  for (const KnownSetting& each : sorted)
    table += fmt::format("| `{}` | {} | {} | {} |\n", each.name, each.by_default, each.meaning,
                         each.change == kWhileRunning ? "yes" : "");
  return table;
}

}  // namespace freshet
