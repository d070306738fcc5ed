#include "cdc/monitor.h"

#include <spdlog/spdlog.h>

#include "base/json.h"

namespace freshet::cdc {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Figures::Copy, rows, estimated_rows, done)

std::string_view format_as(State state) {
  return std::array{"STARTING", "SNAPSHOT", "CATCHING_UP", "STREAMING",
                    "RETRYING", "STOPPED",  "FINISHED",    "FAILED"}[std::to_underlying(state)];
}

std::string Figures::Encode() const {
  Json json{{"phase", phase}, {"position", position}, {"copies", copies}, {"writers", writers}};
  if (lag) json["lag"] = lag->count();
  return Dump(json);
}

Figures Figures::Decode(std::string_view encoded) {
  const Json json = Json::parse(encoded);
  Figures figures{.phase = json.at("phase"),
                  .position = json.at("position"),
                  .copies = json.at("copies"),
                  .writers = json.at("writers")};
  if (json.contains("lag")) figures.lag = Millis(json["lag"].get<int64_t>());
  return figures;
}

int64_t Figures::changes() const {
  int64_t sum = 0;
  for (const auto& tables : writers) {
    for (const auto& [table, count] : tables) sum += count;
  }
  return sum;
}

Figures Monitor::Get() const {
  const MutexLock lock(mutex_);
  return figures_;
}

void Monitor::Update(const std::function<void(Figures&)>& change) {
  const MutexLock lock(mutex_);
  change(figures_);
}

void Monitor::Enter(State phase) {
  Update([&](Figures& figures) { figures.phase = phase; });
  status_->ClearError();
  status_->SetState(job::State::kRunning);
}

void Monitor::Notice(const std::string& text) {
  if (status_->AddNotice(text)) spdlog::warn("pipeline {:?}: {}", name_, text);
}

}  // namespace freshet::cdc
