#include "cli/pipeline_command.h"

#include <rocksdb/env.h>
#include <spdlog/spdlog.h>

#include <filesystem>

#include "base/json.h"
#include "cdc/run/attempt.h"
#include "cli/pipeline_file.h"
#include "cli/terminal.h"
#include "lake/lake.h"
#include "node/node.h"
#include "server/http_pipelines.h"
#include "server/url_text.h"

namespace freshet {
namespace {

using Ordered = nlohmann::ordered_json;

// For what needs no server: one in this process, without ports, whose data goes with it.
Status WithOwnServer(const std::function<Status(Sql&)>& work) {
  std::string folder = std::filesystem::temp_directory_path() / "freshet-XXXXXX";
  if (mkdtemp(folder.data()) == nullptr)
    return Fail(Errc::kIo, "cannot make {}: {}", folder, std::generic_category().message(errno));
  spdlog::set_level(spdlog::level::off);
  const Status status = [&]() -> Status {
    Settings settings;
    settings.data_dir = folder;
    const SystemClock clock;
    const auto node = TRY(Node::Open(settings, SystemDisk(), *rocksdb::Env::Default(), clock));
    const auto lake = TRY(Lake::Open(node->backend()));
    const auto sql = TRY(Sql::Open(node->backend(), *lake));
    node->StartBackground();
    const Status worked = work(*sql);
    return node->Stop().and_then([&] { return worked; });
  }();
  std::filesystem::remove_all(folder);
  return status;
}

std::string RequestOf(const cdc::Definition& definition) {
  return Dump(Ordered{
      {"name", definition.name}, {"file", definition.file}, {"variables", definition.variables}});
}

Result<Ordered> CallServer(const ServerOptions& server, const std::string& method,
                           const std::string& path, std::string_view body = "") {
  return Ordered::parse(TRY(HttpClient(server).Ask(method, "/v1/pipelines" + path, body)));
}

std::string ProgressOf(const Ordered& pipeline) {
  if (pipeline["state"] != "SNAPSHOT") return "";
  int64_t done = 0;
  int64_t rows = 0;
  int64_t all = 0;
  for (const Ordered& table : pipeline["snapshot"]) {
    done += table["done"] ? 1 : 0;
    rows += table["rows"].get<int64_t>();
    all += std::max(table["rows"], table[table["done"] ? "rows" : "estimated_rows"]).get<int64_t>();
  }
  return fmt::format("{} of {} tables, {} of about {} rows", done, pipeline["snapshot"].size(),
                     rows, all);
}

int64_t ChangesOf(const Ordered& pipeline) {
  int64_t changes = 0;
  for (const Ordered& writer : pipeline["writers"]) {
    for (const Ordered& count : writer["tables"]) changes += count.get<int64_t>();
  }
  return changes;
}

// Tells the user what is new about a pipeline.
class Narrator {
 public:
  void Tell(const Ordered& pipeline) {
    for (const Ordered& notice : pipeline["notices"]) {
      if (const std::string text = notice["text"]; told_.insert(text).second)
        fmt::println(stderr, "notice: {}", text);
    }
    const std::string error = pipeline["error"].is_null() ? "" : pipeline["error"];
    const std::string line = fmt::format("{} is {}", pipeline["name"].get<std::string>(),
                                         pipeline["state"].get<std::string>());
    const std::string more = error + ProgressOf(pipeline);
    const auto now = std::chrono::steady_clock::now();
    outcome =
        pipeline["state"] == "FAILED" ? Fail(Errc::kMalformed, "{}: {}", line, error) : Status();
    if (!outcome || (line == line_ && (more == more_ || now - time_ < std::chrono::seconds(2))))
      return;
    fmt::println(stderr, "{}{}{}", line, more.empty() ? "" : ": ", more);
    std::tie(line_, more_, time_) = std::tie(line, more, now);
  }

  Status outcome;

