#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/clock.h"
#include "base/scram.h"

namespace freshet {

struct Address {
  bool operator==(const Address&) const = default;

  std::string host;
  uint16_t port = 0;  // 0 binds to any free port.
};

inline std::string format_as(const Address& address) {
  const std::string host = address.host.contains(':') ? "[" + address.host + "]" : address.host;
  return host + ":" + std::to_string(address.port);
}

struct Listener {
  bool operator==(const Listener&) const = default;

  std::string name;
  Address bind;
  std::optional<Address> advertised;  // From advertised.listeners.
  bool sasl = false;                  // From security.protocol.map.
  bool trusted = false;               // From internal.listener.name.
  bool tls = false;                   // From security.ssl.enabled.listeners.
};

enum class Durability : uint8_t {
  kSync,  // A write is on disk before its reply.
  kOs,    // A write is with the operating system before its reply.
};

constexpr std::array<std::string_view, 4> kLakeFormats{"paimon", "iceberg", "delta", "hudi"};

struct EtcdSettings {
  bool operator==(const EtcdSettings&) const = default;

  std::vector<Address> endpoints;  // cluster.etcd.endpoints
  bool tls = false;                // Whether they are given with https.
  std::string ca_file;             // cluster.etcd.ssl.ca-file
  std::string certificate_file;    // cluster.etcd.ssl.cert-file
  std::string key_file;            // cluster.etcd.ssl.key-file
};

// The server's settings, with their defaults. Each comment gives the name that users write.
struct Settings {
  bool operator==(const Settings&) const = default;

  [[nodiscard]] bool clustered() const { return !etcd.endpoints.empty(); }
  // On the HTTP port.
  [[nodiscard]] bool needs_login() const {
    return !users.empty() || std::ranges::any_of(listeners, &Listener::sasl);
  }
  [[nodiscard]] std::string_view http_scheme() const { return http_tls ? "https" : "http"; }

  std::string data_dir = "./freshet-data";  // data.dir
  int32_t server_id = 0;                    // tablet-server.id
  // server.memory. LoadSettings() defaults it to a quarter of the memory that the process may use.
  uint64_t memory_bytes = uint64_t{1} << 30;
  int32_t network_threads = 0;  // netty.server.num-network-threads; 0 is one a core

  std::vector<Listener> listeners = {{"FLUSS", {"127.0.0.1", 9123}}};  // bind.listeners
  Address http = {"127.0.0.1", 8030};                                  // http.listener
  bool http_tls = false;                                               // http.ssl.enabled
  std::string certificate_file;                                        // security.ssl.cert-file
  std::string key_file;                                                // security.ssl.key-file
  bool allow_unauthenticated = false;  // security.allow-unauthenticated
  // By name, from security.sasl.plain.credentials and security.sasl.plain.jaas.config.
  std::map<std::string, ScramVerifier> users;
  bool authorize = false;                            // authorizer.enabled
  std::set<std::string> super_users;                 // super.users
  uint64_t max_request_bytes = uint64_t{100} << 20;  // netty.server.max-request-size
  Millis max_idle_time = std::chrono::minutes(10);   // netty.connection.max-idle-time

  EtcdSettings etcd;
  std::string cluster_name = "default";               // cluster.name
  bool cluster_tls = true;                            // cluster.ssl.enabled
  Millis cluster_lease = std::chrono::seconds(3);     // cluster.lease
  std::string rack;                                   // tablet-server.rack
  uint64_t clone_rate = uint64_t{100} << 20;          // cluster.clone.bytes-per-sec
  Millis clone_patience = std::chrono::days(14);      // cluster.clone.stale-rowset.ttl
  Millis scrub_interval = std::chrono::days(7);       // cluster.scrub.interval
  int32_t default_replication_factor = 0;             // default.replication.factor, or 0
  int32_t min_in_sync = 1;                            // log.replica.min-in-sync-replicas-number
  Millis max_replica_lag = std::chrono::seconds(10);  // log.replica.max-lag-time

  int32_t default_bucket_count = 1;                           // default.bucket.number
  int32_t max_bucket_count = 4096;                            // max.bucket.num
  int32_t max_partition_count = 1000;                         // max.partition.num
  Millis auto_partition_interval = std::chrono::minutes(10);  // auto-partition.check.interval

  Durability durability = Durability::kSync;             // log.durability: sync or os
  uint64_t segment_bytes = uint64_t{256} << 20;          // log.segment.file-size
  uint64_t checkpoint_bytes = uint64_t{1} << 30;         // log.checkpoint.size
  Millis checkpoint_interval = std::chrono::minutes(1);  // log.flush.offset.checkpoint-interval
  Millis retention_check_interval = std::chrono::minutes(5);  // log.retention.check-interval
  Millis writer_expiration = std::chrono::days(7);            // server.writer-id.expiration-time
  double disk_write_limit_ratio = 1.0;                        // server.data-disk.write-limit-ratio
  size_t max_open_log_files = 4096;  // Follows from the limit that the system sets.

  std::optional<std::string> snapshot_dir;              // remote.data.dir
  bool take_snapshots = true;                           // Whether readers can reach that folder.
  Millis snapshot_interval = std::chrono::minutes(10);  // kv.snapshot.interval
  int32_t retained_snapshots = 2;                       // kv.snapshot.num-retained
  uint64_t compaction_rate = uint64_t{1} << 40;  // kv.rocksdb.shared-rate-limiter.bytes-per-sec

  bool build_rowsets = true;                               // rowset.enabled
  Millis rowset_interval = std::chrono::seconds(5);        // rowset.interval
  Millis base_compaction_interval = std::chrono::days(1);  // rowset.base-compaction.interval
  Millis query_timeout = std::chrono::minutes(10);         // sql.timeout
  Millis label_retention = std::chrono::days(3);           // load.label.retention
  std::vector<std::string> load_roots;                     // load.local.roots
  std::vector<std::string> load_endpoints;                 // load.remote.endpoints

  // datalake.<format>.*, by format and without that prefix. They may hold secrets.
  std::map<std::string, std::map<std::string, std::string>> lakes;
  std::string lake_format;                           // datalake.format
  bool lake_enabled = true;                          // datalake.enabled
  int32_t tiering_threads = 2;                       // lake.tiering.threads
  Millis tiering_lease = std::chrono::seconds(30);   // lake.tiering.lease
  Millis lake_retention = std::chrono::minutes(30);  // lake.snapshot.retention

  std::map<std::string, std::string> texts;  // Those that were given, as they were written.
};

}  // namespace freshet
