#include "transaction/submission.h"

#include <future>

#include "transaction/coordinator.h"
#include "transaction/merge_check.h"

namespace freshet::transaction {
namespace {

void SetHashes(auto& hashes, std::span<const Marker> markers) {
  for (const Marker& marker : markers) hashes.Add(HashOfMarker(marker.key));
  std::ranges::sort(hashes);
}

// The markers are the record's last part.
void AddMarkers(pb::Record& record, std::span<const Marker> markers,
                std::span<const Marker> expected) {
  if (markers.empty() && expected.empty()) return;
  SetHashes(*record.mutable_markers(), markers);
  SetHashes(*record.mutable_read_markers(), expected);
  pb::Target& target = *record.add_targets();
  Fill(*target.mutable_bucket(), kMarkerBucket);
  target.set_last_part(markers.empty() ? -1 : INT32_MAX);
  if (markers.empty()) return;
  pb::Part& part = *record.add_parts();
  part.set_number(INT32_MAX);
  part.set_target(record.targets_size() - 1);
  part.set_batch(MakeMarkerPart(markers).batch);
}

class Attempt {
 public:
  Attempt(const Context& context, Submission submission)
      : context_(context),
        peers_(context.peers),
        submission_(std::move(submission)),
        record_(submission_.record) {
    bytes_ = record_.staged().size() + record_.ByteSizeLong();
    AddMarkers(record_, submission_.markers, submission_.expected);
    buckets_ = BucketsOf(record_);
  }

  Submitted Run() {
    const Result<pb::Decision> decision = Prepare().and_then([&] { return Commit(); });
    if (decision) return {Apply(*decision)};
    // Otherwise the leaders ask the commit log, once these sessions have ended.
    if (!in_doubt_) Release(participants_.size());
    return {std::unexpected(decision.error()), !in_doubt_};
  }

 private:
  Status Apply(const pb::Decision& decision) {
    pb::Application application;
    application.set_id(record_.id());
    *application.mutable_decision() = decision;
    const auto lost = ApplyAtLeaders(peers_, application, buckets_);
    if (!lost)
      return Fail(Errc::kUnfinished, "the write is committed, but cannot be read yet: {}",
                  lost.error().message);
    // If either fails, the commit log's leader goes over the record again.
    if (coordinator_) std::ignore = coordinator_->Ask<Nothing>("finished", Nothing());
    if (IsInternal(buckets_.front())) Release(1);
    return *lost ? Fail(Errc::kDamaged, "{}", **lost) : Status();
  }

  // One that this node leads spares a round trip.
  Status ChooseLog() {
    const Topology& topology = peers_.topology();
    const std::vector<BucketId> logs = topology.CommitLogs();
    const int32_t min_in_sync = context_.min_in_sync();
    const size_t first = record_.id() % logs.size();
    const size_t chosen = std::ranges::min(std::views::iota(0UZ, logs.size()), {}, [&](size_t i) {
      const Topology::Replicas log = topology.ReplicasOf(logs[i].storage());
      return std::tuple(log.leader == kNobody,
                        std::ssize(log.in_sync) < std::max(log.majority, min_in_sync),
                        log.leader != topology.self(), i != first);
    });
    log_ = logs[chosen];
    Fill(*log_epoch_.mutable_log(), log_);
    log_epoch_.set_epoch(topology.ReplicasOf(log_.storage()).epoch);
    log_leader_ = TRY(peers_.LeaderOf(log_));
    log_floor_ = TRY(submission_.find_floor(log_));
    return {};
  }

  [[nodiscard]] bool NeedsCheck() const {
    return std::ranges::any_of(record_.targets(), [&](const pb::Target& target) {
      const BucketId bucket = IdOf(target.bucket());
      if (target.has_read_before() || IsInternal(bucket)) return target.has_read_before();
      const auto table = context_.store.catalog().GetTable(bucket.table);
      return table &&
             MergeCheck::IsNeeded(context_.store.storage(), **table,
                                  static_cast<MergeMode>(target.merge()), bytes_, buckets_.size());
    });
  }

  // The markers first, and then one node after the other. All transactions thus take their locks in
  // the same order, and no two can wait for each other.
  Status Prepare() {
    TRY(StageAtLeaders(context_, record_, submission_.resumed));
    TRY(ChooseLog());
    std::map<std::pair<bool, ServerId>, std::set<BucketId>> groups;
    for (const BucketId& bucket : buckets_)
      groups[{!IsInternal(bucket), TRY(peers_.LeaderOf(bucket))}].insert(bucket);
    const bool checked = NeedsCheck();
    for (const auto& [group, buckets] : groups)
      TRY(PrepareAt(group.second, buckets, checked && group.first));
    return {};
  }

