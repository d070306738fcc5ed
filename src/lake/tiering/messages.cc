#include "lake/tiering/messages.h"

#include <arrow/io/memory.h>
#include <arrow/ipc/reader.h>
#include <arrow/ipc/writer.h>

#include "base/json.h"
#include "lake/json.h"
#include "lake/rows/batches.h"

namespace freshet {
namespace {

// A worker and its server must have the same.
constexpr int kMessageVersion = 2;

Json Describe(const Error& error) { return {{"code", error.code}, {"message", error.message}}; }
Error ErrorOf(const Json& json) { return {json.at("code"), json.at("message")}; }
Result<Progress> ProgressOf(const Json& json) { return DecodeProgress(json.get<std::string>()); }

class RemoteCoordinator final : public Coordinator {
 public:
  explicit RemoteCoordinator(TierSender send) : send_(std::move(send)) {}

  Result<std::optional<Job>> Take(const Claim& claim) override {
    return Guarded([&]() -> Result<std::optional<Job>> {
      const auto [json, data] =
          TRY(Call("take", "", {{"kind", claim.kind}, {"formats", claim.formats}}));
      if (!json.contains("id")) return std::nullopt;
      const auto find_earlier = [&](SchemaId id) -> Result<std::shared_ptr<const Schema>> {
        return std::make_shared<const Schema>(
            TRY(ParseSchema(json.at("schemas").at(id - 1).get<std::string>())));
      };
      return Job{json.at("id"),
                 claim.kind,
                 std::make_shared<TableInfo>(TRY(DecodeTable(data, find_earlier))),
                 TRY(ProgressOf(json.at("recorded"))),
                 Millis(json.at("lease").get<int64_t>()),
                 Millis(json.at("retention").get<int64_t>()),
                 json.at("buffer")};
    });
  }

  Result<std::vector<std::string>> Renew(const std::string& job) override {
    return Guarded([&]() -> Result<std::vector<std::string>> {
      return TRY(Call("renew", job)).first.at("jobs").get<std::vector<std::string>>();
    });
  }

  Status Finish(const std::string& job, const Result<Outcome>& outcome) override {
    Json json = outcome ? Json{{"head", outcome->version},
                               {"snapshot", outcome->snapshot},
                               {"more", outcome->more}}
                        : Json{{"failure", Describe(outcome.error())}};
    if (outcome && outcome->progress) json["progress"] = Encode(*outcome->progress);
    return Guarded([&] { return Call("finish", job, json).transform([](const auto&) {}); });
  }

  Result<RoundPlan> Begin(const std::string& job, const Progress& held,
                          bool every_change) override {
    const Json json =
        TRY(Call("begin", job, {{"held", Encode(held)}, {"every_change", every_change}})).first;
    RoundPlan plan{TRY(ProgressOf(json.at("target"))), {}, json.at("fresh")};
    for (const Json& piece : json.at("pieces"))
      plan.pieces.emplace_back(piece.at(0), piece.at(1), piece.at(2), piece.at(3));
    return plan;
  }

  Result<OffsetSet> Open(const std::string& job, size_t piece) override {
    OffsetSet superseded;
    superseded.Decode(TRY(Call("open", job, {{"piece", piece}})).second);
    return superseded;
  }

  Result<Batch> Next(const std::string& job, size_t piece) override {
    std::string data = TRY(Call("next", job, {{"piece", piece}})).second;
    if (data.empty()) return nullptr;
    const auto bytes =
        std::make_shared<arrow::io::BufferReader>(arrow::Buffer::FromString(std::move(data)));
    return Checked(TRY(Checked(arrow::ipc::RecordBatchStreamReader::Open(bytes)))->Next());
  }

 private:
  Result<std::pair<Json, std::string>> Call(std::string_view call, const std::string& job,
                                            Json request = Json::object()) {
    request.update({{"version", kMessageVersion}, {"call", call}, {"job", job}});
    TierMessage reply =
        TRY(send_({Dump(request)}, call == "renew" ? TierUrgency::kAtOnce : TierUrgency::kMayWait));
    Json json = Json::parse(reply.json);
    if (json.contains("error")) return std::unexpected(ErrorOf(json.at("error")));
    return std::pair(std::move(json), std::move(reply.data));
  }

