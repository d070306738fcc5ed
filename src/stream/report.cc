#include "stream/report.h"

#include "base/json.h"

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
      json["error"] = Json::array({report.error->message, MillisOf(report.error->time)});
    if (report.next_attempt) json["next_attempt"] = MillisOf(*report.next_attempt);
  }
  return Dump(all);
}

void DecodeReports(std::string_view told, std::span<RunningQuery::Report> reports) {
  const Json all = Json::parse(told);
  for (RunningQuery::Report& report : reports) {
    if (!all.contains(report.definition.id)) continue;
    const Json& json = all[report.definition.id];
    report = {.definition = std::move(report.definition),
              .state = json.at("state"),
              .counts = {json.at("read"), json.at("written"), json.at("skipped")},
              .rate = json.at("rate"),
              .server = json.at("server")};
    if (json.contains("lag")) report.lag = json["lag"].get<int64_t>();
    if (json.contains("error")) report.error = {json["error"].at(0), TimeOf(json["error"].at(1))};
    if (json.contains("next_attempt")) report.next_attempt = TimeOf(json["next_attempt"]);
  }
}

}  // namespace freshet::stream