  Status PrepareAt(ServerId server, const std::set<BucketId>& buckets, bool checked) {
    pb::Preparation request;
    google::protobuf::RepeatedPtrField<pb::Part> parts;
    parts.Swap(record_.mutable_parts());
    *request.mutable_record() = record_;
    parts.Swap(record_.mutable_parts());
    for (const pb::Part& part : record_.parts()) {
      if (buckets.contains(IdOf(record_.targets(part.target()).bucket())))
        *request.mutable_record()->add_parts() = part;
    }
    for (const BucketId& bucket : buckets) Fill(*request.add_buckets(), bucket);
    Fill(*request.mutable_log(), log_);
    request.set_checked(checked);
    if (!submission_.resumed && !submission_.forced)
      request.set_room(bytes_ * buckets.size() / buckets_.size());
    for (const Marker& marker :
         buckets.contains(kMarkerBucket) ? submission_.expected : std::span<const Marker>()) {
      pb::Preparation::Expected& told = *request.add_expected();
      told.set_key(marker.key);
      if (marker.value) told.set_value(*marker.value);
    }

    Peers::Session session(peers_, server);
    const auto vote = TRY(session.Ask<pb::Vote>("prepare", request));
    participants_.push_back(std::move(session));
    record_.set_order(std::max(record_.order(), vote.order()));
    std::map<BucketId, int> positions;
    for (const BucketId& bucket : buckets) positions.emplace(bucket, positions.size());
    for (pb::Target& target : *record_.mutable_targets()) {
      const auto position = positions.find(IdOf(target.bucket()));
      if (position == positions.end()) continue;
      target.set_epoch(vote.epochs(position->second));
      target.set_floor(vote.floors(position->second));
    }
    return {};
  }

  Result<pb::Decision> Commit() {
    pb::Commitment request;
    *request.mutable_coordinator() = log_epoch_;
    *request.mutable_record() = record_;
    Result<pb::Decision> decision =
        coordinator_.emplace(peers_, log_leader_).Ask<pb::Decision>("commit", request);
    if (decision ||
        (decision.error().code != Errc::kNotLeader && decision.error().code != Errc::kIo))
      return decision;

    coordinator_.reset();
    pb::Inquiry inquiry;
    Fill(*inquiry.mutable_log(), log_);
    inquiry.set_id(record_.id());
    inquiry.set_since(std::to_underlying(log_floor_));
    const auto outcome = peers_.AskLeader<pb::Outcome>(log_, "inquire", inquiry, {});
    if (outcome) return outcome->has_decision() ? outcome->decision() : decision;
    in_doubt_ = true;
    return Fail(Errc::kIo, "the write may have been committed or not: {}", outcome.error().message);
  }

  void Release(size_t count) {
    // A leader that does not hear it asks the commit log.
    for (Peers::Session& session : participants_ | std::views::take(count))
      std::ignore = session.Ask<Nothing>("release", Nothing());
  }

  const Context& context_;
  Peers& peers_;
  Submission submission_;
  pb::Record& record_;
  uint64_t bytes_ = 0;
  std::vector<BucketId> buckets_;  // The marker bucket sorts first.

  BucketId log_;
  pb::LogEpoch log_epoch_;
  ServerId log_leader_ = kNobody;
  Offset log_floor_{};

  std::vector<Peers::Session> participants_;
  std::optional<Peers::Session> coordinator_;
  bool in_doubt_ = false;
};

}  // namespace

Status StageAtLeaders(const Context& context, const pb::Record& record, bool resumed) {
  if (!record.has_staged()) return {};
  Peers& peers = context.peers;
  std::map<ServerId, std::set<BucketId>> copies;
  for (const BucketId& bucket : BucketsOf(record)) {
    if (IsInternal(bucket)) continue;
    std::set holders{TRY(peers.LeaderOf(bucket))};
    if (!resumed) {
      // The origin's own file counts.
      holders.insert(peers.self());
      const Topology::Replicas replicas = peers.topology().ReplicasOf(bucket.storage());
      const int32_t needed = std::max(replicas.majority, context.min_in_sync());
      for (size_t i = 0; i < replicas.in_sync.size() && std::ssize(holders) < needed; ++i)
        holders.insert(replicas.in_sync[(i + record.id()) % replicas.in_sync.size()]);
      if (std::ssize(holders) < needed)
        return Fail(Errc::kTooFewReplicas,
                    "bucket {} of table {} has {} in-sync replicas, and a write needs {}",
                    bucket.index, TRY(context.store.catalog().GetTable(bucket.table))->path,
                    replicas.in_sync.size(), needed);
      holders.erase(peers.self());
    }
    for (const ServerId server : holders) copies[server].insert(bucket);
  }
  const auto stage = [&](ServerId server) -> Status {
    pb::PartsRequest request;
    request.set_transaction(record.staged().transaction());
    const TargetSet targets = StagedTargets(
        record, [&](const BucketId& bucket) { return copies.at(server).contains(bucket); });
    request.mutable_targets()->Assign(targets.begin(), targets.end());
    request.set_source(peers.self());
    // They may have lain on a disk for days, and damage must come to light before the commit.
    request.set_verify(resumed);
    TRY(Peers::Session(peers, server).Ask<Nothing>("stage", request));
    return {};
  };
  std::vector<std::future<Status>> outcomes;
  for (const ServerId server : copies | std::views::keys)
    outcomes.push_back(
        std::async(outcomes.empty() ? std::launch::deferred : std::launch::async, stage, server));
  for (std::future<Status>& outcome : outcomes) TRY(outcome.get());
  return {};
}

Submitted Submit(const Context& context, Submission submission) {
  return Attempt(context, std::move(submission)).Run();
}

}  // namespace freshet::transaction