 private:
  std::set<std::string> told_;
  std::string line_;
  std::string more_;
  std::chrono::steady_clock::time_point time_;
};

// Nothing of it is left afterwards, in the source either.
Status Try(Sql& sql, const cdc::Definition& definition) {
  const auto pipelines = TRY(cdc::Pipelines::Open(sql));
  const cdc::Pipelines::Handle pipeline = TRY(pipelines->Submit(definition, Print)).pipeline;
  Narrator narrator;
  for (bool active = true; active && !TakeInterrupt(); std::this_thread::sleep_for(Millis(50))) {
    active = pipelines->IsAttached(pipeline);
    narrator.Tell(Ordered::parse(PipelineJson(pipelines->Inspect(pipeline))));
  }
  const Status dropped = pipelines->Drop({}, pipeline->definition().name, false);
  return narrator.outcome.and_then([&] { return dropped; });
}

Status Change(const PipelineOptions& options, std::string_view verb) {
  Narrator().Tell(TRY(CallServer(options.server, "POST",
                                 fmt::format("/{}/{}", EncodeUrlText(options.name), verb))));
  return {};
}

}  // namespace

Status RunPipeline(const PipelineOptions& options) {
  const PipelineFile file = TRY(PipelineFile::Read(options.file));
  CatchInterrupts();
  CatchTermination();
  if (file.spec.sink.Text("type") == "values" && !options.server_given)
    return WithOwnServer([&](Sql& sql) { return Try(sql, file.definition); });

  Narrator narrator;
  std::string held;
  bool ended = false;
  const Status status = HttpClient(TRY(file.FindServer(options)))
                            .Send("POST", "/v1/pipelines/run", RequestOf(file.definition),
                                  [&](std::string_view bytes) -> Status {
                                    for (size_t end = bytes.find('\n');
                                         end != std::string_view::npos; end = bytes.find('\n')) {
                                      const Ordered line = Ordered::parse(
                                          std::exchange(held, {}).append(bytes.substr(0, end)));
                                      bytes.remove_prefix(end + 1);
                                      if (line.contains("output")) {
                                        TRY(Print(line["output"].get<std::string>()));
                                      } else {
                                        narrator.Tell(line["pipeline"]);
                                        ended = line["pipeline"]["state"] == "FINISHED" ||
                                                line["pipeline"]["state"] == "STOPPED";
                                      }
                                    }
                                    return held += bytes, Status();
                                  });
  if (!status) return status.error().code == Errc::kCancelled ? Status() : status;
  if (ended || !narrator.outcome) return narrator.outcome;
  return Fail(Errc::kIo, "the server has stopped; run this again to go on");
}

Status SubmitPipeline(const PipelineOptions& options) {
  const PipelineFile file = TRY(PipelineFile::Read(options.file));
  const Ordered pipeline =
      TRY(CallServer(TRY(file.FindServer(options)), "POST", "", RequestOf(file.definition)));
  Narrator narrator;
  narrator.Tell(pipeline);
  TRY(narrator.outcome);
  return Print(pipeline["name"].get<std::string>() + "\n");
}

Status CheckPipeline(const PipelineOptions& options) {
  const PipelineFile file = TRY(PipelineFile::Read(options.file));
  for (const std::string& notice : file.spec.notices) fmt::println(stderr, "notice: {}", notice);
  return WithOwnServer([&](Sql& sql) -> Status {
    const std::vector<cdc::Finding> findings = TRY(cdc::Check(sql, file.spec, {}));
    TRY(Print(cdc::Describe(findings)));
    if (const auto unmet = std::ranges::count(findings, true, &cdc::Finding::fatal); unmet > 0)
      return Fail(Errc::kInvalidConfig, "{} of the pipeline's preconditions {} not met", unmet,
                  unmet == 1 ? "is" : "are");
    return Print("The source is ready.\n");
  });
}

Status ListPipelines(const PipelineOptions& options) {
  const Ordered all = TRY(CallServer(options.server, "GET", ""));
  if (options.json) return Print(all.dump(2) + "\n");
  size_t width = 4;
  for (const Ordered& pipeline : all)
    width = std::max(width, pipeline["name"].get<std::string>().size());
  const auto row = [&](const auto&... cells) {
    return fmt::format("{1:<{0}}  {2:<11}  {3:<8}  {4:<6}  {5:>12}  {6:>8}\n", width, cells...);
  };
  std::string text = row("NAME", "STATE", "SOURCE", "SINK", "CHANGES", "LAG_MS");
  for (const Ordered& pipeline : all) {
    const auto cell = [&](const char* name) { return pipeline[name].get<std::string>(); };
    text += row(cell("name"), cell("state"), cell("source"), cell("sink"), ChangesOf(pipeline),
                pipeline["lag_ms"].is_null() ? "" : pipeline["lag_ms"].dump());
    if (const std::string progress = ProgressOf(pipeline); !progress.empty())
      text += "  " + progress + "\n";
    if (!pipeline["error"].is_null()) text += "  error: " + cell("error") + "\n";
    for (const Ordered& notice : pipeline["notices"])
      text += "  notice: " + notice["text"].get<std::string>() + "\n";
  }
  return Print(text);
}

Status StopPipeline(const PipelineOptions& options) { return Change(options, "stop"); }
Status ResumePipeline(const PipelineOptions& options) { return Change(options, "resume"); }

Status DropPipeline(const PipelineOptions& options) {
  TRY(CallServer(options.server, "DELETE",
                 "/" + EncodeUrlText(options.name) + (options.force ? "?force=true" : "")));
  return {};
}

}  // namespace freshet
