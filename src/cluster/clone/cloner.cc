#include "cluster/clone/cloner.h"

#include <spdlog/spdlog.h>

#include <ranges>

#include "base/background.h"
#include "clone/clone.pb.h"
#include "cluster/clone/rowset_clone.h"
#include "cluster/remote/messages.h"

namespace freshet::cluster {
namespace {

using std::chrono::steady_clock;

constexpr Millis kCloneRetry{500};
constexpr Millis kLogPoll{20};
// How long a clone waits for a log that does not grow.
constexpr Millis kLongestStandstill{10'000};

Status CheckGoing(const Bucket& bucket, const std::stop_token& stop) {
  if (stop.stop_requested()) return Fail(Errc::kCancelled, "the server is stopping");
  return bucket.CheckOnline();
}

Status AwaitOwnLog(LocalStore& store, Bucket& bucket, Offset end, const std::stop_token& stop) {
  Offset seen{};
  for (auto moved = steady_clock::now(); bucket.progress().committed < end; Sleep(kLogPoll, stop)) {
    TRY(CheckGoing(bucket, stop));
    if (std::exchange(seen, bucket.progress().committed) != seen) moved = steady_clock::now();
    if (steady_clock::now() - moved > kLongestStandstill)
      return Fail(Errc::kBusy, "its log has stopped at offset {}", seen);
  }
  return store.committer().CommitNow({TRY(store.buckets().FindAny(bucket.id()))});
}

Status TellClones(const Clones& clones, pb::CloneStates& response) {
  for (const Clone& clone : clones.All() | std::views::values) {
    pb::CloneStates::State& state = *response.add_states();
    Fill(*state.mutable_bucket(), clone.bucket);
    state.set_kind(std::to_underlying(clone.kind));
    state.set_bytes(clone.bytes);
    state.set_done(clone.done);
    state.set_error(clone.error);
  }
  return {};
}

}  // namespace

Cloner::Cloner(const Context& context, ClusterDisk& disk)
    : context_(context),
      disk_(disk),
      serving_{
          ServeKeyClones(context), ServeRowsetClones(context),
          context.peers.Offer<pb::Nothing, pb::CloneStates>(
              "clones", [&context](const pb::Nothing&, pb::CloneStates& response, Peers::Held&) {
                return TellClones(context.clones, response);
              })} {}

void Cloner::Run(const std::stop_token& stop) {
  const Context& context = context_;
  bool all_whole = true;
  for (const std::shared_ptr<Bucket>& bucket : context.store.buckets().All()) {
    const StorageId id = bucket->id().storage();
    if (!bucket->CheckOnline() || !NeedsClone(*bucket, *context.store.rowsets().Of(id))) continue;
    all_whole = false;
    may_have_downloads_ = true;
    if (steady_clock::now() < next_try_[id] || stop.stop_requested()) continue;
    const Status cloned = CloneReplica(*bucket, stop);
    const std::string error = cloned ? "" : cloned.error().message;
    context.clones.Change(bucket->id(), [&](Clone& clone) {
      if (std::exchange(clone.error, error).empty() && !cloned && !stop.stop_requested())
        spdlog::warn("cloning bucket {} of table {} will be tried again: {}", id.bucket,
                     bucket->table()->info->path, error);
    });
    next_try_[id] = steady_clock::now() + kCloneRetry;
    NoteDone();
  }
  NoteDone();
  if (!all_whole) return;
  next_try_.clear();
  if (may_have_downloads_) may_have_downloads_ = !disk_.Remove(CloneFolder(context.settings()));
}

Status Cloner::CloneReplica(Bucket& bucket, const std::stop_token& stop) {
  const Context& context = context_;
  LocalStore& store = context.store;
  const ServerId leader = TRY(context_.peers.LeaderOf(bucket.id()));
  const Offset start = bucket.progress().start;
  const bool has_any =
      !store.rowsets().Of(bucket.id().storage())->all().empty() ||
      TRY(store.storage().keys->StateOf(bucket.id().storage())).value_or({}).end > Offset{};
  context.clones.Begin({bucket.id(), context.self(),
                        has_any ? Clone::Kind::kIncremental : Clone::Kind::kFull, start});
  const auto borrowed = store.row_keeper().Borrow(4 * store.storage().budget.rowset_buffer());
  const Pace pace = [&](uint64_t bytes) {
    context.clones.Count(bucket.id(), bytes);
    Sleep(std::chrono::ceil<Millis>(context.throttle.Spend(bytes) - steady_clock::now()), stop);
    return CheckGoing(bucket, stop);
  };
  const AwaitLog await_log = [&](Offset end) { return AwaitOwnLog(store, bucket, end, stop); };
  if (!IsInternal(bucket.id())) TRY(CloneRowsets(context_, disk_, leader, bucket, pace, await_log));
  if (!bucket.keyed()) return bucket.replica().NoteRowsetsCloned(start), Status();

  TRY(store.snapshots().Forget(bucket.id().storage()));
  TRY(CloneKeys(context_, leader, bucket, pace, await_log));
  store.WantSnapshots();
  while (!stop.stop_requested() && !bucket.replica().CatchUpKeys()) store.row_keeper().MakeRoom();
  return {};
}

void Cloner::NoteDone() {
  const Context& context = context_;
  for (const auto& [id, clone] : context.clones.All()) {
    const auto bucket = context_.peers.FindReplica(id);
    if (!bucket) {
      context.clones.Forget(id);
    } else if (!clone.done && (*bucket)->progress().end >= clone.goal &&
               !NeedsClone(**bucket, *context.store.rowsets().Of(id.storage()))) {
      context.clones.Change(id, [&](Clone& known) { known.done = known.goal == clone.goal; });
    }
  }
}

std::vector<Clone> Cloner::ListAll() {
  std::vector<Clone> all(std::from_range, context_.clones.All() | std::views::values);
  for (const auto& [server, answer] : context_.peers.AskOthers("clones", "")) {
    const auto told = Peers::Parse<pb::CloneStates>(answer).value_or({});
    for (const pb::CloneStates::State& state : told.states())
      all.push_back({IdOf(state.bucket()),
                     server,
                     static_cast<Clone::Kind>(state.kind()),
                     {},
                     state.bytes(),
                     state.done(),
                     state.error()});
  }
  std::ranges::sort(all, {},
                    [](const Clone& clone) { return std::pair(clone.bucket, clone.server); });
  return all;
}

}  // namespace freshet::cluster
