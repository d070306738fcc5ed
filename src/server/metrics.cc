#include "server/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <deque>

#include "base/machine.h"
#include "cdc/pipelines.h"
#include "cluster/cluster.h"
#include "cluster/health.h"
#include "lake/lake.h"
#include "server/apis.h"
#include "stream/streams.h"

namespace freshet {
namespace {

using prometheus::MetricFamily;
using prometheus::MetricType;

void Add(MetricFamily& family, auto value,
         std::vector<prometheus::ClientMetric::Label> labels = {}) {
  prometheus::ClientMetric& metric = family.metric.emplace_back();
  metric.label = std::move(labels);
  metric.counter.value = metric.gauge.value = static_cast<double>(value);
}

}  // namespace

std::string RenderMetrics(const HttpServices& services) {
  const Service& service = services.service;
  const Storage& storage = service.node.storage();
  std::deque<MetricFamily> families;
  const auto family = [&](const std::string& name, const char* help) -> MetricFamily& {
    return families.emplace_back(
        "freshet_" + name, help,
        name.ends_with("_total") ? MetricType::Counter : MetricType::Gauge);
  };

  auto& requests = family("requests_total", "Requests received.");
  auto& errors =
      family("request_errors_total", "Errors sent, for whole requests or single buckets.");
  for (const Api& api : Apis()) {
    const Service::Counts& counts = service.counts.at(api.key);
    Add(requests, counts.requests.load(), {{"api", std::string(api.name)}});
    Add(errors, counts.errors.load(), {{"api", std::string(api.name)}});
  }
  Add(family("connections", "Open client connections."), service.connections.load());
  Add(family("log_rows_total", "Rows appended to logs and changelogs."),
      storage.counters.rows.load());
  Add(family("log_syncs_total", "Syncs that writes have waited for."),
      storage.counters.syncs.load());
  Add(family("checkpoints_total", "Checkpoints stored."), storage.counters.checkpoints.load());
  Add(family("uncheckpointed_bytes", "What a restart would replay."),
      storage.counters.uncheckpointed_bytes.load());
  Add(family("rowset_lag_rows", "Offsets of all logs that no rowset covers yet."),
      service.node.rowset_builder().lag());
  Add(family("rowset_cpu_seconds_total", "CPU time spent on building and compacting rowsets."),
      static_cast<double>(storage.counters.rowset_cpu_nanos) / 1e9);
  Add(family("open_log_files", "Log files that are open."), storage.files.open_count());
  Add(family("taking_writes", "0 while the disk is full, or after a sync has failed."),
      service.node.Admit(0) ? 1 : 0);
  Add(family("damaged_buckets", "Buckets that the start has taken offline."),
      service.node.Damage().size());
  Add(family("damaged_rowsets", "Rowsets with damage that has been found and not yet repaired."),
      service.node.rowsets().disk().Damaged().size());
  Add(family("background_failures", "Kinds of background work whose last attempt failed."),
      service.node.background_errors().All().size());
  const DiskSpace disk = storage.disk.Space(storage.settings.data_dir).value_or({});
  Add(family("disk_free_bytes", "Room on the data folder's filesystem."), disk.free_bytes);
  Add(family("disk_bytes", "The size of that filesystem."), disk.total_bytes);

  const Loads::Counts& loaded = services.loads.counts;
  auto& loads = family("loads_total", "Loads that have ended.");
  Add(loads, loaded.succeeded.load(), {{"outcome", "succeeded"}});
  Add(loads, loaded.failed.load(), {{"outcome", "failed"}});
  Add(family("load_rows_total", "Rows of the loads that have succeeded."), loaded.rows.load());
  Add(family("sql_statements_total", "Statements that have started."),
      services.sql.running().started());

  const auto layout = service.cluster ? service.cluster->layout() : nullptr;
  const cluster::Health health =
      layout ? service.cluster->health() : cluster::HealthOfSingle(service.node);
  Add(family("cluster_members", "Servers that hold a lease."), layout ? layout->members.size() : 1);
  Add(family("cluster_leaderless_buckets", "Buckets that nobody leads."),
      health.buckets - health.led_buckets);
  Add(family("cluster_unwritable_buckets", "Buckets with too few in-sync replicas for a write."),
      health.unwritable_buckets);
  Add(family("cluster_lagging_replicas", "Replicas that are missing or not in sync."),
      health.replicas - health.in_sync_replicas);
  Add(family("cluster_etcd_full", "1 while etcd's NOSPACE alarm is raised."),
      health.etcd_full ? 1 : 0);
  Add(family("cluster_has_lease", "0 while this node has no lease, and so serves nothing."),
      layout && !service.cluster->CheckMember() ? 0 : 1);

  auto& lag = family("tiering_lag_rows", "Offsets of a table that the lake lacks.");
  auto& snapshot = family("tiering_snapshot", "The lake table's newest snapshot, or -1.");
  auto& tiered =
      family("tiering_last_commit_seconds", "When the lake last got rows, since the epoch.");
  auto& rounds = family("tiering_rounds_total", "Rounds that have ended well.");
  auto& failures = family("tiering_errors_total", "Rounds and upkeep that have failed.");
  auto& failing = family("tiering_failing", "1 if the last attempt failed. SHOW TIERING says why.");
  for (const Scheduler::TableStatus& status : service.lake.scheduler().Statuses()) {
    const std::vector<prometheus::ClientMetric::Label> table{
        {"table", format_as(status.table->path)}};
    Add(lag, status.lag, table);
    Add(snapshot, status.record.snapshot, table);
    Add(tiered, std::chrono::duration<double>(status.record.time.time_since_epoch()).count(),
        table);
    Add(rounds, status.rounds, table);
    Add(failures, status.failures, table);
    Add(failing, status.last_error ? 1 : 0, table);
  }

  auto& behind = family("stream_lag_records", "Offsets that a stream query has yet to commit.");
  auto& records =
      family("stream_records_total", "Records that a stream query has read, written and skipped.");
  auto& stuck =
      family("stream_failing", "1 if a stream query is retrying or has stopped with an error.");
  for (const stream::RunningQuery::Report& report : services.streams.OwnReports()) {
    const prometheus::ClientMetric::Label query{"query", report.definition.id};
    const prometheus::ClientMetric::Label sink{"sink", format_as(report.definition.sink.path)};
    if (report.lag) Add(behind, *report.lag, {query, sink});
    for (const auto& [what, count] : {std::pair("read", report.counts.read),
                                      {"written", report.counts.written},
                                      {"skipped", report.counts.skipped}})
      Add(records, count, {query, sink, {"what", what}});
    Add(stuck, report.state == stream::RunningQuery::State::kRunning ? 0 : 1, {query, sink});
  }

  auto& changes = family("pipeline_changes_total", "Changes that a pipeline has committed.");
  auto& delay =
      family("pipeline_lag_seconds", "How long after the source a pipeline last committed.");
  auto& halted = family("pipeline_failing", "1 if a pipeline is retrying or has failed.");
  for (const cdc::Report& report : services.pipelines.Own()) {
    const prometheus::ClientMetric::Label pipeline{"pipeline", report.pipeline->definition().name};
    Add(changes, report.figures.changes(), {pipeline});
    if (const std::optional<Millis> lag = report.figures.lag)
      Add(delay, std::chrono::duration<double>(*lag).count(), {pipeline});
    Add(halted, report.failing() ? 1 : 0, {pipeline});
  }

  auto& memory = family("memory_bytes", "Memory in use, by share of server.memory.");
  Add(memory, storage.rows.all.used(), {{"pool", "rows"}});
  Add(memory, storage.keys->cache_usage(), {{"pool", "blocks"}});
  Add(memory, service.requests.used(), {{"pool", "requests"}});
  Add(memory, service.replies.used(), {{"pool", "replies"}});
  Add(family("memory_resident_bytes", "All that the process holds."), ResidentMemory());
  Add(family("memory_limit_bytes", "server.memory."), storage.settings.memory_bytes);
  return prometheus::TextSerializer().Serialize({families.begin(), families.end()});
}

}  // namespace freshet
