#include "stream/running_query.h"

#include "base/json.h"
#include "stream/faults.h"
#include "stream/flow.h"
#include "stream/rights.h"
#include "stream/state_builder.h"

namespace freshet::stream {
namespace {

using std::chrono::steady_clock;

// How long a transaction gathers records. One for a table ends sooner if no more are at hand.
constexpr Millis kCommitInterval{100};
constexpr Millis kIdleWait{200};
constexpr std::chrono::seconds kRateWindow{5};
// What a query with a backlog holds: a turn of its source, its sink's buffer and its state's.
constexpr uint64_t kBacklogBytes = 16 << 20;

// Reads for one transaction. Returns whether there was anything.
Result<bool> Gather(Source& source, const Source::Taker& take, bool linger,
                    const std::function<bool()>& must_end) {
  if (!TRY(source.Read(kIdleWait, take))) return false;
  const auto end = steady_clock::now() + kCommitInterval;
  for (Millis left = kCommitInterval; left > Millis() && !must_end();
       left = std::chrono::ceil<Millis>(end - steady_clock::now())) {
    if (!TRY(source.Read(linger ? left : Millis(), take)) && !linger) break;
  }
  return true;
}

int64_t LagOf(const Positions& positions, const Positions& ends) {
  int64_t lag = 0;
  for (const auto& [partition, end] : ends)
    lag += std::max<int64_t>(
        end - (positions.contains(partition) ? positions.at(partition) : Offset{}), 0);
  return lag;
}

RunningQuery::State StateOfQuery(job::State state) {
  using enum RunningQuery::State;
  return std::array{
      kRunning, kRunning, kRetrying, kTerminated, kTerminated, kErrored}[std::to_underlying(state)];
}

}  // namespace

std::string_view format_as(RunningQuery::State state) {
  return std::array{"RUNNING", "RETRYING", "ERRORED", "TERMINATED"}[std::to_underlying(state)];
}

RunningQuery::Report RunningQuery::Report::Of(const job::Roster::Report& told) {
  Report report{.definition = static_cast<const RunningQuery&>(*told.job).definition(),
                .state = StateOfQuery(told.status.state),
                .error = told.status.error,
                .next_attempt = told.status.next_attempt,
                .server = told.owner};
  if (told.figures.empty()) return report;
  const Json figures = Json::parse(told.figures);
  report.counts = {figures.at("read"), figures.at("written"), figures.at("skipped")};
  if (figures.contains("lag")) report.lag = figures["lag"].get<int64_t>();
  if (report.state == State::kRunning) report.rate = figures.at("rate");
  return report;
}

RunningQuery::RunningQuery(Sql& sql, const Directory& directory, QueryDefinition definition)
    : Job({.id = definition.id,
           .name = JobOf(definition.id),
           .title = "stream query " + definition.id,
           .remedy = "RESTART QUERY",
           .wanted = definition.terminated ? job::State::kStopped : job::State::kRunning}),
      sql_(sql),
      directory_(directory),
      definition_(std::move(definition)) {
  if (!definition_.terminated && !definition_.source.in_topic())
    hold_ = sql.backend().log_holds.Add(definition_.source.table);
}

Result<std::shared_ptr<RunningQuery>> RunningQuery::Make(Sql& sql, const Directory& directory,
                                                         QueryDefinition definition,
                                                         const RunningQuery* previous) {
  std::shared_ptr<RunningQuery> query(new RunningQuery(sql, directory, std::move(definition)));
  if (previous != nullptr) {
    const MutexLock lock(previous->mutex_);
    query->Publish(previous->committed_, previous->ends_);
    return query;
  }
  // A node of a cluster may not have joined yet.
  const Status loaded = sql.backend().peers.FindLed(kMarkerBucket) ? query->Refresh() : Status();
  // Damage is for the query to report, and keeps no other from starting.
  if (!loaded && loaded.error().code == Errc::kNewerFormat) return std::unexpected(loaded.error());
  return query;
}

Result<Progress> RunningQuery::LoadProgress() const {
  return TRY(ProgressMarker(sql_.backend().transactions, definition_.id, definition_.start).Load())
      .confirmed;
}

Status RunningQuery::Refresh() {
  Publish(TRY(LoadProgress()), {});
  return {};
}

std::string RunningQuery::Figures() {
  // It may have run elsewhere. If that fails, the counts are old.
  if (definition_.terminated) std::ignore = Refresh();
  const Relation& source = definition_.source;
  std::optional<Positions> ends;
  if (!source.in_topic() && sql_.backend().tables.IsLed(source.table)) {
    if (const Result<Extents> extents = ExtentsOfTable({sql_, directory_}, source))
      ends = extents->ends();
  }
  const MutexLock lock(mutex_);
  const auto& [positions, counts, sequence] = committed_;
  Json figures{
      {"read", counts.read}, {"written", counts.written}, {"skipped", counts.skipped}, {"rate", 0}};
  if (source.in_topic() && !ends_.empty()) ends = ends_;
  if (ends) figures["lag"] = LagOf(positions, *ends);
  if (!readings_.empty()) {
    const auto elapsed = std::max(
        std::chrono::ceil<Millis>(steady_clock::now() - readings_.front().first), kCommitInterval);
    figures["rate"] = (counts.read - readings_.front().second) * 1000 / elapsed.count();
  }
  return Dump(figures);
}

void RunningQuery::Publish(const Progress& progress, Positions ends) {
  const Time now = steady_clock::now();
  const MutexLock lock(mutex_);
  if (hold_) hold_->Move(progress.positions);
  if (!readings_.empty() && progress.counts.read < readings_.back().second) readings_.clear();
  committed_ = progress;
  ends_ = std::move(ends);
  if (readings_.empty() || now - readings_.back().first > kIdleWait)
    readings_.emplace_back(now, progress.counts.read);
  while (now - readings_.front().first > kRateWindow) readings_.pop_front();
}

Result<job::Next> RunningQuery::Run(const job::Attempt& attempt) {
  Progress progress;
  const Status followed = Follow(attempt, progress);
  if (followed) return job::Next::kAgain;
  // What has expired after another node read it is no loss.
  if (followed.error().code == Errc::kOffsetOutOfRange && !attempt.stop.stop_requested() &&
      TRY(LoadProgress()).counts.read > progress.counts.read)
    return Fail(Errc::kConflict, "another node has run the query meanwhile");
  return std::unexpected(followed.error());
}

Status RunningQuery::Follow(const job::Attempt& attempt, Progress& progress) {
  const std::stop_token& stop = attempt.stop;
  const QueryDefinition& query = definition_;
  const Context context{sql_, directory_, stop, true, attempt.claim};
  Plan plan = TRY(Plan::Make(sql_, query));
  TRY(CheckSinkFollows(context.catalog, query, plan));
  job::Allowance allowance(sql_.backend().supervisor.memory(), kBacklogBytes);
  const auto sink = TRY(query.sink.in_topic() ? OpenTopicSink(context, query, plan.KeyFields())
                                              : OpenTableSink(context, query, allowance));
  progress = TRY(sink->Recover());
  std::unique_ptr<StateTable> state;
  if (plan.needs_state()) {
    TRY(CheckRights(context, query));
    state = TRY(StateTable::Open(context, sql_.backend().row_keeper, allowance, query));
    if (!state->complete()) TRY(BuildState(context, query, plan, *state, *sink, progress));
  }
  const auto faults = TRY(Faults::Open(context, query, sink->producer()));
  const auto flow = TRY(Flow::Open(sql_, query.source, std::move(plan), sink->format(), *sink,
                                   std::bind_front(&Faults::Handle, faults.get())));
  flow->counts = progress.counts;
  if (state) flow->UseState(*state);
  ReadRequest request = flow->Request(progress.positions);
  request.skip_lost = TRY(SkipsLostRecords(query.options));
  const auto source = TRY(OpenSource(context, query.source, std::move(request)));
  const auto commit = [&]() -> Status {
    TRY(source->Secure());
    TRY(faults->Flush());
    progress = {source->positions(), flow->counts};
    const std::vector<Part> changes = state ? TRY(state->Take()) : std::vector<Part>();
    return sink->Commit(progress, changes);
  };
  const Source::Taker take = [&](Chunk& chunk) -> Result<size_t> {
    // One read can bring a whole bucket, whose state would not fit in memory.
    if (state && state->full()) {
      TRY(commit());
      allowance.EndTransaction(stop);
    }
    return flow->Take(chunk);
  };

  const auto must_end = [&] {
    const bool behind = flow->counts.read - progress.counts.read > int64_t{Chunk::kMaxRecords};
    return faults->halted || stop.stop_requested() || (behind && !allowance.Want());
  };
  // A query that starts with a backlog waits its turn before it decodes any of it.
  if (!query.source.in_topic() &&
      LagOf(progress.positions, TRY(ExtentsOfTable(context, query.source)).ends()) >
          int64_t{Chunk::kMaxRecords} &&
      !allowance.Want())
    allowance.EndTransaction(stop);
  for (bool first = true; !stop.stop_requested(); first = false) {
    Publish(progress, source->KnownEnds());
    TRY(CheckRights(context, query));
    const Result<bool> any = Gather(*source, take, query.sink.in_topic(), must_end);
    if (!any) return std::unexpected(faults->halted ? *faults->last : any.error());
    TRY(source->positions() == progress.positions ? sink->Settle() : commit());
    if (first) attempt.monitor.SetState(job::State::kRunning);
    if (faults->halted) break;
    if (const std::optional<Error> skipped = std::exchange(faults->last, {}))
      attempt.monitor.NoteError({skipped->message, context.clock.Now()});
    allowance.EndTransaction(stop);
  }
  Publish(progress, source->KnownEnds());
  TRY(sink->Settle());
  if (faults->halted) return std::unexpected(*faults->last);
  return {};
}

}  // namespace freshet::stream
