#include "server/http_cluster.h"

#include <ranges>

#include "base/json.h"
#include "base/units.h"
#include "cluster/cluster.h"
#include "cluster/health.h"

namespace freshet {
namespace {

using nlohmann::ordered_json;

std::set<cluster::Goal> AllGoals() {
  return {cluster::Goal::kReplicas, cluster::Goal::kLeaders, cluster::Goal::kRacks};
}

Result<ServerId> ParseServerId(const std::string& text) {
  return static_cast<ServerId>(TRY(ParseInteger(text, 0, INT32_MAX)));
}

ordered_json ServersJson(const cluster::Layout& layout) {
  std::map<ServerId, int64_t> replicas;
  std::map<ServerId, int64_t> in_sync;
  std::map<ServerId, int64_t> leaders;
  for (const auto& placement : layout.placements | std::views::values) {
    for (const ServerId id : placement->replicas) ++replicas[id];
    for (const ServerId id : placement->in_sync) ++in_sync[id];
    ++leaders[layout.LeaderOf(*placement)];
  }
  ordered_json servers = ordered_json::array();
  for (const auto& [id, server] : layout.servers) {
    const cluster::Member* member = layout.FindMember(id);
    const char* running = member && member->leaving ? "LEAVING" : "UP";
    servers.push_back(
        {{"id", id},
         {"state", member ? running : "DOWN"},
         {"address", member ? ordered_json(format_as(member->peer)) : nullptr},
         {"rack", server.rack},
         {"tag", server.tag == cluster::Tag::kNone ? nullptr : ordered_json(format_as(server.tag))},
         {"replicas", replicas[id]},
         {"in_sync", in_sync[id]},
         {"leaders", leaders[id]}});
  }
  return servers;
}

Result<ordered_json> BucketJson(const Catalog& catalog, const BucketId& id) {
  const auto table = TRY(TableOf(catalog, id));
  const auto partition = catalog.GetPartition(id.partition.value_or(PartitionId{}));
  return ordered_json{{"table", format_as(table->path)},
                      {"partition", partition ? ordered_json(partition->name) : nullptr},
                      {"bucket", id.index}};
}

ordered_json RebalanceJson(const cluster::Layout& layout) {
  using enum cluster::Rebalance::State;
  if (!layout.rebalance) return nullptr;
  const auto& [id, state, moves, revision] = *layout.rebalance;
  const char* ended = state == kCompleted ? "COMPLETED" : "CANCELLED";
  return {{"id", id},
          {"state", state == kRunning ? "RUNNING" : ended},
          {"moves", moves.size()},
          {"done", std::ranges::count_if(moves, [&](const auto& move) {
             return state == kCompleted || layout.IsDone(move);
           })}};
}

}  // namespace

Result<cluster::Cluster*> ClusterRoutes::Find(Operation operation) {
  TRY(service_.node.access().Check(who_, operation, Resource::Cluster()));
  return service_.FindCluster();
}

Status ClusterRoutes::Show() {
  cluster::Cluster& own = *TRY(Find(Operation::kDescribe));
  // Without a lease its copy may be of any age.
  TRY(own.CheckMember());
  const auto layout = own.layout();
  ordered_json buckets = ordered_json::array();
  const Catalog& catalog = service_.node.catalog();
  const cluster::Health health = own.health();
  for (const auto& [id, target] : cluster::FindReplicaTargets(*layout, catalog)) {
    const cluster::Placement* placement = layout->FindPlacement(id);
    Result<ordered_json> bucket = BucketJson(catalog, target.bucket);
    if (!bucket || !placement) continue;
    const ServerId leader = layout->LeaderOf(*placement);
    bucket->update({{"leader", leader == kNobody ? nullptr : ordered_json(leader)},
                    {"epoch", placement->epoch},
                    {"replicas", placement->replicas},
                    {"in_sync", placement->in_sync},
                    {"replicas_due", target.least},
                    {"majority", placement->majority()}});
    buckets.push_back(*std::move(bucket));
  }
  ordered_json clones = ordered_json::array();
  for (const cluster::Clone& clone : own.ListClones()) {
    Result<ordered_json> bucket = BucketJson(catalog, clone.bucket);
    if (!bucket) continue;
    bucket->update(
        {{"server", clone.server},
         {"kind", std::array{"log", "incremental", "full"}.at(std::to_underlying(clone.kind))},
         {"state", clone.done ? "DONE" : "RUNNING"},
         {"bytes", clone.bytes},
         {"error", clone.error.empty() ? nullptr : ordered_json(clone.error)}});
    clones.push_back(*std::move(bucket));
  }
  const ordered_json state{
      {"name", service_.settings().cluster_name},
      {"health", std::array{"GREEN", "YELLOW", "RED"}[std::to_underlying(health.colour)]},
      {"etcd_error", health.etcd_full ? ordered_json(cluster::kEtcdIsFull) : nullptr},
      {"coordinator", layout->coordinator()},
      {"servers", ServersJson(*layout)},
      {"rebalance", RebalanceJson(*layout)},
      {"buckets", std::move(buckets)},
      {"clones", std::move(clones)}};
  exchange_.Reply(200, kJsonType, Dump(state));
  return {};
}

Status ClusterRoutes::Rebalance() {
  TRY(TRY(Find(Operation::kWrite))->administration().StartRebalance(AllGoals()));
  return Show();
}

Status ClusterRoutes::Drain(const std::string& server) {
  cluster::Administration& administration = TRY(Find(Operation::kAlter))->administration();
  TRY(administration.Drain(TRY(ParseServerId(server)), AllGoals()));
  return Show();
}

Status ClusterRoutes::Restore(const std::string& server) {
  cluster::Administration& administration = TRY(Find(Operation::kAlter))->administration();
  TRY(administration.RemoveTag({TRY(ParseServerId(server))}, std::nullopt));
  return Show();
}

Status ClusterRoutes::Forget(const std::string& server) {
  cluster::Administration& administration = TRY(Find(Operation::kAlter))->administration();
  TRY(administration.ForgetServer(TRY(ParseServerId(server))));
  return Show();
}

Status ClusterRoutes::AcceptLoss() {
  TRY(TRY(Find(Operation::kAlter))->administration().ElectUnclean());
  return Show();
}

}  // namespace freshet
