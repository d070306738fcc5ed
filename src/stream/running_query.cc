#include "stream/running_query.h"

#include <spdlog/spdlog.h>

#include "base/background.h"
#include "node/node.h"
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
constexpr Millis kFirstPause{100};
constexpr Millis kLongestPause{5000};
constexpr std::chrono::seconds kRateWindow{5};

// Reads for one transaction. Returns whether there was anything.
Result<bool> Gather(Source& source, const Source::Taker& take, const Faults& faults, bool linger,
                    const std::stop_token& stop) {
  if (!TRY(source.Read(kIdleWait, take))) return false;
  const auto end = steady_clock::now() + kCommitInterval;
  for (Millis left = kCommitInterval; left > Millis() && !faults.halted && !stop.stop_requested();
       left = std::chrono::ceil<Millis>(end - steady_clock::now())) {
    if (!TRY(source.Read(linger ? left : Millis(), take)) && !linger) break;
  }
  return true;
}

// Null for a query that needs none.
Result<std::unique_ptr<StateTable>> OpenState(const Context& context, const QueryDefinition& query,
                                              const Plan& plan, Sink& sink, Progress& progress) {
  if (!plan.needs_state()) return nullptr;
  auto state = TRY(StateTable::Open(context.node(), query));
  if (!state->complete()) TRY(BuildState(context, query, plan, *state, sink, progress));
  return state;
}

}  // namespace

std::string_view format_as(RunningQuery::State state) {
  return std::array{"RUNNING", "RETRYING", "ERRORED", "TERMINATED"}[std::to_underlying(state)];
}

Result<std::shared_ptr<RunningQuery>> RunningQuery::Load(Sql& sql, const Directory& directory,
                                                         QueryDefinition definition) {
  std::shared_ptr<RunningQuery> query(new RunningQuery(sql, directory));
  query->report_.definition = std::move(definition);
  query->report_.server = sql.node().storage().settings.server_id;
  // A node of a cluster may not have joined yet.
  const Status loaded = sql.node().peers().FindLed(kMarkerBucket) ? query->Refresh() : Status();
  // Damage is for the query to report, and keeps no other from starting.
  if (!loaded && loaded.error().code == Errc::kNewerFormat) return std::unexpected(loaded.error());
  return query;
}

Status RunningQuery::Refresh() {
  const QueryDefinition query = definition();
  Publish(TRY(ProgressMarker(sql_.node().transactions(), query.id, query.start).Load()).confirmed,
          {});
  return {};
}

void RunningQuery::Start(QueryDefinition definition, bool here) {
  const std::scoped_lock lock(mutex_);
  report_.definition = std::move(definition);
  report_.next_attempt.reset();
  report_.state = report_.definition.terminated ? State::kTerminated : State::kRunning;
  if (report_.definition.terminated || !here) return;
  report_.error.reset();
  thread_ = std::jthread([this](const std::stop_token& stop) { Run(stop); });
}

void RunningQuery::Stop(bool wait) {
  thread_.request_stop();
  if (wait && thread_.joinable()) thread_.join();
}

QueryDefinition RunningQuery::definition() const {
  const std::scoped_lock lock(mutex_);
  return report_.definition;
}

RunningQuery::Report RunningQuery::MakeReport() const {
  const Relation source = definition().source;
  std::optional<Positions> ends;
  if (!source.in_topic() && sql_.node().tables().IsLed(source.table)) {
    if (const Result<Extents> extents = ExtentsOfTable(sql_.node(), source)) ends = extents->ends();
  }
  const std::scoped_lock lock(mutex_);
  Report report = report_;
  if (source.in_topic()) ends = ends_;
  if (ends && (!source.in_topic() || !ends->empty())) {
    report.lag = 0;
    for (const auto& [partition, end] : *ends)
      *report.lag += std::max<int64_t>(
          end - (positions_.contains(partition) ? positions_.at(partition) : Offset{}), 0);
  }
  if (report.state == State::kRunning && !readings_.empty()) {
    const auto elapsed = std::max(
        std::chrono::ceil<Millis>(steady_clock::now() - readings_.front().first), kCommitInterval);
    report.rate = (report.counts.read - readings_.front().second) * 1000 / elapsed.count();
  }
  return report;
}

Offset RunningQuery::Unread(const BucketId& bucket) const {
  const std::scoped_lock lock(mutex_);
  const QueryDefinition& query = report_.definition;
  if (query.terminated || query.source.in_topic() || query.source.table != bucket.table)
    return Offset{INT64_MAX};
  return positions_.contains(bucket.storage()) ? positions_.at(bucket.storage()) : Offset{};
}

