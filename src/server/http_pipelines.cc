#include "server/http_pipelines.h"

#include "base/json.h"
#include "base/mutex.h"
#include "server/http_routes.h"

namespace freshet {
namespace {

using Ordered = nlohmann::ordered_json;

// The file and its variables, escaped.
constexpr size_t kMaxBodyBytes = 8 * cdc::kMaxFileBytes;

std::string Line(const Ordered& json) { return Dump(json) + "\n"; }

Ordered Describe(const cdc::Report& report) {
  const cdc::Pipeline& pipeline = *report.pipeline;
  const job::JobStatus& status = report.status;
  const cdc::Figures& figures = report.figures;
  const cdc::Spec& spec = pipeline.spec();
  Ordered json{
      {"name", pipeline.definition().name},
      {"state", format_as(report.state)},
      {"server", status.server ? Ordered(*status.server) : Ordered()},
      {"source", spec.source.Text("type")},
      {"sink", spec.sink.Text("type")},
      {"strategy", spec.strategy},
      {"parallelism", spec.parallelism},
      {"position", figures.position.empty() ? Ordered() : Ordered(figures.position)},
      {"lag_ms", figures.lag ? Ordered(figures.lag->count()) : Ordered()},
      {"error", status.error ? Ordered(status.error->message) : Ordered()},
      {"next_attempt",
       status.next_attempt ? Ordered(fmt::format("{:%FT%TZ}", *status.next_attempt)) : Ordered()}};
  Ordered& snapshot = json["snapshot"] = Ordered::array();
  for (const auto& [table, copy] : figures.copies)
    snapshot.push_back({{"table", table},
                        {"rows", copy.rows},
                        {"estimated_rows", copy.estimated_rows},
                        {"done", copy.done}});
  Ordered& writers = json["writers"] = Ordered::array();
  for (const auto& tables : figures.writers)
    writers.push_back({{"writer", writers.size()}, {"tables", tables}});
  Ordered& notices = json["notices"] = Ordered::array();
  for (const auto& [text, count] : status.notices)
    notices.push_back({{"text", text}, {"count", count}});
  return json;
}

}  // namespace

std::string PipelineJson(const cdc::Report& report) { return Line(Describe(report)); }

Result<cdc::Definition> PipelineRoutes::ReadDefinition() try {
  const std::optional<std::string> body = TRY(ReadBody(exchange_, kMaxBodyBytes));
  if (!body) return Fail(Errc::kTooLarge, "the request is longer than {} bytes", kMaxBodyBytes);
  const Ordered json = Ordered::parse(*body, [](int depth, auto, auto&) { return depth < 4; });
  return cdc::Definition{.name = json.value("name", ""),
                         .owner = who_,
                         .file = json.at("file"),
                         .variables = json.value("variables", Properties())};
} catch (const Ordered::exception&) {
  return Fail(
      Errc::kMalformed,
      R"(the body must be JSON with the YAML in "file", and perhaps "name" and "variables")");
}

Status PipelineRoutes::Reply(const Result<cdc::Report>& report) {
  exchange_.Reply(200, kJsonType, PipelineJson(TRY(auto(report))));
  return {};
}

Status PipelineRoutes::List() {
  Ordered all = Ordered::array();
  for (const cdc::Report& report : TRY(pipelines_.List(who_))) all.push_back(Describe(report));
  exchange_.Reply(200, kJsonType, Line(all));
  return {};
}

Status PipelineRoutes::Submit() { return Reply(pipelines_.Submit(TRY(ReadDefinition()))); }

Status PipelineRoutes::Drop(const std::string& name, bool force) {
  TRY(pipelines_.Drop(who_, name, force));
  exchange_.Reply(200, kJsonType, "{}\n");
  return {};
}

Status PipelineRoutes::Run() {
  Mutex mutex;
  const auto send = [&](const Ordered& json) {
    const MutexLock lock(mutex);
    return exchange_.Stream("application/x-ndjson", Line(json));
  };
  const cdc::Pipelines::Handle pipeline =
      TRY(pipelines_.Submit(TRY(ReadDefinition()), [&](std::string_view lines) {
        return send({{"output", lines}});
      })).pipeline;
  bool active = true;
  for (int tick = 0; active && !exchange_.Abandoned(); ++tick) {
    std::this_thread::sleep_for(Millis(50));
    active = pipelines_.IsAttached(pipeline);
    if (tick % 5 == 0 || !active)
      active = send({{"pipeline", Describe(pipelines_.Inspect(pipeline))}}) && active;
  }
  pipelines_.Detach(pipeline);
  exchange_.EndStream({});
  return {};
}

}  // namespace freshet
