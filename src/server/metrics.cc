#include "server/metrics.h"

#include <prometheus/metric_family.h>
#include <prometheus/text_serializer.h>

#include <deque>

#include "server/apis.h"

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

std::string RenderMetrics(const Service& service) {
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

  auto& memory = family("memory_bytes", "Memory in use, by share of server.memory.");
  Add(memory, storage.rows.all.used(), {{"pool", "rows"}});
  Add(memory, storage.keys->cache_usage(), {{"pool", "blocks"}});
  Add(memory, service.requests.used(), {{"pool", "requests"}});
  Add(memory, service.replies.used(), {{"pool", "replies"}});
  return prometheus::TextSerializer().Serialize({families.begin(), families.end()});
}

}  // namespace freshet
