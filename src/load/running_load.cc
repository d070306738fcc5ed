#include "load/running_load.h"

#include <ranges>

#include "base/json.h"
#include "load/loader.h"
#include "load/loads.h"

namespace freshet {
namespace {

// A load that ends its server would otherwise go on to end all others.
constexpr int32_t kMaxLoadRuns = 3;

bool IsCommit(const Status& outcome) {
  return outcome || outcome.error().code == Errc::kUnfinished;
}

void Conclude(LoadRecord& record, const Status& outcome, Timestamp now) {
  record.state = outcome ? "FINISHED" : "CANCELLED";
  record.finished = MillisOf(now);
  if (outcome) return;
  const char* kind = record.filtered > 0 ? "ETL_QUALITY_UNSATISFIED" : "LOAD_RUN_FAIL";
  if (outcome.error().code == Errc::kCancelled) kind = "USER_CANCEL";
  if (outcome.error().code == Errc::kTimedOut) kind = "TIMEOUT";
  record.error = fmt::format("type:{}; msg:{}", kind, outcome.error().message);
  record.loaded = 0;
}

}  // namespace

Error LoadWasInterrupted() {
  return {Errc::kBusy, "the server stopped before the load was committed"};
}

std::string JobRequest::Encode() const {
  const auto& [text, who, database] = statement;
  return Dump(Json{{"text", text},
                   {"user", who.user},
                   {"host", who.host},
                   {"trusted", who.trusted},
                   {"database", database},
                   {"tables", tables}});
}

JobRequest JobRequest::Decode(std::string_view encoded) {
  const Json json = Json::parse(encoded);
  return {{json.at("text"),
           {json.at("user"), json.at("host"), json.at("trusted")},
           json.at("database")},
          json.at("tables").get<std::vector<int64_t>>()};
}

RunningLoad::RunningLoad(Loads& loads, const LoadRecord& record)
    : Job({.id = fmt::to_string(record.id),
           .name = fmt::format("{}{}", LoadRecords::kPrefix, record.id),
           .title = fmt::format("load {}.{}", record.database, record.label),
           .remedy = "another LOAD LABEL",
           .wanted = record.ended() ? job::State::kFinished : job::State::kRunning}),
      loads_(loads),
      records_(loads.records()),
      id_(record.id),
      home_(record.server) {}

void RunningLoad::Hold(std::shared_ptr<const JobRequest> request) {
  const MutexLock lock(mutex_);
  if (!request_) request_ = std::move(request);
}

std::shared_ptr<const JobRequest> RunningLoad::request() const {
  const MutexLock lock(mutex_);
  return request_;
}

Status RunningLoad::FetchRequest() {
  if (request() || request_denied_) return {};
  Peers& peers = loads_.backend().peers;
  const Servers members = peers.topology().Members();
  const std::map<ServerId, std::string> answers =
      peers.AskOthers(kRequestService, fmt::format("{} ", id_));
  for (const std::string& answer : answers | std::views::values) {
    if (answer.empty()) continue;
    Hold(std::make_shared<JobRequest>(JobRequest::Decode(answer)));
    return {};
  }
  for (const ServerId member : members) {
    if (member != peers.self() && !answers.contains(member))
      return Fail(Errc::kBusy, "server {} may have the load's statement, and does not answer",
                  member);
  }
  request_denied_ = true;
  return {};
}

std::string RunningLoad::Figures() {
  const MutexLock lock(mutex_);
  return progress_ ? progress_->Encode() : "";
}

void RunningLoad::Update(const std::function<void(LoadRecord&)>& change) {
  const MutexLock lock(mutex_);
  change(*progress_);
}

Result<job::Next> RunningLoad::Run(const job::Attempt& attempt) {
  if (attempt.first || !ending_) {
    ending_.reset();
    if (TRY(records_.Find(id_)).ended()) return job::Next::kDone;
    ending_ = TRY(Begin(attempt));
  }
  const Result<bool> ended = End(ending_->read, ending_->outcome);
  if (ended) return job::Next::kDone;
  // How this run has ended no longer counts once another has begun.
  if (ended.error().code == Errc::kConflict) ending_.reset();
  return std::unexpected(ended.error());
}

Result<RunningLoad::Ending> RunningLoad::Begin(const job::Attempt& attempt) {
  const Backend& backend = loads_.backend();
  const LoadRecord read = TRY(records_.Find(id_));
  if (read.server != backend.peers.self() && backend.peers.IsMember(read.server))
    return Fail(Errc::kConflict, "server {} has the load", read.server);
  if (TRY(IsCommitted(read))) return Ending{read};
  // The next node is to have the runs that are left.
  if (attempt.stop.stop_requested() || loads_.stopping)
    return Fail(Errc::kBusy, "the server is stopping");
  // A node that has it may have come back.
  request_denied_ = false;
  TRY(FetchRequest());
  const std::shared_ptr<const JobRequest> own = request();
  if (!own || read.runs >= kMaxLoadRuns) return Ending{read, std::unexpected(LoadWasInterrupted())};

  const LoadRecord begun = TRY(records_.Change(read, [&](LoadRecord& record) {
    record.state = "LOADING";
    record.started = MillisOf(backend.storage.clock.Now());
    record.server = backend.peers.self();
    record.files_read = record.loaded = record.filtered = record.unselected = 0;
    ++record.runs;
  }));
  {
    const MutexLock lock(mutex_);
    progress_ = begun;
  }
  attempt.monitor.SetState(job::State::kRunning);
  const Status loaded = Load(*own, begun, attempt);
  if (IsCommit(loaded)) return Ending{begun};
  // The load has done no wrong, and runs again here or on another node.
  const bool fenced = loaded.error().code == Errc::kConflict && begun.runs < kMaxLoadRuns;
  if (fenced || attempt.stop.stop_requested() || loads_.stopping)
    return Fail(Errc::kBusy, "{}", loaded.error().message);
  return Ending{begun, loaded};
}

Status RunningLoad::Load(const JobRequest& request, const LoadRecord& record,
                         const job::Attempt& attempt) {
  const LoadJob load = TRY(ParseLoad(loads_.backend(), request.statement));
  for (const auto& [data, table] : std::views::zip(load.data, request.tables)) {
    if (data.table->id != TableId{table})
      return Fail(Errc::kTableMissing, "table {} has been dropped", data.table->path);
  }
  std::optional<Labels::Use> earlier;
  const auto label =
      TRY(loads_.labels().Begin(load.data.front().table->path, load.label, earlier, id_));
  const std::stop_callback pass_on(attempt.stop, [this] { loads_.labels().Stop(id_); });
  label->transaction().expected = attempt.claim;

  Loader loader(loads_, label->transaction(), load.data.front().options, label->stop());
  TRY(loader.CheckQuality());
  std::vector<std::pair<const LoadJob::Data*, std::string>> files;
  for (const LoadJob::Data& data : load.data) {
    for (const std::string& pattern : data.patterns) {
      for (std::string& path : TRY(load.source->Find(pattern, label->stop())))
        files.emplace_back(&data, std::move(path));
    }
  }
  for (const auto& [data, path] : files) {
    const Status added = data->OptionsFor(path).and_then([&](const LoadOptions& options) -> Status {
      return loader.Add(data->table, options, TRY(load.source->Open(path)), path);
    });
    if (!added) return Fail(added.error().code, "{}: {}", path, added.error().message);
    Update([&](LoadRecord& progress) {
      progress.files = std::ssize(files);
      ++progress.files_read;
      progress.loaded = loader.counts().loaded();
      progress.filtered = loader.counts().filtered;
      progress.unselected = loader.counts().unselected;
    });
  }
  LoadRecord counted;
  Update([&, url = loader.PublishErrors(loads_.host())](LoadRecord& progress) {
    progress.error_url = url;
    counted = progress;
  });
  TRY(loader.CheckQuality());
  // Another node may be the one to find the load committed, and then needs its counts. The
  // commit does not depend on them, and is refused by itself if the load has been ended.
  std::ignore = records_.Change(record, [&](LoadRecord& stored) { stored = counted; });
  const Status committed = label->Commit(true);
  const Marker& claim = attempt.claim.front();
  const bool fenced = !committed && committed.error().code == Errc::kConflict &&
                      TRY(loads_.backend().transactions.FindMarker(claim.key)) != claim.value;
  return fenced ? committed : ExplainCommit(committed);
}

Result<bool> RunningLoad::IsCommitted(const LoadRecord& record) const {
  const auto use = loads_.labels().FindCommitted(record.database, record.label);
  if (use) return *use && (*use)->transaction == id_;
  if (use.error().code == Errc::kDatabaseMissing) return false;
  return std::unexpected(use.error());
}

Result<bool> RunningLoad::End(const LoadRecord& read, Status outcome) {
  const Backend& backend = loads_.backend();
  // A later run is not fenced for the failure of this one, which Change() refuses anyway.
  const bool fences = !outcome && TRY(records_.Find(id_)).runs == read.runs;
  if (fences) {
    TRY(backend.supervisor.Retire(*this));
    // After damage, a load that is committed lacks some of its rows.
    if (outcome.error().code != Errc::kDamaged && TRY(IsCommitted(read))) outcome = {};
  }
  MutexLock lock(mutex_);
  const std::optional<LoadRecord> progress = progress_;
  lock.Unlock();
  const LoadRecord ended = TRY(records_.Change(read, [&](LoadRecord& record) {
    if (progress && progress->runs == record.runs) record = *progress;
    Conclude(record, outcome, backend.storage.clock.Now());
  }));
  loads_.counts.Add(outcome, ended.loaded);
  // If that fails, a marker of a few bytes stays.
  if (!fences) std::ignore = backend.supervisor.Retire(*this);
  return !outcome;
}

Result<bool> RunningLoad::Abort(const Error& cause) {
  for (;;) {
    const LoadRecord read = TRY(records_.Find(id_));
    if (read.ended()) return false;
    // This happens at most once for each run.
    const Result<bool> cancelled = End(read, std::unexpected(cause));
    const Result<LoadRecord> now = records_.Find(id_);
    if (cancelled || !now || (!now->ended() && now->runs == read.runs)) return cancelled;
  }
}

}  // namespace freshet
