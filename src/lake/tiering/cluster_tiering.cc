#include "lake/tiering/cluster_tiering.h"

#include "base/background.h"
#include "base/json.h"
#include "base/units.h"
#include "lake/json.h"

namespace freshet {
namespace {

constexpr auto kTierNowService = "tier now";
constexpr auto kStatusService = "tiering";
constexpr Millis kMovingPause{100};
constexpr int kMovingTries = 300;

std::string EncodeStatuses(std::span<const Scheduler::TableStatus> statuses) {
  Json all = Json::object();
  for (const Scheduler::TableStatus& status : statuses) {
    Json& json = all[fmt::to_string(status.table->id)];
    json = {{"lag", status.lag},
            {"running", status.running},
            {"rounds", status.rounds},
            {"failures", status.failures}};
    if (status.last_error)
      json["last_error"] =
          Json::array({status.last_error->message, MillisOf(status.last_error->time)});
    if (status.next_round) json["next_round"] = MillisOf(*status.next_round);
  }
  return Dump(all);
}

void DecodeStatus(const Json& json, Scheduler::TableStatus& status) {
  status = {status.table,       status.record,     json.at("lag"),
            json.at("running"), json.at("rounds"), json.at("failures")};
  if (json.contains("last_error"))
    status.last_error = {json["last_error"].at(0), TimeOf(json["last_error"].at(1))};
  if (json.contains("next_round")) status.next_round = TimeOf(json["next_round"]);
}

}  // namespace

ClusterTiering::ClusterTiering(const Storage& storage, Peers& peers, job::Supervisor& supervisor,
                               const TieringRecords& records, Scheduler& scheduler)
    : storage_(storage),
      peers_(peers),
      supervisor_(supervisor),
      records_(records),
      scheduler_(scheduler) {
  serving_ = {
      peers_.Serve(kStatusService,
                   [this](auto, const auto&) { return EncodeStatuses(scheduler_.Statuses()); }),
      peers_.Serve(kTierNowService,
                   [this](std::string_view id, const std::stop_token& stop) -> Result<std::string> {
                     const auto table = TRY(
                         storage_.catalog->GetTable(TableId{TRY(ParseInteger(id, 0, INT64_MAX))}));
                     return TRY(scheduler_.TierNow(*table, stop)), "";
                   })};
}

Status ClusterTiering::TierNow(const TableInfo& table, const std::stop_token& stop) {
  for (int tries = 1;; ++tries, Sleep(kMovingPause, stop)) {
    const int32_t owner = supervisor_.OwnerOf(TieringJob(table.id));
    const Status done = owner == storage_.settings.server_id
                            ? scheduler_.TierNow(table, stop)
                            : peers_.Ask(owner, kTierNowService, fmt::to_string(table.id), stop)
                                  .transform([](const auto&) {});
    if (done || done.error().code != Errc::kNotLeader) return done;
    TRY(CheckNotStopped(stop));
    if (tries == kMovingTries) return Fail(Errc::kBusy, "{}", done.error().message);
  }
}

std::vector<Scheduler::TableStatus> ClusterTiering::Statuses() {
  Json told = Json::parse(EncodeStatuses(scheduler_.Statuses()));
  for (const auto& [server, answer] : peers_.AskOthers(kStatusService, ""))
    told.update(Json::parse(answer));
  std::vector<Scheduler::TableStatus> all;
  for (const auto& table : storage_.catalog->AllTables()) {
    if (!table->options.tiering.enabled) continue;
    Scheduler::TableStatus& status = all.emplace_back(table, records_.Of(*table));
    if (const auto found = told.find(fmt::to_string(table->id)); found != told.end()) {
      DecodeStatus(*found, status);
    } else {
      status.last_error = {"the node that tiers it does not answer", storage_.clock.Now()};
    }
  }
  return all;
}

}  // namespace freshet