void RunningQuery::Publish(const Progress& progress, Positions ends) {
  const Time now = steady_clock::now();
  const std::scoped_lock lock(mutex_);
  if (!readings_.empty() && progress.counts.read < readings_.back().second) readings_.clear();
  positions_ = progress.positions;
  ends_ = std::move(ends);
  report_.counts = progress.counts;
  if (readings_.empty() || now - readings_.back().first > kIdleWait)
    readings_.emplace_back(now, progress.counts.read);
  while (now - readings_.front().first > kRateWindow) readings_.pop_front();
}

void RunningQuery::Note(State state, const Error& error, std::optional<Timestamp> next_attempt) {
  const std::scoped_lock lock(mutex_);
  if (state != report_.state)
    spdlog::warn("stream query {} is {}: {}", report_.definition.id, state, error.message);
  report_.state = state;
  report_.error = {error.message, sql_.node().storage().clock.Now()};
  report_.next_attempt = next_attempt;
}

void RunningQuery::Run(const std::stop_token& stop) {
  const QueryDefinition query = definition();
  const JobScope scope(JobOf(query.id));
  const Context context{sql_, directory_, stop, true};
  for (Millis pause = kFirstPause; !stop.stop_requested();
       pause = std::min(pause * 2, kLongestPause)) {
    const Time began = steady_clock::now();
    Progress progress;
    Status status = Attempt(context, query, progress);
    if (stop.stop_requested()) return;
    // What has expired after another node read it is no loss.
    if (status.error().code == Errc::kOffsetOutOfRange)
      status = CheckNotOvertaken(query, progress).and_then([&] { return status; });
    if (!MayPass(status.error())) {
      Note(State::kErrored, status.error());
      return;
    }
    if (steady_clock::now() - began > kLongestPause) pause = kFirstPause;
    Note(State::kRetrying, status.error(), sql_.node().storage().clock.Now() + pause);
    Sleep(pause, stop);
  }
}

Status RunningQuery::CheckNotOvertaken(const QueryDefinition& query,
                                       const Progress& progress) const {
  const Progress stored =
      TRY(ProgressMarker(sql_.node().transactions(), query.id, query.start).Load()).confirmed;
  if (stored.counts.read <= progress.counts.read) return {};
  return Fail(Errc::kConflict, "another node has run the query meanwhile");
}

Status RunningQuery::Attempt(const Context& context, const QueryDefinition& query,
                             Progress& progress) {
  const std::stop_token& stop = context.stop;
  TRY(sql_.node().storage().crashes->Check(JobOf(query.id), "RESTART QUERY"));
  Plan plan = TRY(Plan::Make(sql_, query));
  TRY(CheckSinkFollows(sql_.node(), query, plan));
  const auto sink = TRY(query.sink.in_topic() ? OpenTopicSink(context, query, plan.KeyFields())
                                              : OpenTableSink(context, query));
  progress = TRY(sink->Recover());
  if (plan.needs_state()) TRY(CheckRights(sql_.node(), query.owner, query));
  const auto state = TRY(OpenState(context, query, plan, *sink, progress));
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
    if (state && state->full()) TRY(commit());
    return flow->Take(chunk);
  };

  std::shared_ptr<MemoryCharge> borrowed;
  for (bool first = true; !stop.stop_requested(); first = false) {
    Publish(progress, source->KnownEnds());
    TRY(CheckRights(sql_.node(), query.owner, query));
    const int64_t before = flow->counts.read;
    const Result<bool> any = Gather(*source, take, *faults, query.sink.in_topic(), stop);
    if (!any) return std::unexpected(faults->halted ? *faults->last : any.error());
    borrowed = flow->counts.read - before > int64_t{Chunk::kMaxRecords}
                   ? sql_.node().row_keeper().Borrow(RowKeeper::Borrowers::kStreams,
                                                     sql_.node().storage().budget.loads())
                   : nullptr;
    TRY(source->positions() == progress.positions ? sink->Settle() : commit());
    if (first) {
      const std::scoped_lock lock(mutex_);
      report_.state = State::kRunning;
      report_.next_attempt.reset();
    }
    if (faults->halted) break;
    if (faults->last) Note(State::kRunning, *std::exchange(faults->last, {}));
  }
  Publish(progress, source->KnownEnds());
  TRY(sink->Settle());
  if (faults->halted) return std::unexpected(*faults->last);
  return {};
}

}  // namespace freshet::stream
