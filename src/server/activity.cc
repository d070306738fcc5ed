#include "server/activity.h"

#include "base/background.h"
#include "base/json.h"
#include "cdc/pipelines.h"
#include "lake/lake.h"
#include "stream/streams.h"

namespace freshet {
namespace {

constexpr std::chrono::seconds kSampleStep(2);
constexpr size_t kKeptPoints = 900;
// Of each kind of job.
constexpr size_t kMaxSeries = 100;

double Seconds(std::chrono::duration<double> time) { return time.count(); }

}  // namespace

Activity::Activity(const HttpServices& services)
    : services_(services), thread_([this](const std::stop_token& stop) {
        for (auto last = std::chrono::steady_clock::now(); !stop.stop_requested();
             Sleep(kSampleStep, stop)) {
          const auto now = std::chrono::steady_clock::now();
          Sample(now - std::exchange(last, now));
        }
      }) {}

std::vector<Activity::Reading> Activity::Read() const {
  Node& node = services_.service.node;
  const Resource all = Resource::Cluster();
  const RunningStatements& statements = services_.sql.running();
  std::vector<Reading> readings{
      {"writes", "", all, static_cast<int64_t>(node.storage().counters.rows),
       node.rowset_builder().lag()},
      {"loads", "", all, services_.loads.counts.rows,
       Seconds(services_.loads.labels().LongestRunning())},
      {"sql", "", all, statements.started(), Seconds(statements.LongestRunning())}};
  for (const Scheduler::TableStatus& status :
       services_.service.lake.scheduler().Statuses() | std::views::take(kMaxSeries))
    readings.emplace_back("tiering", format_as(status.table->path),
                          Resource::Table(status.table->path), status.record.progress.offsets(),
                          status.lag);
  for (const auto& report : services_.streams.OwnReports() | std::views::take(kMaxSeries)) {
    const TablePath& sink = report.definition.sink.path;
    readings.emplace_back("stream", fmt::format("{} ({:.8})", sink, report.definition.id),
                          Resource::Table(sink), report.counts.read, report.lag);
  }
  for (const auto& report : services_.pipelines.Own() | std::views::take(kMaxSeries)) {
    const cdc::Figures& figures = report.figures;
    int64_t rows = figures.changes();
    for (const cdc::Figures::Copy& copy : figures.copies | std::views::values) rows += copy.rows;
    readings.emplace_back("pipeline", report.pipeline->definition().name, all, rows,
                          figures.lag.transform(Seconds));
  }
  return readings;
}

void Activity::Sample(std::chrono::duration<float> elapsed) {
  std::vector<Reading> readings = Read();
  const MutexLock lock(mutex_);
  auto earlier = std::exchange(series_, {});
  for (Reading& reading : readings) {
    const std::pair key(reading.kind, reading.name);
    Series& series = series_[key];
    if (auto known = earlier.extract(key)) {
      series = std::move(known.mapped());
      const auto done = static_cast<float>(std::max<int64_t>(reading.count - series.last.count, 0));
      series.points.emplace_back(done / elapsed.count(), reading.lag.value_or(NAN));
      if (series.points.size() > kKeptPoints) series.points.pop_front();
    }
    series.last = std::move(reading);
  }
}

std::string Activity::Render(const Identity& who) {
  using nlohmann::json;
  const auto rounded = [](double value) { return std::round(value * 100) / 100; };
  json all = json::array();
  const MutexLock lock(mutex_);
  for (const auto& [last, points] : series_ | std::views::values) {
    if (!services_.service.node.access().Check(who, Operation::kDescribe, last.resource)) continue;
    json rates = json::array();
    json lags = json::array();
    for (const Point& point : points) {
      rates.push_back(rounded(point.rate));
      lags.push_back(rounded(point.lag));
    }
    all.push_back({{"kind", last.kind}, {"name", last.name}, {"rate", rates}, {"lag", lags}});
  }
  return Dump(json{{"step_seconds", kSampleStep.count()}, {"series", all}});
}

}  // namespace freshet
