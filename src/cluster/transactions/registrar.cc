#include "cluster/transactions/registrar.h"

#include <ranges>

#include "cluster/remote/messages.h"
#include "cluster/transactions/term.h"

namespace freshet::cluster {
namespace {

constexpr Millis kSettlingInterval{500};
constexpr Millis kQuietFailure{10'000};

// What a peer session holds: a transaction that is open, or a turn.
struct Engagement {
  std::shared_ptr<Term> term;
  Bucket::Hold hold;
  int64_t transaction = 0;
};

Result<Engagement*> EngagementOf(const Calls::Held& held) {
  if (held) return static_cast<Engagement*>(held.get());
  return Fail(Errc::kMalformed, "nothing has been begun");
}

Status OpenTransaction(const std::shared_ptr<Term>& term, int32_t min_in_sync,
                       const pb::Opening& request, pb::Opened& response, Calls::Held& held) {
  // While that fails, the earlier attempt may yet write its record.
  Result<Bucket::Hold> open = term->Open(request.transaction());
  // A record that only a minority has may yet be lost, so it is not reported as committed.
  TRY(term->log().Check(min_in_sync));
  response.set_committed(request.has_since() &&
                         TRY(term->IsCommitted(request.transaction(), Offset{request.since()})));
  if (response.committed()) return {};
  held = std::make_shared<Engagement>(term, TRY(std::move(open)), request.transaction());
  response.set_end(std::to_underlying(term->log().progress().committed));
  return {};
}

}  // namespace

Registrar::Registrar(Calls& calls) : calls_(calls), serving_(ServeDeliveries(calls)) {
  using Held = Calls::Held;
  serving_.append_range(std::array{
      calls.Offer<pb::Opening, pb::Opened>(
          "open",
          [this](const pb::Opening& request, pb::Opened& response, Held& held) -> Status {
            return OpenTransaction(TRY(CurrentTerm()),
                                   calls_.context.node.storage().live.Get()->min_in_sync, request,
                                   response, held);
          }),
      calls.Offer(
          "stage",
          [](std::string_view chunk, Held& held, const std::stop_token&) -> Result<std::string> {
            const Engagement& open = *TRY(EngagementOf(held));
            pb::Range response;
            Fill(response, TRY(open.term->log().Stage(open.transaction, std::string(chunk))));
            return response.SerializeAsString();
          }),
      calls.Offer<pb::Commitment, pb::Nothing>(
          "commit",
          [](pb::Commitment request, pb::Nothing&, Held& held) -> Status {
            return TRY(EngagementOf(held))->term->Commit(std::move(request));
          }),
      calls.Offer<pb::Tables, pb::Nothing>(
          "take turn",
          [this](const pb::Tables& request, pb::Nothing&, Held& held) -> Status {
            const auto term = TRY(CurrentTerm());
            const auto ids =
                request.ids() | std::views::transform([](int64_t id) { return TableId{id}; });
            held = std::make_shared<Engagement>(term, TRY(term->HoldTurn({std::from_range, ids})));
            return {};
          }),
      calls.Offer<pb::Nothing, pb::Nothing>(
          "end turn",
          [](const pb::Nothing&, pb::Nothing&, Held& held) -> Status {
            const Held turn = std::exchange(held, nullptr);
            return TRY(EngagementOf(turn))->term->log().Check();
          }),
      calls.Offer<pb::Values, pb::Values>("marker",
                                          [this](const pb::Values& request, pb::Values& response,
                                                 Held&) -> Status {
                                            if (auto value =
                                                    TRY(TRY(CurrentTerm())
                                                            ->FindMarker(request.values(0))))
                                              response.add_values(*std::move(value));
                                            return {};
                                          }),
      calls.Offer<pb::Nothing, pb::Horizon>(
          "horizon", [this](const pb::Nothing&, pb::Horizon& response, Held&) -> Status {
            const auto [records, time] = TRY(CurrentTerm())->unsettled();
            response.set_records(std::to_underlying(records));
            response.set_time(time.time_since_epoch().count());
            return {};
          })});
}

Result<std::shared_ptr<Term>> Registrar::CurrentTerm() {
  const std::scoped_lock lock(mutex_);
  const auto bucket = TRY(calls_.FindReplica(kCommitBucket));
  const int32_t epoch = TRY(bucket->CheckServing());
  // A lease that was late for a moment has not ended the term.
  if (term_ && term_->log().Lasts(epoch)) return term_;
  Result<std::shared_ptr<Term>> begun = Term::Begin(calls_, {bucket, epoch});
  // Each caller waits for the markers by itself, and not under this lock.
  if (!begun && begun.error().code == Errc::kBusy) begun.error().code = Errc::kNotLeader;
  return term_ = TRY(std::move(begun));
}

Status Registrar::Tend() {
  const Status tended = calls_.FindLed(kCommitBucket) ? FinishAndSettle() : Status();
  // A failover is no fault unless it lasts.
  if (tended) last_success_ = std::chrono::steady_clock::now();
  return std::chrono::steady_clock::now() - last_success_ > kQuietFailure ? tended : Status();
}

Status Registrar::FinishAndSettle() {
  const auto term = TRY(CurrentTerm());
  const Status finished = term->Finish();
  if (const auto now = std::chrono::steady_clock::now(); now >= next_settling_) {
    next_settling_ = now + kSettlingInterval;
    TRY(term->Settle());
  }
  return finished;
}

}  // namespace freshet::cluster
