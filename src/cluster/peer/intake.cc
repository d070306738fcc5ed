#include "cluster/peer/intake.h"

#include <spdlog/spdlog.h>

#include <ranges>

#include "wire/error_code.h"

namespace freshet::cluster {
namespace {

BucketReplica::History HistoryOf(const pb::Request::Probe& probe) {
  BucketReplica::History history{{Offset{probe.start()}}, probe.writers(), probe.lossless_since()};
  for (const auto& run : probe.runs())
    history.lineage.runs.emplace_back(run.epoch(), Offset{run.end()});
  return history;
}

class Intake {
 public:
  Intake(const Context& context, Channel& channel, const pb::Request& request, std::string& buffer)
      : context_(context),
        store_(context.store),
        channel_(channel),
        request_(request),
        buffer_(buffer) {}

  Status Run(const std::stop_token& stop) {
    const auto layout = context_.layout.Get();
    for (const pb::Request::Part& part : request_.parts()) {
      const uint64_t size = part.batches_size() + part.annex_size();
      buffer_.clear();
      TRY(channel_.Read({Extend(buffer_, size), size}));
      replicas_.push_back(Find(*layout, part));
      if (replicas_.back() && !part.has_probe())
        Note(replicas_.back(), Deliver(**replicas_.back(), part));
    }
    if (std::ranges::any_of(request_.parts(), &pb::Request::Part::has_probe)) MatchLeader();
    Checkpointer::Buckets found;
    for (const auto& replica : replicas_) {
      if (replica) found.push_back(*replica);
    }
    Status durable;
    if (context_.settings().durability == Durability::kSync)
      durable = store_.committer().CommitNow(found);
    TRY(channel_.Send(Answer(durable)));
    // The leader's next request waits for this, so the keys never fall far behind.
    for (const std::shared_ptr<Bucket>& replica : found) {
      for (bool done = !replica->keyed(); !done && !stop.stop_requested();
           store_.row_keeper().MakeRoom())
        done = replica->replica().CatchUpKeys();
    }
    return {};
  }

 private:
  using Replica = Result<std::shared_ptr<Bucket>>;

  static void Note(Replica& replica, const Status& status) {
    if (!status) replica = std::unexpected(status.error());
  }

  Replica Find(const Layout& layout, const pb::Request::Part& part) {
    const Placement* placement = layout.FindPlacement({part.owner(), part.bucket()});
    if (placement == nullptr || placement->leader != channel_.peer() ||
        placement->epoch != part.epoch() ||
        !std::ranges::contains(placement->replicas, context_.self()))
      return Fail(Errc::kNotLeader, "server {} does not follow it in epoch {}", context_.self(),
                  part.epoch());
    // The probe may have been held up on a connection that the leader has since given up.
    if (part.probe().may_erase() && std::ranges::contains(placement->in_sync, context_.self()))
      return Fail(Errc::kBusy, "server {} is in sync, as far as it has heard", context_.self());
    std::shared_ptr<Bucket> bucket = TRY(store_.buckets().FindAny(placement->bucket));
    bucket->replica().Follow(part.epoch());
    return bucket;
  }

  Status Deliver(Bucket& bucket, const pb::Request::Part& part) {
    const std::string_view bytes = buffer_;
    if (!bytes.empty()) context_.clones.Count(bucket.id(), bytes.size());
    return bucket.replica().Receive(part.epoch(),
                                    {part.batches_epoch(), bytes.substr(0, part.batches_size()),
                                     bytes.substr(part.batches_size()), Offset{part.committed()}});
  }

  // Most logs need no cut, and so need not wait for a checkpoint that is under way.
  void MatchLeader() {
    const auto match = [&](BucketReplica::MayCut may_cut) {
      Checkpointer::Buckets cut;
      for (const auto& [part, replica] : std::views::zip(request_.parts(), replicas_)) {
        if (!replica || !part.has_probe()) continue;
        const std::shared_ptr<Bucket> bucket = *replica;
        const BucketReplica::History leader = HistoryOf(part.probe());
        const Offset own_end = bucket->progress().end;
        const Result<BucketReplica::Match> found =
            bucket->replica().MatchLeader(part.epoch(), leader, may_cut);
        const bool behind = found == BucketReplica::Match::kBehind;
        if (found && part.probe().may_erase() && own_end < leader.lineage.end())
          context_.clones.Begin({bucket->id(), context_.self(),
                                 own_end == Offset{} ? Clone::Kind::kFull : Clone::Kind::kLog,
                                 leader.lineage.end()});
        if (found == BucketReplica::Match::kDiverged || (behind && part.probe().may_erase())) {
          cut.push_back(bucket);
        } else if (behind || found == BucketReplica::Match::kHopeless ||
                   (!found && found.error().code == Errc::kDamaged)) {
          Note(replica,
               Renew(bucket, part.probe(),
                     found ? "its log does not lead up to the leader's" : found.error().message));
        } else if (!found) {
          Note(replica, std::unexpected(found.error()));
        }
      }
      return cut;
    };
    if (match(BucketReplica::MayCut::kNo).empty()) return;
    const Status cut =
        store_.checkpointer().Cut([&] { return match(BucketReplica::MayCut::kYes); });
    for (Replica& replica : replicas_) Note(replica, cut);
  }

  Status Renew(const std::shared_ptr<Bucket>& bucket, const pb::Request::Probe& probe,
               const std::string& why) {
    if (!probe.may_erase()) return Fail(Errc::kDamaged, "{}", why);
    spdlog::warn("bucket {} of table {} is copied anew: {}", bucket->id().index,
                 bucket->table()->info->path, why);
    const Status erasing = Fail(Errc::kBusy, "it is being copied anew");
    store_.Erase(bucket, erasing.error());
    return erasing;
  }

  [[nodiscard]] pb::Response Answer(const Status& durable) const {
    pb::Response response;
    for (const auto& [part, replica] : std::views::zip(request_.parts(), replicas_)) {
      const Result<Offset> end =
          durable.and_then([&] { return replica; }).and_then([&](const auto& bucket) {
            return bucket->replica().Acknowledge(part.epoch());
          });
      pb::Response::Part& answer = *response.add_parts();
      if (end) {
        answer.set_end(std::to_underlying(*end));
        answer.set_incomplete(
            NeedsClone(**replica, *store_.rowsets().Of((*replica)->id().storage())));
        continue;
      }
      using enum Errc;
      answer.set_error(FlussErrorMessage(end.error()));
      answer.set_lasting(!std::ranges::contains(
          std::array{kNotLeader, kBusy, kOffsetOutOfRange, kTableMissing, kPartitionMissing},
          end.error().code));
    }
    return response;
  }

  const Context& context_;
  LocalStore& store_;
  Channel& channel_;
  const pb::Request& request_;
  std::string& buffer_;
  std::vector<Replica> replicas_;  // One for each part.
};

}  // namespace

Status TakeIn(const Context& context, Channel& channel, const pb::Request& request,
              std::string& buffer, const std::stop_token& stop) {
  return Intake(context, channel, request, buffer).Run(stop);
}

}  // namespace freshet::cluster
