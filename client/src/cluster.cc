#include "cluster.h"

#include <boost/algorithm/string/trim.hpp>
#include <ranges>

#include "base/units.h"

namespace freshet::client {
namespace {

constexpr size_t kMaxIdleLinks = 64;

Outcome<std::vector<Endpoint>> ParseServers(std::string_view list) {
  std::vector<Endpoint> servers;
  for (const std::string& text : SplitList(list)) {
    const size_t colon = text.rfind(':');
    const Result<int64_t> port = ParseInteger(text.substr(colon + 1), 1, 65'535);
    if (colon == std::string::npos || !port) {
      return Refused("bootstrap_servers has '{}', which is not host:port", text);
    }
    servers.emplace_back(boost::trim_copy_if(text.substr(0, colon), boost::is_any_of("[]")), *port);
  }
  if (servers.empty()) return Refused("bootstrap_servers names no server");
  return servers;
}

Done Check(const fluss::Configuration& config) {
  const auto choose = [](const char* name, std::string_view text,
                         std::initializer_list<std::string_view> words) -> Outcome<size_t> {
    const Result<size_t> choice = ParseChoice(text, words);
    if (!choice) return Refused("{}: {}", name, choice.error().message);
    return *choice;
  };
  TRY(choose("writer_acks", config.writer_acks, {"all", "-1", "0", "1"}));
  TRY(choose("writer_bucket_no_key_assigner", config.writer_bucket_no_key_assigner,
             {"sticky", "round_robin"}));
  if (TRY(choose("security_protocol", config.security_protocol, {"PLAINTEXT", "sasl"})) == 1) {
    TRY(choose("security_sasl_mechanism", config.security_sasl_mechanism, {"PLAIN"}));
    if (config.security_sasl_username.empty()) return Refused("SASL needs security_sasl_username");
  }
  if (!config.security_ssl_enabled && !config.security_ssl_ca_file.empty())
    return Refused("security_ssl_ca_file needs security_ssl_enabled");
  // Servers remember the last five batches of a writer.
  if (config.writer_max_inflight_requests_per_bucket > 5 && config.writer_enable_idempotence) {
    return Refused("idempotence needs writer_max_inflight_requests_per_bucket to be 5 or less");
  }
  for (const auto& [name, positive] : std::initializer_list<std::pair<const char*, bool>>{
           {"writer_request_max_size", config.writer_request_max_size > 0},
           {"writer_batch_size", config.writer_batch_size > 0},
           {"writer_buffer_memory_size", config.writer_buffer_memory_size > 0},
           {"writer_max_inflight_requests_per_bucket",
            config.writer_max_inflight_requests_per_bucket > 0},
           {"scanner_log_max_poll_records", config.scanner_log_max_poll_records > 0},
           {"scanner_log_fetch_max_bytes", config.scanner_log_fetch_max_bytes > 0},
           {"scanner_log_fetch_max_bytes_for_bucket",
            config.scanner_log_fetch_max_bytes_for_bucket > 0},
           {"request_timeout_ms", config.request_timeout_ms > 0},
           {"operation_timeout_ms", config.operation_timeout_ms > 0}}) {
    if (!positive) return Refused("{} must be more than 0", name);
  }
  return {};
}

std::string NameOf(const Owner& owner) {
  const std::string table = owner.table.ToString();
  if (owner.partition_name)
    return fmt::format("partition '{}' of {}", *owner.partition_name, table);
  if (owner.partition) return fmt::format("partition {} of {}", *owner.partition, table);
  return "table " + table;
}

}  // namespace

Done Placement::CheckBucket(int32_t index) const {
  if (index >= 0 && index < std::ssize(leaders)) return {};
  return Refused("{} has {} buckets, so it has no bucket {}", Name(), leaders.size(), index);
}

Outcome<Endpoint> Placement::Leader(int32_t index) const {
  TRY(CheckBucket(index));
  if (leaders[index]) return *leaders[index];
  return Failed(ErrorCode::LEADER_NOT_AVAILABLE_EXCEPTION, "bucket {} of {} has no leader", index,
                Name());
}

std::string Placement::Name() const { return NameOf(owner); }

Outcome<std::shared_ptr<Cluster>> Cluster::Connect(const fluss::Configuration& config) {
  TRY(Check(config));
  std::shared_ptr<Cluster> cluster(new Cluster(config));
  cluster->bootstrap_ = TRY(ParseServers(config.bootstrap_servers));
  TRY(cluster->Describe(nullptr, After(config.operation_timeout_ms)));
  return cluster;
}

Outcome<Cluster::Lease> Cluster::Take(const Endpoint& server, Deadline deadline) {
  for (std::unique_lock lock(mutex_); auto idle = idle_.extract(server);) {
    // The server may have closed it since.
    idle.mapped()->Pump();
    if (!idle.mapped()->broken()) return Lease{server, std::move(idle.mapped())};
  }
  return Lease{server, TRY(Link::Open(server, config_, deadline))};
}

Outcome<Cluster::Lease> Cluster::TakeCoordinator(Deadline deadline) {
  const auto soon = [&] { return std::min(deadline, After(config_.request_timeout_ms)); };
  std::unique_lock lock(mutex_);
  const std::optional<Endpoint> known = coordinator_;
  std::vector<Endpoint> others = bootstrap_;
  for (const Metadata::Server& server : tablet_servers_) others.push_back(server.endpoint);
  lock.unlock();

  Outcome<Lease> lease = known ? Take(*known, soon()) : Failed(ErrorCode::NETWORK_EXCEPTION, "");
  const auto ask = [&](const Endpoint& server) -> Outcome<Lease> {
    const Metadata metadata = TRY(ReadMetadata(TRY(Call(server, GetMetadata(nullptr), soon()))));
    if (metadata.coordinator) return Take(metadata.coordinator->endpoint, soon());
    return Failed(ErrorCode::LEADER_NOT_AVAILABLE_EXCEPTION, "{} knows of no coordinator", server);
  };
  for (const Endpoint& server : others) {
    if (!lease && lease.error().retriable()) lease = ask(server);
  }
  lock.lock();
  if (lease) coordinator_ = lease->server;
  return lease;
}

Outcome<std::string> Cluster::Call(Lease lease, Request request, Deadline deadline) {
  constexpr int32_t kStandbyCoordinator = 65;
  Outcome<std::string> reply = lease.link->Call(std::move(request), deadline);
  const std::scoped_lock lock(mutex_);
  if (!reply && reply.error().code == kStandbyCoordinator) {
    reply.error().code = ErrorCode::NOT_LEADER_OR_FOLLOWER;
  }
  if (!reply && reply.error().retriable() && coordinator_ == lease.server) coordinator_.reset();
  if (!lease.link->broken() && idle_.size() < kMaxIdleLinks) {
    idle_.emplace(std::move(lease.server), std::move(lease.link));
  }
  return reply;
}

Outcome<std::string> Cluster::Call(const Endpoint& server, Request request, Deadline deadline) {
  return Call(TRY(Take(server, deadline)), std::move(request), deadline);
}

Outcome<Metadata> Cluster::Describe(const Owner* owner, Deadline deadline) {
  Lease lease = TRY(TakeCoordinator(deadline));
  Metadata metadata = TRY(ReadMetadata(TRY(Call(std::move(lease), GetMetadata(owner), deadline))));
  const std::scoped_lock lock(mutex_);
  tablet_servers_ = metadata.tablet_servers;
  return metadata;
}

Outcome<Placement> Cluster::Place(const Owner& owner, TableId table, Deadline deadline) {
  Outcome<Metadata> metadata = Describe(&owner, deadline);
  const auto missing = [&] {
    return Failed(ErrorCode::PARTITION_NOT_EXISTS, "{} does not exist", NameOf(owner));
  };
  if (!metadata && metadata.error().code == ErrorCode::PARTITION_NOT_EXISTS) return missing();
  const std::vector<Metadata::Buckets> found = TRY(std::move(metadata)).owners;
  if (found.empty()) {
    return Failed(ErrorCode::AUTHORIZATION_EXCEPTION, "this user may not see {}", NameOf(owner));
  }
  if (found.front().table != table) {
    return Failed(ErrorCode::TABLE_NOT_EXIST, "table {} has been dropped and made again",
                  owner.table.ToString());
  }
  const Metadata::Buckets& buckets = found.back();
  Placement placement{owner, table, buckets.leaders};
  if (owner.partition || owner.partition_name) {
    if (!buckets.partition || buckets.table != table) return missing();
    placement.owner = {owner.table, buckets.partition_name, buckets.partition};
  }
  if (!placement.leaders.empty()) return placement;
  return Failed(ErrorCode::LEADER_NOT_AVAILABLE_EXCEPTION, "{} has no buckets yet", NameOf(owner));
}

Outcome<Placement> Cluster::Place(const Owner& owner, TableId table) {
  return Retry([&](Deadline deadline) { return Place(owner, table, deadline); });
}

Outcome<std::string> Cluster::Ask(const Request& request) {
  return Retry([&](Deadline deadline) -> Outcome<std::string> {
    return Call(TRY(TakeCoordinator(deadline)), request, deadline);
  });
}

Done Cluster::Change(const Request& request) {
  Lease lease = TRY(Retry([&](Deadline deadline) { return TakeCoordinator(deadline); }));
  TRY(Call(std::move(lease), request, After(config_.operation_timeout_ms)));
  return {};
}

}  // namespace freshet::client
