#include "stream/streams.h"

#include <ranges>

#include "stream/statements/statements.h"

namespace freshet::stream {
namespace {

constexpr size_t kMaxQueries = 10'000;
constexpr uint64_t kBytesEachQuery = 8 << 20;

job::StoredJobs::WasRead ExpectingQuery(const QueryDefinition& read) {
  return [&read](const std::string& stored) {
    QueryDefinition definition;
    return Decode(stored, definition) && Encode(definition) == Encode(read);
  };
}

}  // namespace

Streams::Streams(Sql& sql, Directory& directory)
    : sql_(sql),
      directory_(directory),
      roster_(sql.backend().supervisor, {.prefix = std::string(kQueryPrefix),
                                         .plural = "stream queries",
                                         .make = std::bind_front(&Streams::MakeQuery, this),
                                         .tend = std::bind_front(&Streams::FollowOthers, this)}) {}

Result<std::unique_ptr<Streams>> Streams::Open(Sql& sql, Directory& directory) {
  std::unique_ptr<Streams> streams(new Streams(sql, directory));
  TRY(streams->roster_.Load());
  for (const auto add :
       {RegisterPeerStatements, RegisterEntityStatements, RegisterRelationStatements,
        RegisterInsert, RegisterQueryStatements, RegisterPrint, RegisterSkew})
    add(sql, *streams);
  return streams;
}

// The node's background work may go on for a moment.
Streams::~Streams() { sql_.backend().log_holds.HoldAll(); }

void Streams::Start() {
  roster_.Start();
  // A kill may have cut a DROP QUERY short. If this fails, the next one or the next start does it.
  std::ignore = DropUnusedState();
}

Result<job::Roster::Handle> Streams::MakeQuery(const std::string& stored,
                                               const job::Roster::Handle& previous) {
  QueryDefinition definition;
  TRY(Decode(stored, definition));
  return RunningQuery::Make(sql_, directory_, std::move(definition),
                            static_cast<const RunningQuery*>(previous.get()));
}

Status Streams::DropUnusedState() {
  bool any = false;
  TRY(sql_.backend().catalog.DropHiddenTables([&](const std::string& name) {
    const bool unused = name.starts_with(kQueryPrefix) &&
                        !roster_.stored().All()->contains(name.substr(kQueryPrefix.size()));
    any = any || unused;
    return unused;
  }));
  if (any) sql_.backend().lifecycle.NoteDrop();
  return {};
}

void Streams::FollowOthers(const std::stop_token& stop) {
  if (std::chrono::steady_clock::now() < next_following_) return;
  for (const auto& query : Queries()) {
    const QueryDefinition& definition = query->definition();
    if (definition.terminated || definition.source.in_topic() || roster_.Owns(*query)) continue;
    // If that fails, the logs wait.
    if (stop.stop_requested() || !query->Refresh()) break;
  }
  next_following_ = std::chrono::steady_clock::now() +
                    sql_.backend().storage.settings.retention_check_interval / 2;
}

std::vector<std::shared_ptr<RunningQuery>> Streams::Queries() {
  std::vector<std::shared_ptr<RunningQuery>> queries;
  for (const job::Roster::Handle& job : roster_.All())
    queries.push_back(std::static_pointer_cast<RunningQuery>(job));
  std::ranges::stable_sort(queries, {},
                           [](const auto& query) { return query->definition().created; });
  return queries;
}

std::vector<RunningQuery::Report> Streams::Reports(
    std::span<const std::shared_ptr<RunningQuery>> queries) {
  const std::vector<job::Roster::Handle> jobs(std::from_range, queries);
  return {std::from_range, roster_.Reports(jobs) | std::views::transform(RunningQuery::Report::Of)};
}

std::vector<RunningQuery::Report> Streams::OwnReports() {
  std::vector<job::Roster::Handle> jobs;
  for (const auto& query : Queries()) {
    if (!query->definition().terminated) jobs.push_back(query);
  }
  return {std::from_range,
          roster_.OwnReports(jobs) | std::views::transform(RunningQuery::Report::Of)};
}

std::vector<QueryDefinition> Streams::ActiveQueries() {
  std::vector<QueryDefinition> active;
  for (const auto& query : Queries()) {
    if (!query->definition().terminated) active.push_back(query->definition());
  }
  return active;
}

Status Streams::CheckRoom(bool adding) {
  const size_t most = std::min<size_t>(sql_.backend().supervisor.RoomFor(kBytesEachQuery), 1000);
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
  job::StoredJobs& stored = roster_.stored();
  TRY(definition.made_sink
          ? directory_.Add(definition.sink, {{stored.KeyOf(definition.id), Encode(definition)}})
          : stored.Put(definition.id, Encode(definition), nullptr));
  return roster_.Settle(definition.id);
}

Status Streams::Change(const QueryDefinition& read, const QueryDefinition& definition) {
  return roster_.Put(definition.id, Encode(definition), ExpectingQuery(read));
}

Status Streams::Remove(const RunningQuery& query) {
  const QueryDefinition& definition = query.definition();
  TRY(roster_.Put(definition.id, std::nullopt, ExpectingQuery(definition)));
  TRY(sql_.backend().supervisor.Retire(query));
  TRY(ProgressMarker(sql_.backend().transactions, definition.id, {}).Remove());
  return DropUnusedState();
}

}  // namespace freshet::stream
