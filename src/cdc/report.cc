#include "base/json.h"
#include "cdc/monitor.h"

namespace freshet::cdc {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report::Notice, text, count)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Report::Copy, rows, estimated_rows, done)

std::string EncodeReports(const std::map<std::string, Report>& reports) {
  Json all = Json::object();
  for (const auto& [name, report] : reports) {
    Json& json = all[name];
    json = {{"state", report.state},   {"error", report.error},     {"position", report.position},
            {"copies", report.copies}, {"writers", report.writers}, {"notices", report.notices}};
    if (report.next_attempt) json["next_attempt"] = MillisOf(*report.next_attempt);
    if (report.lag) json["lag"] = report.lag->count();
    if (report.server) json["server"] = *report.server;
  }
  return Dump(all);
}

std::map<std::string, Report> DecodeReports(std::string_view told) {
  std::map<std::string, Report> reports;
  const Json all = Json::parse(told);
  for (const auto& [name, json] : all.items()) {
    Report& report = reports[name];
    report = {.state = json.at("state"),
              .error = json.at("error"),
              .position = json.at("position"),
              .copies = json.at("copies"),
              .writers = json.at("writers"),
              .notices = json.at("notices")};
    if (json.contains("next_attempt")) report.next_attempt = TimeOf(json["next_attempt"]);
    if (json.contains("lag")) report.lag = Millis(json["lag"].get<int64_t>());
    if (json.contains("server")) report.server = json["server"].get<int32_t>();
  }
  return reports;
}

}  // namespace freshet::cdc
