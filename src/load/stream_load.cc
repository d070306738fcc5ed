#include "load/stream_load.h"

#include <boost/algorithm/string/predicate.hpp>

#include "base/json.h"
#include "base/random.h"
#include "base/units.h"
#include "load/loader.h"

namespace freshet {
namespace {

using Ordered = nlohmann::ordered_json;
using State = Labels::State;

std::string Text(const Ordered& json) { return Dump(json, 4) + "\n"; }

std::string Header(const LoadRequest& request, const std::string& name) {
  const auto found = request.headers.find(name);
  return found == request.headers.end() ? "" : found->second;
}

std::string Envelope(const Result<Ordered>& data) {
  return Text({{"msg", data ? "success" : data.error().message},
               {"code", data ? 0 : 1},
               {"data", data ? *data : Ordered(data.error().message)},
               {"count", 0}});
}

class Stopwatch {
 public:
  // The milliseconds since the last call.
  int64_t Lap() {
    const auto now = std::chrono::floor<Millis>(std::chrono::steady_clock::now());
    return (now - std::exchange(last_, now)).count();
  }

 private:
  std::chrono::time_point<std::chrono::steady_clock, Millis> last_ =
      std::chrono::floor<Millis>(std::chrono::steady_clock::now());
};

// What a reply says.
struct Report {
  std::string label;
  bool two_phase = false;
  int64_t transaction = -1;
  std::optional<Labels::Use> earlier;
  RowCounts counts;
  uint64_t bytes = 0;
  int64_t begin_millis = 0;
  int64_t read_millis = 0;
  int64_t write_millis = 0;
  int64_t commit_millis = 0;
  std::string error_url;
};

Status Run(Loads& loads, const LoadRequest& request, const ByteSource& body, Report& report) {
  Stopwatch watch;
  const auto table = TRY(FindTable(loads.backend(), request.who, Operation::kWrite, request.path));
  const LoadOptions options = TRY(ParseLoadOptions(request.headers));

  const auto claim = TRY(loads.labels().Begin(table->path, report.label, report.earlier));
  report.transaction = claim->transaction().id();
  report.begin_millis = watch.Lap();

  Loader loader(loads, claim->transaction(), options, claim->stop());
  const auto counted = [&](std::span<char> into) {
    Stopwatch reading;
    const Result<size_t> count = body(into);
    report.bytes += count.value_or(0);
    report.read_millis += reading.Lap();
    return count;
  };
  Status staged = loader.Add(table, options, {counted}, "");
  // A body that breaks off after its rows is not to be trusted either.
  for (std::string rest; staged && TRY(ReadMore(counted, 32 << 10, rest)) > 0;) rest.clear();
  report.counts = loader.counts();
  report.error_url = loader.PublishErrors(request.host);
  report.write_millis = watch.Lap();
  TRY(staged);
  TRY(loader.CheckQuality());
  const Status committed =
      report.two_phase ? claim->Prepare() : claim->Commit(!Header(request, "label").empty());
  if (!committed && committed.error().code == Errc::kInUse) report.earlier = claim->FindRival();
  report.commit_millis = watch.Lap();
  return ExplainCommit(committed);
}

Result<std::string> Decide(Loads& loads, const LoadRequest& request) {
  const std::string operation = Header(request, "txn_operation");
  const std::string id = Header(request, "txn_id");
  const std::string label = Header(request, "label");
  if (!boost::iequals(operation, "commit") && !boost::iequals(operation, "abort"))
    return Fail(Errc::kMalformed, "transaction operation should be 'commit' or 'abort'");
  if (id.empty() && label.empty())
    return Fail(Errc::kMalformed, "No transaction id or label selected");
  const std::string named =
      id.empty() ? fmt::format("label [{}]", label) : fmt::format("transaction [{}]", id);
  const std::string database = SpellDatabase(loads.backend(), request.path.database);
  const auto use =
      TRY(id.empty() ? loads.labels().FindLabel(database, label)
                     : loads.labels().FindTransaction(TRY(ParseInteger(id, INT64_MIN, INT64_MAX))));
  if (!use || use->table.database != database)
    return Fail(Errc::kFileMissing, "{} not found", named);
  TRY(loads.backend().access.Check(request.who, Operation::kWrite, Resource::Table(use->table)));
  const bool commit = boost::iequals(operation, "commit");
  TRY(commit ? loads.labels().Commit(use->transaction) : loads.labels().Abort(use->transaction));
  return fmt::format("{} {} successfully.", named, commit ? "commit" : "abort");
}

// As Doris calls it.
std::string DorisType(const DataType& type) {
  constexpr std::array kNames{"BOOLEAN",    "TINYINT",    "SMALLINT", "INT",    "BIGINT",
                              "FLOAT",      "DOUBLE",     "CHAR",     "STRING", "STRING",
                              "STRING",     "DECIMAL128", "DATEV2",   "TIMEV2", "DATETIMEV2",
                              "DATETIMEV2", "ARRAY",      "MAP",      "STRUCT"};
  return kNames[std::to_underlying(type.kind)];
}

}  // namespace

std::string StreamLoad(Loads& loads, const LoadRequest& request, const ByteSource& body) {
  Stopwatch watch;
  Report report{Header(request, "label"),
                ParseBoolean(Header(request, "two_phase_commit")).value_or(false)};
  if (report.label.empty()) report.label = RandomHex();
  const Status status = Run(loads, request, body, report);
  if (!report.earlier) loads.counts.Add(status, report.counts.loaded());
  const bool unfinished = !status && status.error().code == Errc::kUnfinished;

  Ordered reply{{"TxnId", report.transaction},
                {"Label", report.label},
                {"Comment", Header(request, "comment")},
                {"TwoPhaseCommit", report.two_phase ? "true" : "false"}};
  reply["Status"] = status ? "Success" : "Fail";
  if (unfinished) reply["Status"] = "Publish Timeout";
  if (report.earlier) {
    reply["Status"] = "Label Already Exists";
    reply["ExistingJobStatus"] = std::array{"RUNNING", "PRECOMMITTED", "FINISHED"}.at(
        std::to_underlying(report.earlier->state));
  }
  reply["Message"] = status ? "OK" : status.error().message;
  reply["NumberTotalRows"] = report.counts.total;
  reply["NumberLoadedRows"] = status || unfinished ? report.counts.loaded() : 0;
  reply["NumberFilteredRows"] = report.counts.filtered;
  reply["NumberUnselectedRows"] = report.counts.unselected;
  reply["LoadBytes"] = report.bytes;
  reply["LoadTimeMs"] = watch.Lap();
  reply["BeginTxnTimeMs"] = report.begin_millis;
  reply["StreamLoadPutTimeMs"] = 0;
  reply["ReadDataTimeMs"] = report.read_millis;
  reply["WriteDataTimeMs"] = report.write_millis;
  reply["ReceiveDataTimeMs"] = report.read_millis;
  reply["CommitAndPublishTimeMs"] = report.commit_millis;
  if (!report.error_url.empty()) reply["ErrorURL"] = report.error_url;
  return Text(reply);
}

std::string DecideLoad(Loads& loads, const LoadRequest& request) {
  const Result<std::string> done = Decide(loads, request);
  return Text(
      {{"status", done ? "Success" : "Fail"}, {"msg", done ? *done : done.error().message}});
}

std::string GetLoadState(Loads& loads, const LoadRequest& request, const std::string& label) {
  return Envelope(loads.labels()
                      .FindLabel(SpellDatabase(loads.backend(), request.path.database), label)
                      .transform([&](const auto& use) -> Ordered {
                        if (!use || !loads.backend().access.Check(request.who, Operation::kDescribe,
                                                                  Resource::Table(use->table)))
                          return "UNKNOWN";
                        return std::array{"PREPARE", "PRECOMMITTED", "VISIBLE"}.at(
                            std::to_underlying(use->state));
                      }));
}

std::string GetTableSchema(Loads& loads, const LoadRequest& request) {
  return Envelope(FindTable(loads.backend(), request.who, Operation::kDescribe, request.path)
                      .transform([](const auto& table) -> Ordered {
                        Ordered columns = Ordered::array();
                        for (const Field& column : table->descriptor.schema.columns) {
                          if (column.name == kSequenceColumn) continue;
                          columns.push_back({{"name", column.name},
                                             {"type", DorisType(column.type)},
                                             {"comment", column.comment.value_or("")},
                                             {"aggregation_type", ""},
                                             {"precision", column.type.precision},
                                             {"scale", column.type.scale}});
                        }
                        return {{"keysType", table->keyed() ? "UNIQUE_KEYS" : "DUP_KEYS"},
                                {"properties", columns},
                                {"status", 200}};
                      }));
}

std::string GetBackends(const LoadRequest& request) {
  const size_t colon = request.host.ends_with(']') ? std::string::npos : request.host.rfind(':');
  const int64_t port = colon == std::string::npos
                           ? 80
                           : ParseInteger(request.host.substr(colon + 1), 0, 65535).value_or(80);
  return Envelope(Ordered{{"backends", Ordered::array({{{"ip", request.host.substr(0, colon)},
                                                        {"http_port", port},
                                                        {"is_alive", true}}})}});
}

}  // namespace freshet
