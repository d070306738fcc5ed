#include "cluster/cluster.h"
#include "cluster/health.h"
#include "server/calls.h"

namespace freshet::calls {
namespace {

using cluster::Administration;
using cluster::Rebalance;

Result<Administration*> Administer(const Call& call, Operation operation) {
  TRY(call.Check(operation, Resource::Cluster()));
  return &TRY(call.service->FindCluster())->administration();
}

Result<cluster::Tag> TagOf(const pb::ServerTagRequest& request) {
  if (request.tag() == 0 || request.tag() == 1) return static_cast<cluster::Tag>(request.tag());
  return Fail(Errc::kMalformed, "there is no server tag {}", request.tag());
}

}  // namespace

Status Health(const Call& call, const pb::Empty& /*request*/, pb::HealthResponse& response) {
  TRY(call.Check(Operation::kDescribe, Resource::Cluster()));
  const cluster::Health health = call.service->cluster ? call.service->cluster->health()
                                                       : cluster::HealthOfSingle(call.node());
  response.set_replicas(health.replicas);
  response.set_in_sync_replicas(health.in_sync_replicas);
  response.set_leaders(health.buckets);
  response.set_active_leaders(health.led_buckets);
  response.set_status(std::to_underlying(health.colour));
  return {};
}

Status AddServerTag(const Call& call, const pb::ServerTagRequest& request,
                    pb::Empty& /*response*/) {
  Administration& administration = *TRY(Administer(call, Operation::kAlter));
  return administration.AddTag({std::from_range, request.servers()}, TRY(TagOf(request)));
}

Status RemoveServerTag(const Call& call, const pb::ServerTagRequest& request,
                       pb::Empty& /*response*/) {
  Administration& administration = *TRY(Administer(call, Operation::kAlter));
  return administration.RemoveTag({std::from_range, request.servers()}, TRY(TagOf(request)));
}

Status StartRebalance(const Call& call, const pb::RebalanceRequest& request,
                      pb::RebalanceId& response) {
  Administration& administration = *TRY(Administer(call, Operation::kWrite));
  std::set<cluster::Goal> goals;
  for (const int32_t goal : request.goals()) {
    if (goal < 0 || std::cmp_greater(goal, std::to_underlying(cluster::Goal::kRacks)))
      return Fail(Errc::kRebalanceRefused, "there is no goal {}", goal);
    goals.insert(static_cast<cluster::Goal>(goal));
  }
  response.set_id(TRY(administration.StartRebalance(goals)));
  return {};
}

Status RebalanceProgress(const Call& call, const pb::RebalanceId& request,
                         pb::RebalanceProgress& response) {
  const auto rebalance =
      TRY(TRY(Administer(call, Operation::kDescribe))->FindRebalance(request.id()));
  if (!rebalance) return {};
  response.set_id(rebalance->id);
  response.set_status(std::to_underlying(rebalance->state));
  const auto layout = call.service->cluster->layout();
  std::map<TableId, pb::RebalanceProgress::Table*> tables;
  for (const cluster::Move& move : rebalance->moves) {
    auto*& table = tables[move.bucket.table];
    if (!table) table = response.add_tables();
    table->set_table_id(std::to_underlying(move.bucket.table));
    auto& bucket = *table->add_buckets();
    bucket.set_status(
        std::to_underlying(layout->IsDone(move) ? Rebalance::State::kCompleted : rebalance->state));
    auto& plan = *bucket.mutable_plan();
    if (move.bucket.partition) plan.set_partition_id(std::to_underlying(*move.bucket.partition));
    plan.set_bucket_id(move.bucket.index);
    plan.set_old_leader(move.from.front());
    plan.set_new_leader(move.to.front());
    plan.mutable_old_replicas()->Assign(move.from.begin(), move.from.end());
    plan.mutable_new_replicas()->Assign(move.to.begin(), move.to.end());
  }
  return {};
}

Status CancelRebalance(const Call& call, const pb::RebalanceId& request, pb::Empty& /*response*/) {
  return TRY(Administer(call, Operation::kWrite))->CancelRebalance(request.id());
}

}  // namespace freshet::calls
