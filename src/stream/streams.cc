#include "stream/streams.h"

#include <ranges>

#include "base/background.h"
#include "stream/report.h"
#include "stream/statements/statements.h"

namespace freshet::stream {
namespace {

constexpr auto kReportService = "stream queries";
constexpr Millis kSupervisionPause{100};
constexpr size_t kMaxQueries = 10'000;
constexpr uint64_t kBytesEachQuery = 8 << 20;

StoredJobs::WasRead ExpectingQuery(const QueryDefinition& read) {
  return [&read](const std::string& stored) {
    QueryDefinition definition;
    return Decode(stored, definition) && Encode(definition) == Encode(read);
  };
}

}  // namespace

Streams::Streams(Sql& sql)
    : sql_(sql),
      directory_(sql.node()),
      stored_(*sql.node().storage().shared, std::string(kQueryPrefix)) {}

Result<std::unique_ptr<Streams>> Streams::Open(Sql& sql) {
  std::unique_ptr<Streams> streams(new Streams(sql));
  TRY(streams->directory_.Load());
  TRY(streams->stored_.Load());
  TRY(streams->Reconcile());
  sql.node().SetUnread([&self = *streams](const BucketId& bucket) {
    Offset first{INT64_MAX};
    const std::scoped_lock lock(self.mutex_);
    for (const auto& query : self.queries_) first = std::min(first, query->Unread(bucket));
    return first;
  });
  streams->outside_ = NewTopicTables(*streams);
  sql.SetOutsideTables(*streams->outside_);
  for (const auto add :
       {RegisterPeerStatements, RegisterEntityStatements, RegisterRelationStatements,
        RegisterInsert, RegisterQueryStatements, RegisterPrint, RegisterSkew})
    add(sql, *streams);
  return streams;
}

Streams::~Streams() {
  serving_.reset();
  supervisor_ = {};
  for (const bool wait : {false, true}) {
    for (const auto& query : queries_) query->Stop(wait);
  }
  // The node's background work may go on for a moment, and must still let nothing expire.
  sql_.node().SetUnread([](const BucketId&) { return Offset{}; });
}

void Streams::Start() {
  {
    const std::scoped_lock lock(reconciling_);
    started_ = true;
  }
  // Open() has read the same definitions.
  std::ignore = Reconcile();
  // A kill may have cut a DROP QUERY short. If this fails, the next one or the next start does it.
  std::ignore = DropUnusedState();
  serving_ = sql_.node().peers().Serve(
      kReportService, [this](std::string_view ids, const auto&) -> Result<std::string> {
        std::vector<RunningQuery::Report> reports;
        for (const auto& query : Queries()) {
          if (const std::string id = query->definition().id; ids.contains(id) && Owns(id))
            reports.push_back(OwnReport(*query));
        }
        return EncodeReports(reports);
      });
  supervisor_ = std::jthread(std::bind_front(&Streams::Supervise, this));
}

Status Streams::Reconcile() {
  const std::scoped_lock lock(reconciling_);
  const auto stored = stored_.All();
  bool changed = std::erase_if(entries_, [&](const auto& entry) {
                   if (!stored->contains(entry.first)) entry.second.query->Stop(true);
                   return !stored->contains(entry.first);
                 }) > 0;
  for (const auto& [id, newest] : *stored) {
    const bool here = started_ && Owns(id);
    const auto found = entries_.find(id);
    if (found != entries_.end() && found->second.generation == newest.generation &&
        found->second.here == here)
      continue;
    QueryDefinition definition;
    TRY(Decode(newest.definition, definition));
    changed = changed || found == entries_.end();
    const auto query = found != entries_.end()
                           ? found->second.query
                           : TRY(RunningQuery::Load(sql_, directory_, definition));
    entries_[id] = {query, newest.generation, here};
    query->Stop(true);
    query->Start(std::move(definition), here);
  }
  if (!changed) return {};
  std::vector queries(std::from_range,
                      entries_ | std::views::values | std::views::transform(&Entry::query));
  std::ranges::stable_sort(queries, {},
                           [](const auto& query) { return query->definition().created; });
  const std::scoped_lock publishing(mutex_);
  queries_ = std::move(queries);
  return {};
}

Status Streams::DropUnusedState() {
  bool any = false;
  TRY(sql_.node().catalog().DropHiddenTables([&](const std::string& name) {
    const bool unused = name.starts_with(kQueryPrefix) &&
                        !stored_.All()->contains(name.substr(kQueryPrefix.size()));
    any = any || unused;
    return unused;
  }));
  if (any) sql_.node().NoteDrop();
  return {};
}

void Streams::Supervise(const std::stop_token& stop) {
  Node& node = sql_.node();
  for (auto next = std::chrono::steady_clock::now(); !stop.stop_requested();
       Sleep(kSupervisionPause, stop)) {
    node.background_errors().Report("running stream queries", Reconcile());
    if (std::chrono::steady_clock::now() < next) continue;
    // This node's logs expire no further than the others' queries have read. If that fails, they
    // wait.
    for (const auto& query : Queries()) {
      const QueryDefinition definition = query->definition();
      if (definition.terminated || definition.source.in_topic() || Owns(definition.id)) continue;
      if (stop.stop_requested() || !query->Refresh()) break;
    }
    next = std::chrono::steady_clock::now() + node.storage().settings.retention_check_interval / 2;
  }
}

std::vector<std::shared_ptr<RunningQuery>> Streams::Queries() {
  // Another node may have just changed them. The supervisor reports a failure.
  std::ignore = Reconcile();
  const std::scoped_lock lock(mutex_);
  return queries_;
}

RunningQuery::Report Streams::OwnReport(RunningQuery& query) {
  // It may have run elsewhere. If that fails, the counts are old.
  if (query.definition().terminated) std::ignore = query.Refresh();
  return query.MakeReport();
}

std::vector<RunningQuery::Report> Streams::Reports(
    std::span<const std::shared_ptr<RunningQuery>> queries) {
  std::vector<RunningQuery::Report> reports;
  std::string others;
  for (const auto& query : queries) {
    const QueryDefinition definition = query->definition();
    if (Owns(definition.id)) {
      reports.push_back(OwnReport(*query));
      continue;
    }
    others += definition.id + " ";
    reports.push_back({.definition = definition,
                       .state = definition.terminated ? RunningQuery::State::kTerminated
                                                      : RunningQuery::State::kRetrying,
                       .error = BackgroundError{"the node that has it does not answer",
                                                sql_.node().storage().clock.Now()},
                       .server = sql_.node().peers().OwnerOf(stored_.KeyOf(definition.id))});
  }
  if (others.empty()) return reports;
  for (const std::string& told :
       sql_.node().peers().AskOthers(kReportService, others) | std::views::values)
    DecodeReports(told, reports);
  return reports;
}

std::vector<RunningQuery::Report> Streams::OwnReports() {
  std::vector<RunningQuery::Report> reports;
  for (const auto& query : Queries()) {
    if (const QueryDefinition definition = query->definition();
        !definition.terminated && Owns(definition.id))
      reports.push_back(query->MakeReport());
  }
  return reports;
}

std::vector<QueryDefinition> Streams::ActiveQueries() {
  std::vector<QueryDefinition> active;
  for (const auto& query : Queries()) {
    if (QueryDefinition definition = query->definition(); !definition.terminated)
      active.push_back(std::move(definition));
  }
  return active;
}

Status Streams::CheckRoom(bool adding) {
  const size_t most =
      std::min<size_t>(sql_.node().storage().budget.total_bytes / kBytesEachQuery, 1000);
  if (ActiveQueries().size() >= most)
    return Fail(
        Errc::kTooLarge,
        "{} stream queries are the most that can run with this server.memory; TERMINATE one", most);
  if (adding && Queries().size() >= kMaxQueries)
    return Fail(
        Errc::kTooLarge,
        "there are {} stream queries, which is the limit; DROP QUERY removes a terminated one",
        kMaxQueries);
  return {};
}

Status Streams::Add(const QueryDefinition& definition) {
  TRY(definition.made_sink
          ? directory_.Add(definition.sink, {{stored_.KeyOf(definition.id), Encode(definition)}})
          : stored_.Put(definition.id, Encode(definition), nullptr));
  return Reconcile();
}

Status Streams::Change(const QueryDefinition& read, const QueryDefinition& definition) {
  TRY(stored_.Put(definition.id, Encode(definition), ExpectingQuery(read)));
  TRY(Reconcile());
  // Its node answers once it has made the change.
  if (Peers& peers = sql_.node().peers(); !Owns(definition.id))
    std::ignore = peers.Ask(peers.OwnerOf(stored_.KeyOf(definition.id)), kReportService, "", {});
  return {};
}

Status Streams::Remove(const QueryDefinition& definition) {
  TRY(stored_.Put(definition.id, std::nullopt, ExpectingQuery(definition)));
  TRY(Reconcile());
  TRY(ProgressMarker(sql_.node().transactions(), definition.id, {}).Remove());
  TRY(sql_.node().storage().crashes->Forget(JobOf(definition.id)));
  return DropUnusedState();
}

}  // namespace freshet::stream
