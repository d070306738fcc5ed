#include "transaction/coordinator.h"
#include "base/mutex.h"

namespace freshet::transaction {
namespace {

// A record that its origin's session is to finish.
struct Finishing {
  Finishing(std::shared_ptr<CommitLog> log, int64_t id) : log(std::move(log)), id(id) {}
  Finishing(const Finishing&) = delete;
  Finishing& operator=(const Finishing&) = delete;
  ~Finishing() { log->Abandon(id); }

  const std::shared_ptr<CommitLog> log;
  const int64_t id;
};

}  // namespace

Coordinator::Coordinator(const Context& context)
    : context_(context),
      serving_{context.peers.Offer("commit", *this, &Coordinator::AnswerCommit),
               context.peers.Offer<Nothing, Nothing>("finished", &AnswerFinished),
               context.peers.Offer("inquire", *this, &Coordinator::AnswerInquiry),
               context.peers.Offer("survey", *this, &Coordinator::AnswerSurvey)} {}

Result<std::shared_ptr<CommitLog>> Coordinator::Find(const BucketId& log) {
  const auto find_open = [&]() -> Result<std::shared_ptr<CommitLog>> {
    const LedBucket led = TRY(context_.peers.FindLed(log));
    const MutexLock lock(mutex_);
    const std::shared_ptr<CommitLog>& open = logs_[log];
    return open && open->led().epoch == led.epoch ? open : nullptr;
  };
  if (auto open = TRY(find_open())) return open;
  const MutexLock opening(opening_);
  const LedBucket led = TRY(context_.peers.FindLed(log));
  if (auto open = TRY(find_open())) return open;
  auto opened = TRY(CommitLog::Open(context_, led));
  const MutexLock lock(mutex_);
  return logs_[log] = std::move(opened);
}

Status Coordinator::AnswerCommit(pb::Commitment request, pb::Decision& response,
                                 Peers::Held& held) {
  const auto log = TRY(Find(IdOf(request.coordinator().log())));
  // A leader knows only of the transactions that it has itself declared given up.
  if (log->led().epoch != request.coordinator().epoch())
    return Fail(Errc::kNotLeader, "the commit log has been taken over");
  held = std::make_shared<Finishing>(log, request.record().id());
  response = TRY(log->Commit(std::move(*request.mutable_record())));
  return {};
}

Status Coordinator::AnswerFinished(const Nothing& /*request*/, Nothing& /*response*/,
                                   Peers::Held& held) {
  if (const auto own = std::static_pointer_cast<Finishing>(std::exchange(held, nullptr)))
    own->log->NoteFinished(own->id);
  return {};
}

Status Coordinator::AnswerInquiry(const pb::Inquiry& request, pb::Outcome& response,
                                  Peers::Held& /*held*/) {
  response = TRY(TRY(Find(IdOf(request.log())))->Inquire(request));
  return {};
}

Status Coordinator::AnswerSurvey(const pb::Survey& request, pb::LogStates& response,
                                 Peers::Held& /*held*/) {
  const std::set buckets(std::from_range, IdsOf(request.buckets()));
  for (const BucketId& id : IdsOf(request.logs())) {
    const Result<std::shared_ptr<CommitLog>> log = Find(id);
    if (log) {
      *response.add_states() = TRY((*log)->Describe(buckets));
    } else if (log.error().code != Errc::kDamaged) {
      return std::unexpected(log.error());
    } else if (!context_.HasOneReplica(id) || !context_.HasOneReplica(kMarkerBucket)) {
      return Fail(Errc::kNotLeader, "{}", log.error().message);
    } else {
      // Nothing can mend it. The damage refuses new transactions, and the tables stay readable.
      pb::LogStates::State& state = *response.add_states();
      Fill(*state.mutable_coordinator()->mutable_log(), id);
      state.set_time(context_.store.storage().clock.Now().time_since_epoch().count());
    }
  }
  return {};
}

Status Coordinator::ForEachLed(const std::function<Status(CommitLog&)>& work) {
  Status all;
  for (const BucketId& id : context_.peers.topology().CommitLogs()) {
    if (!context_.peers.FindLed(id)) continue;
    const Status done = Find(id).and_then([&](const auto& log) { return work(*log); });
    if (all) all = done;
  }
  return all;
}

Status Coordinator::FinishAbandoned() {
  return ForEachLed([&](CommitLog& log) {
    Status all;
    // Each is tried, as one that waits may only need a later one to be given its order.
    for (const CommitLog::Record& record : log.Abandoned()) {
      pb::Application application;
      application.set_id(record->id());
      application.mutable_decision()->set_order(record->order());
      application.mutable_decision()->set_time(record->time());
      application.set_impatient(true);
      // A part that is lost has been logged, and nobody is waiting to hear of it.
      const auto applied = ApplyAtLeaders(context_.peers, application, BucketsOf(*record));
      if (applied) log.NoteFinished(record->id());
      if (!applied && all) all = std::unexpected(applied.error());
    }
    return all;
  });
}

Status Coordinator::Settle() { return ForEachLed(&CommitLog::Settle); }

Status Coordinator::CheckFinished() { return ForEachLed(&CommitLog::CheckFinished); }

Result<std::vector<pb::LogStates::State>> SurveyLogs(Peers& peers,
                                                     std::span<const BucketId> buckets) {
  std::map<ServerId, pb::Survey> requests;
  for (const BucketId& log : peers.topology().CommitLogs())
    Fill(*requests[TRY(peers.LeaderOf(log))].add_logs(), log);
  std::vector<pb::LogStates::State> states;
  for (auto& [server, request] : requests) {
    FillAll(*request.mutable_buckets(), buckets);
    auto answer = TRY(Peers::Session(peers, server).Ask<pb::LogStates>("survey", request));
    states.append_range(*answer.mutable_states() | std::views::as_rvalue);
  }
  return states;
}

Result<std::optional<std::string>> ApplyAtLeaders(Peers& peers, const pb::Application& application,
                                                  std::span<const BucketId> buckets) {
  Mutex mutex;
  std::optional<std::string> lost;
  const auto ask = [&](ServerId server, const std::vector<BucketId>& own) -> Status {
    pb::Application request = application;
    FillAll(*request.mutable_buckets(), own);
    const auto applied = TRY(Peers::Session(peers, server).Ask<pb::Applied>("apply", request));
    const MutexLock lock(mutex);
    if (applied.has_lost()) lost = applied.lost();
    return {};
  };
  TRY(peers.AtLeaders(buckets, ask,
                      application.impatient() ? Peers::Patience{.time = {}} : Peers::Patience()));
  return lost;
}

}  // namespace freshet::transaction
