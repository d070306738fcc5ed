#include "cli/status_command.h"

#include <nlohmann/json.hpp>
#include <ranges>

#include "cli/terminal.h"
#include "cli/wording.h"

namespace freshet {
namespace {

using nlohmann::ordered_json;

constexpr size_t kMaxShownProblems = 10;

std::string StatusLines(const ordered_json& status) {
  const auto text_of = [](const ordered_json& value) { return value.get<std::string>(); };
  const ordered_json& problems = status["problems"];
  std::string text = fmt::format(
      "Freshet {}{} {}\n{}, {} tiered; {}; {}\nDisk: {} free of {}. Memory: at most {}\n",
      text_of(status["version"]),
      status["cluster"].is_null()
          ? ""
          : fmt::format(", server {} of the cluster {},", status["server"].dump(),
                        text_of(status["cluster"])),
      problems.empty() ? "is healthy" : "has " + Counted(std::ssize(problems), "problem"),
      Counted(status["tables"], "table"), status["tiered_tables"].dump(),
      Counted(status["stream_queries"], "stream query", "stream queries"),
      Counted(status["pipelines"], "pipeline"), ShowBytes(status["disk_free_bytes"]),
      ShowBytes(status["disk_bytes"]), ShowBytes(status["memory_limit_bytes"]));
  for (size_t i = 0; i < std::min(problems.size(), kMaxShownProblems); ++i)
    text += fmt::format("- {}: {}\n", text_of(problems[i]["what"]), text_of(problems[i]["why"]));
  if (problems.size() <= kMaxShownProblems) return text;
  return text +
         fmt::format("And {} more, which --json lists\n", problems.size() - kMaxShownProblems);
}

}  // namespace

Status RunStatusCommand(const ServerOptions& server, bool as_json) {
  const auto status = ordered_json::parse(TRY(HttpClient(server).Ask("GET", "/v1/status")));
  TRY(Print(as_json ? status.dump(2) + "\n" : StatusLines(status)));
  if (status.at("healthy")) return {};
  return Fail(Errc::kIo, "the server is not healthy");
}

}  // namespace freshet
