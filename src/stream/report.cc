#include "stream/report.h"

#include "lake/json.h"

namespace freshet::stream {

std::string EncodeReports(std::span<const RunningQuery::Report> reports) {
  Json all = Json::object();
  for (const RunningQuery::Report& report : reports) {
    const auto& [read, written, skipped] = report.counts;
    Json& json = all[report.definition.id];
    json = {{"state", report.state}, {"read", read},        {"written", written},
            {"skipped", skipped},    {"rate", report.rate}, {"server", report.server}};
    if (report.lag) json["lag"] = *report.lag;
    if (report.error)
      json["error"] =
          Json::array({report.error->error, report.error->time.time_since_epoch().count()});
    if (report.next_attempt) json["next_attempt"] = report.next_attempt->time_since_epoch().count();
  }
  return all.dump(-1, ' ', false, Json::error_handler_t::replace);
}

void DecodeReports(std::string_view told, std::span<RunningQuery::Report> reports) {
  const Json all = Json::parse(told);
  const auto time = [](const Json& millis) { return Timestamp(Millis(millis.get<int64_t>())); };
  for (RunningQuery::Report& report : reports) {
    if (!all.contains(report.definition.id)) continue;
    const Json& json = all[report.definition.id];
    report = {.definition = std::move(report.definition),
              .state = json.at("state"),
              .counts = {json.at("read"), json.at("written"), json.at("skipped")},
              .rate = json.at("rate"),
              .server = json.at("server")};
    if (json.contains("lag")) report.lag = json["lag"].get<int64_t>();
    if (json.contains("error")) report.error = {json["error"].at(0), time(json["error"].at(1))};
    if (json.contains("next_attempt")) report.next_attempt = time(json["next_attempt"]);
  }
}

}  // namespace freshet::stream
