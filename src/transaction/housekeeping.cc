#include "transaction/housekeeping.h"

#include "base/background.h"
#include "transaction/transactions.h"

namespace freshet::transaction {
namespace {

constexpr Millis kResolvingPause{40};
constexpr Millis kSettlingPause{500};
constexpr Millis kFileSweepPause{1000};
constexpr Millis kCopyingPause{5000};
constexpr Millis kQuietFailover{10'000};

}  // namespace

std::string PreparedKey(int64_t id) {
  return fmt::format("{}{}", Transactions::kPreparedPrefix, id);
}

Result<std::optional<std::string>> AskForMarker(Peers& peers, std::string_view key,
                                                const Peers::Patience& patience) {
  cluster::pb::Values request;
  request.add_values(key);
  const auto found =
      TRY(peers.AskLeader<cluster::pb::Values>(kMarkerBucket, "marker", request, patience));
  return found.values().empty() ? std::nullopt : std::optional(found.values(0));
}

void Housekeeping::Repeat(const char* work, Millis pause,
                          std::function<Status(const std::stop_token&)> step) {
  threads_.emplace_back([this, work, pause, step = std::move(step)](const std::stop_token& stop) {
    using std::chrono::steady_clock;
    for (std::optional<steady_clock::time_point> since; !stop.stop_requested();) {
      Status done = step(stop);
      since = done ? std::nullopt : std::optional(since.value_or(steady_clock::now()));
      // A failover is no fault unless it lasts.
      const bool passing = !done && (IsFailover(done.error()) || done.error().code == Errc::kBusy);
      if (passing && steady_clock::now() - *since < kQuietFailover) done = {};
      context_.store.background_errors().Report(work, done);
      Sleep(since ? std::min(pause, kFileSweepPause) : pause, stop);
    }
  });
}

void Housekeeping::Start(const MarkerRemover& remove_markers) {
  using Stop = const std::stop_token&;
  const Settings& settings = context_.store.storage().settings;
  Repeat("resolving transactions", kResolvingPause, [this](Stop) {
    const Status restored = participant_.RestoreElected();
    return participant_.ResolveOrphans().and_then([&] { return restored; });
  });
  Repeat("finishing transactions", kResolvingPause,
         [this](Stop) { return coordinator_.FinishAbandoned(); });
  Repeat("settling transactions", std::min(kSettlingPause, settings.retention_check_interval),
         [this](Stop) {
           const Status settled = coordinator_.Settle();
           // Until that succeeds, no more expires.
           return RefreshHorizon().and_then([&](const auto&) { return settled; });
         });
  Repeat("removing staged files", kFileSweepPause, [this](Stop) { return SweepFiles(); });
  Repeat("copying two-phase loads", kCopyingPause, [this](Stop) { return CopyPreparedParts(); });
  Repeat("removing expired labels", settings.label_retention / Transactions::kSweepsForLabel,
         std::bind_front(&Housekeeping::SweepMarkers, this, remove_markers));
}

void Housekeeping::Stop() {
  for (std::jthread& thread : threads_) thread.request_stop();
  threads_.clear();
}

Status Housekeeping::FinishAndSettle() {
  const Status finished = coordinator_.FinishAbandoned();
  const Status resolved = participant_.ResolveOrphans();
  const Status settled = coordinator_.Settle();
  TRY(RefreshHorizon());
  TRY(finished);
  TRY(resolved);
  return settled;
}

Status Housekeeping::Sweep(const MarkerRemover& remove_markers) {
  TRY(SweepMarkers(remove_markers, {}));
  TRY(FinishAndSettle());
  return SweepFiles();
}

Result<std::set<int64_t>> Housekeeping::RefreshHorizon() {
  LocalStore::Horizon horizon{.time = context_.store.storage().clock.Now()};
  std::set<int64_t> staged;
  for (const pb::LogStates::State& log : TRY(SurveyLogs(context_.peers, {}))) {
    horizon.records[IdOf(log.coordinator().log())] = Offset{log.settled()};
    horizon.time = std::min(horizon.time, Timestamp(Millis(log.time())));
    staged.insert_range(log.staged());
  }
  const MutexLock lock(mutex_);
  floors_ = horizon.records;
  context_.store.AdvanceHorizon(std::move(horizon));
  return staged;
}

Result<Offset> Housekeeping::FloorOf(const BucketId& log) {
  if (const MutexLock lock(mutex_); floors_.contains(log)) return floors_.at(log);
  const auto bounds =
      TRY(Peers::Session(context_.peers, TRY(context_.peers.LeaderOf(log)))
              .Ask<cluster::pb::Ranges>("bounds", cluster::RequestFor(std::span(&log, 1))));
  return Offset{bounds.ranges(0).end()};
}

Status Housekeeping::SweepMarkers(const MarkerRemover& remove_markers,
                                  const std::stop_token& stop) {
  participant_.intents().Prune();
  const Result<LedBucket> markers = context_.peers.FindLed(kMarkerBucket);
  if (!markers) return {};
  return RemoveExpiredMarkers(*markers->bucket, context_.store.storage().clock.Now(), stop,
                              remove_markers);
}

// A transaction is in use at its origin, may then have a marker, and then has a record. Each of
// those begins before the one before it ends, so they are looked at in that order.
Status Housekeeping::SweepFiles() {
  return parts_.Sweep([&](const std::set<int64_t>& unused) -> Result<std::set<int64_t>> {
    std::set<int64_t> needed;
    for (const int64_t id : unused) {
      if (TRY(AskForMarker(context_.peers, PreparedKey(id), {.time = {}}))) needed.insert(id);
    }
    needed.merge(TRY(RefreshHorizon()));
    return needed;
  });
}

Status Housekeeping::ObtainPrepared(const std::function<bool(int64_t)>& wanted) {
  cluster::pb::BucketRequest request = cluster::RequestFor(kMarkerBucket);
  request.add_keys(Transactions::kPreparedPrefix);
  const auto found = TRY(context_.peers.AskLeader<cluster::pb::Values>(kMarkerBucket, "prefix",
                                                                       request, {.time = {}}));
  const auto is_here = [&](const BucketId& bucket) {
    return context_.peers.topology().ReplicasOf(bucket.storage()).here;
  };
  Status all;
  for (const std::string& stored : found.values()) {
    const pb::Record record = TRY(ParseRecord(*TRY(DecodeMarker(stored)).value));
    const int64_t id = record.staged().transaction();
    if (!wanted(id)) continue;
    const Status copied = parts_.Obtain(id, StagedTargets(record, is_here));
    if (all) all = copied;
  }
  return all;
}

// A two-phase load that stays open outlives the nodes that first had its parts, as each replica of
// its buckets copies them.
Status Housekeeping::CopyPreparedParts() {
  if (context_.peers.topology().Members().size() < 2) return {};
  const std::set<int64_t> seen = std::exchange(seen_prepared_, {});
  return ObtainPrepared([&](int64_t id) {
    seen_prepared_.insert(id);
    // Most are committed within moments.
    return seen.contains(id);
  });
}

}  // namespace freshet::transaction