  TierSender send_;
};

Result<std::string> Serialize(const Batch& batch) {
  if (!batch) return "";
  const auto out =
      TRY(Checked(arrow::io::BufferOutputStream::Create(1 << 20, arrow::system_memory_pool())));
  auto options = arrow::ipc::IpcWriteOptions::Defaults();
  options.memory_pool = arrow::system_memory_pool();
  TRY(Checked(arrow::ipc::WriteRecordBatchStream({batch}, options, out.get())));
  return TRY(Checked(out->Finish()))->ToString();
}

Result<Outcome> OutcomeOf(const Json& json) {
  if (json.contains("failure")) return std::unexpected(ErrorOf(json.at("failure")));
  Outcome outcome{json.at("head"), json.at("snapshot"), std::nullopt, json.at("more")};
  if (json.contains("progress")) outcome.progress = TRY(ProgressOf(json.at("progress")));
  return outcome;
}

// A deep tree would exhaust the stack when it is copied or compared.
Json ParseFlat(const std::string& text) {
  return Json::parse(text, [](int depth, Json::parse_event_t, const Json&) {
    if (depth > 4) throw std::length_error("a worker's message is nested too deeply");
    return true;
  });
}

Result<Json> Answer(Coordinator& coordinator, const Json& request, TierUrgency urgency,
                    std::string& data) {
  if (request.at("version") != kMessageVersion)
    return Fail(Errc::kUnsupported, "the worker and the server must be of the same version");
  const std::string call = request.at("call");
  const std::string job = request.at("job");
  if (urgency == TierUrgency::kAtOnce) return Json{{"jobs", TRY(coordinator.Renew(job))}};
  Json reply = Json::object();
  if (call == "take") {
    const auto taken = TRY(coordinator.Take(
        {request.at("kind") == JobKind::kRound ? JobKind::kRound : JobKind::kUpkeep,
         request.at("formats"), true}));
    if (!taken) return reply;
    data = Encode(*taken->table);
    reply = {{"id", taken->id},
             {"recorded", Encode(taken->recorded)},
             {"lease", taken->lease.count()},
             {"retention", taken->retention.count()},
             {"buffer", taken->buffer_bytes}};
    for (const EarlierSchema& earlier : taken->table->earlier_schemas)
      reply["schemas"].push_back(ToJson(*earlier.schema));
  } else if (call == "finish") {
    TRY(coordinator.Finish(job, OutcomeOf(request)));
  } else if (call == "begin") {
    const RoundPlan plan = TRY(
        coordinator.Begin(job, TRY(ProgressOf(request.at("held"))), request.at("every_change")));
    reply = {{"target", Encode(plan.target)}, {"fresh", plan.fresh}, {"pieces", Json::array()}};
    for (const auto& [partition, bucket, begin, end] : plan.pieces)
      reply["pieces"].push_back(Json::array({partition, bucket, begin, end}));
  } else if (call == "open") {
    data = TRY(coordinator.Open(job, request.at("piece"))).Encode();
  } else if (call == "next") {
    data = TRY(Serialize(TRY(coordinator.Next(job, request.at("piece")))));
  } else {
    return Fail(Errc::kUnsupported, "a worker has no call {:.40?}", call);
  }
  return reply;
}

}  // namespace

std::unique_ptr<Coordinator> NewRemoteCoordinator(TierSender send) {
  return std::make_unique<RemoteCoordinator>(std::move(send));
}

TierMessage AnswerWorker(Coordinator& coordinator, const TierMessage& request,
                         TierUrgency urgency) {
  TierMessage reply;
  const Result<Json> json =
      Guarded([&] { return Answer(coordinator, ParseFlat(request.json), urgency, reply.data); });
  reply.json = Dump(json ? *json : Json{{"error", Describe(json.error())}});
  return reply;
}

}  // namespace freshet
