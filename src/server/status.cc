#include "server/status.h"

#include "base/json.h"
#include "cdc/pipelines.h"
#include "cluster/cluster.h"
#include "cluster/health.h"
#include "lake/lake.h"
#include "stream/streams.h"

namespace freshet {
namespace {

using nlohmann::ordered_json;

constexpr uint64_t kLowDiskPercent = 10;

class Diagnosis {
 public:
  Diagnosis(const HttpServices& services, const Identity& who)
      : services_(services), who_(who), node_(services.service.node) {}

  ordered_json Run() {
    const Settings& settings = node_.storage().settings;
    const DiskSpace disk = node_.storage().disk.Space(settings.data_dir).value_or({});
    LookAtNode(disk);
    ordered_json status{
        {"version", FRESHET_VERSION},
        {"server", settings.server_id},
        {"cluster", settings.clustered() ? ordered_json(settings.cluster_name) : nullptr},
        {"tables", node_.catalog().AllTables().size()},
        {"disk_free_bytes", disk.free_bytes},
        {"disk_bytes", disk.total_bytes},
        {"memory_limit_bytes", settings.memory_bytes}};
    // Without a lease, what it knows of the others may be of any age.
    const bool informed =
        services_.service.cluster == nullptr || LookAtCluster(*services_.service.cluster);
    status["tiered_tables"] = informed ? LookAtTiering() : 0;
    status["stream_queries"] = informed ? LookAtQueries() : 0;
    status["pipelines"] = informed ? LookAtPipelines() : 0;
    status["healthy"] = problems_.empty();
    status["problems"] = problems_;
    return status;
  }

 private:
  void Note(const std::string& what, const std::string& why) {
    problems_.push_back({{"what", what}, {"why", why}});
  }

  void LookAtNode(const DiskSpace& disk) {
    const Status open = node_.Admit(0);
    if (!open) Note("writes are refused", open.error().message);
    for (const Error& damage : node_.Damage()) Note("data is damaged", damage.message);
    for (const auto& [id, damage] : node_.rowsets().disk().Damaged())
      Note("a rowset is damaged", damage.message);
    if (open && disk.free_bytes * 100 < disk.total_bytes * kLowDiskPercent)
      Note("the disk is filling up",
           fmt::format("{} MB are free, under {}%", disk.free_bytes >> 20, kLowDiskPercent));
    for (const auto& [work, last_error] : node_.background_errors().All())
      Note(work + " is failing", last_error.message);
  }

  bool LookAtCluster(const cluster::Cluster& own) {
    if (const Status member = own.CheckMember(); !member) {
      Note("this node serves nothing", member.error().message);
      return false;
    }
    const auto layout = own.layout();
    for (const auto& [id, server] : layout->servers) {
      if (!layout->FindMember(id) && server.tag == cluster::Tag::kNone)
        Note(fmt::format("server {} is down", id), "it has no lease in etcd");
    }
    const cluster::Health health = own.health();
    if (health.etcd_full) Note("etcd takes no changes", cluster::kEtcdIsFull);
    if (health.unwritable_buckets > 0)
      Note(fmt::format("{} buckets take no writes", health.unwritable_buckets),
           "too few of their replicas are in sync; `freshet cluster status` lists them");
    if (health.led_buckets < health.buckets)
      Note(fmt::format("{} buckets have no leader", health.buckets - health.led_buckets),
           "none of their in-sync replicas is up; `freshet cluster status` lists them");
    if (health.in_sync_replicas < health.replicas)
      Note(fmt::format("{} replicas are out of sync", health.replicas - health.in_sync_replicas),
           "they are down, missing or catching up; `freshet cluster status` lists them");
    return true;
  }

  size_t LookAtTiering() {
    Lake& lake = services_.service.lake;
    const std::vector<Scheduler::TableStatus> all = lake.tiering().Statuses();
    for (const Scheduler::TableStatus& status : all) {
      if (const std::optional<BackgroundError> last_error = lake.LastErrorOf(status))
        Note(fmt::format("tiering {} is failing, {} rows behind", status.table->path, status.lag),
             last_error->message);
    }
    return all.size();
  }

  size_t LookAtQueries() {
    using State = stream::RunningQuery::State;
    size_t count = 0;
    for (const auto& report : services_.streams.Reports(services_.streams.Queries())) {
      if (report.state == State::kTerminated) continue;
      ++count;
      if (report.state != State::kRunning)
        Note(fmt::format("query {} into {} is {}", report.definition.id,
                         report.definition.sink.path, report.state),
             report.error.value_or({}).message);
    }
    return count;
  }

  size_t LookAtPipelines() {
    const auto all = services_.pipelines.List({.trusted = true}).value_or({});
    const bool manager =
        node_.access().Check(who_, Operation::kAlter, Resource::Cluster()).has_value();
    for (const cdc::Report& report : all) {
      if (report.failing())
        Note(fmt::format("pipeline {} is {}", report.pipeline->definition().name, report.state),
             manager ? report.error() : "it takes ALTER on the cluster to see why");
    }
    return all.size();
  }

  const HttpServices& services_;
  const Identity& who_;
  Node& node_;
  ordered_json problems_ = ordered_json::array();
};

}  // namespace

Result<std::string> RenderStatus(const HttpServices& services, const Identity& who) {
  TRY(services.service.node.access().Check(who, Operation::kDescribe, Resource::Cluster()));
  return Dump(Diagnosis(services, who).Run());
}

}  // namespace freshet
