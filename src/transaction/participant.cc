#include "transaction/participant.h"

#include <spdlog/spdlog.h>

#include "transaction/coordinator.h"
#include "transaction/markers.h"
#include "transaction/merge_check.h"

namespace freshet::transaction {
namespace {

constexpr size_t kKeyedBytesEachSlice = 2 << 20;

std::vector<LedBucket> LedOf(const Intents::Some& intents) {
  return {std::from_range, intents | std::views::transform(&Intent::led)};
}

// Fails with kConflict unless each key of the batch has a row from before that offset.
Status CheckUnchanged(Bucket& bucket, const WriteBatch& batch, Offset read_before) {
  const std::shared_ptr<const Table> table = bucket.table();
  return bucket.writer().VisitLatest(batch.keys(), [&](size_t, const KeyEntry* row) -> Status {
    if (row != nullptr && row->offset() < read_before) return {};
    return Fail(Errc::kConflict, "other writers keep changing the same rows of table {}",
                table->info->path);
  });
}

Status CheckStillOpen(const Catalog& catalog, const BucketId& bucket) {
  if (catalog.InCurrentGeneration(bucket) != bucket)
    return GenerationReplaced(*TRY(catalog.GetTable(bucket.table)));
  if (!bucket.partition || catalog.CheckKept(*bucket.partition, {})) return {};
  return Fail(Errc::kPartitionMissing, "the partition with id {} has just expired or been dropped",
              *bucket.partition);
}

// Notes in each intent the last of its parts that the bucket's log has from that offset on.
Status FindHeldParts(Bucket& bucket, Offset floor, const Intents::Some& intents) {
  std::map<int64_t, Intent*> by_id;
  for (const std::shared_ptr<Intent>& intent : intents)
    by_id[intent->prepared->record.id()] = intent.get();
  const auto pin = bucket.Pin();
  const Bucket::Progress log = bucket.progress();
  TRY(bucket.Visit(
      {std::max(floor, log.start), log.end}, Annotations::kRead, [&](LoggedBatch& batch) {
        if (const auto found = by_id.find(batch.annotation().transaction); found != by_id.end())
          found->second->held = batch.annotation().part;
        return true;
      }));
  return {};
}

void NoteLoss(int64_t id, const Error& error, pb::Applied& response) {
  if (response.has_lost()) return;
  response.set_lost(
      fmt::format("transaction {} was committed, but a part of it could not be written: {}", id,
                  error.message));
  spdlog::error("{}", response.lost());
}

}  // namespace

// The intents that an origin's session has prepared. They are orphans once that ends.
class Participant::Claim {
 public:
  Claim(Participant& owner, Intents::Some intents) : intents(std::move(intents)), owner_(owner) {}
  Claim(const Claim&) = delete;
  Claim& operator=(const Claim&) = delete;
  ~Claim() {
    if (!owner_.intents_.AnyLeft(intents)) return;
    intents.front()->prepared->orphan = true;
    const MutexLock lock(owner_.mutex_);
    owner_.orphans_.push_back(intents);
  }

  const Intents::Some intents;

 private:
  Participant& owner_;
};

Participant::Participant(const Context& context, PartStore& parts)
    : context_(context),
      parts_(parts),
      intents_(context),
      serving_{context.peers.Offer("prepare", *this, &Participant::AnswerPrepare),
               context.peers.Offer("release", *this, &Participant::AnswerRelease),
               context.peers.Offer("apply", *this, &Participant::AnswerApply),
               context.peers.Offer("marker", *this, &Participant::AnswerMarker),
               context.peers.Offer("drain", *this, &Participant::AnswerDrain),
               context.peers.Offer("settle", *this, &Participant::AnswerSettle)} {}

Result<std::vector<LedBucket>> Participant::FindLed(std::span<const BucketId> buckets) {
  std::vector<LedBucket> all;
  std::vector<LedBucket> elected;
  for (const BucketId& id : buckets) {
    if (!intents_.IsRestored(all.emplace_back(TRY(context_.peers.FindLed(id)))))
      elected.push_back(all.back());
  }
  if (!elected.empty()) TRY(Restore(std::move(elected)));
  return all;
}

Status Participant::Restore(std::vector<LedBucket> buckets) {
  std::vector<BucketId> inherited;
  for (const LedBucket& led : buckets) {
    if (led.epoch != Replica::kFirstEpoch) inherited.push_back(led.bucket->id());
  }
  std::vector<pb::LogStates::State> logs;
  if (!inherited.empty()) logs = TRY(SurveyLogs(context_.peers, inherited));

  // Another thread may have restored a bucket, and gone on to write it.
  const MutexLock restoring(restoring_);
  std::erase_if(buckets, [&](const LedBucket& led) { return intents_.IsRestored(led); });
  struct Inheritance {
    LedBucket led;
    Intents::Some intents;
    Offset floor{INT64_MAX};
  };
  std::map<BucketId, Inheritance> found;
  for (const LedBucket& led : buckets) found[led.bucket->id()].led = led;
  std::list<Intents::Some> orphans;
  int64_t latest = 0;
  for (pb::LogStates::State& log : logs) {
    latest = std::max(latest, log.order());
    for (pb::Record& record : *log.mutable_records()) {
      std::ranges::sort(*record.mutable_markers());
      // The record does not say whether it was checked, so it is taken to be.
      const auto prepared = std::make_shared<Prepared>(
          std::move(record), IdOf(log.coordinator().log()), true, nullptr, true);
      Intents::Some own;
      for (const pb::Target& target : prepared->record.targets()) {
        const auto heir = found.find(IdOf(target.bucket()));
        if (heir == found.end()) continue;
        auto& [led, intents, floor] = heir->second;
        floor = std::min(floor, Offset{target.floor()});
        if (intents.empty() || intents.back()->prepared != prepared)
          own.push_back(intents.emplace_back(std::make_shared<Intent>(prepared, led)));
      }
      if (!own.empty()) orphans.push_back(std::move(own));
    }
  }
  for (const auto& [led, intents, floor] : found | std::views::values) {
    if (!intents.empty()) TRY(FindHeldParts(*led.bucket, floor, intents));
  }
  for (const auto& [led, intents, floor] : found | std::views::values) {
    intents_.Restore(led, intents, latest);
    led.bucket->writer().NoteFencesRestored(led.epoch);
  }
  const MutexLock lock(mutex_);
  orphans_.splice(orphans_.end(), orphans);
  return {};
}

Status Participant::RestoreElected() {
  const uint64_t elections = context_.store.storage().counters.elections;
  if (elections == elections_restored_) return {};
  std::vector<LedBucket> elected;
  bool all = true;
  for (const std::shared_ptr<Bucket>& bucket : context_.store.buckets().All()) {
    if (!bucket->progress().lacks_fences) continue;
    const Result<int32_t> epoch = bucket->CheckServing();
    if (epoch) elected.emplace_back(bucket, *epoch);
    all = all && epoch.has_value();
  }
  TRY(Restore(std::move(elected)));
  if (all) elections_restored_ = elections;
  return {};
}

Status Participant::ResolveOrphans() {
  MutexLock lock(mutex_);
  std::list<Intents::Some> orphans = std::exchange(orphans_, {});
  lock.Unlock();
  std::map<BucketId, Error> failures;
  std::erase_if(orphans, [&](const Intents::Some& intents) {
    if (!intents_.AnyLeft(intents)) return true;
    const Prepared& prepared = *intents.front()->prepared;
    if (failures.contains(prepared.log)) return false;
    pb::Inquiry inquiry;
    Fill(*inquiry.mutable_log(), prepared.log);
    inquiry.set_id(prepared.record.id());
    const auto outcome =
        context_.peers.AskLeader<pb::Outcome>(prepared.log, "inquire", inquiry, {.time = {}});
    if (!outcome) failures.emplace(prepared.log, outcome.error());
    if (!outcome || outcome->pending()) return false;
    intents_.Remove(intents);
    return true;
  });
  lock.Relock();
  orphans_.splice(orphans_.begin(), orphans);
  return failures.empty() ? Status() : std::unexpected(failures.begin()->second);
}

Status Participant::VisitParts(std::span<const std::shared_ptr<Intent>> intents,
                               const PartVisitor& visit) {
  const pb::Record& record = intents.front()->prepared->record;
  std::map<BucketId, Intent*> by_bucket;
  for (const std::shared_ptr<Intent>& intent : intents)
    by_bucket[intent->led.bucket->id()] = intent.get();
  // For each target. A finished transaction's files may be gone, so they are read only if needed.
  std::vector<Intent*> lacking;
  std::set<BucketId> unfinished;
  for (const pb::Target& target : record.targets()) {
    const auto own = by_bucket.find(IdOf(target.bucket()));
    lacking.push_back(own == by_bucket.end() ? nullptr : own->second);
    if (lacking.back() && (!target.has_last_part() || lacking.back()->held < target.last_part()))
      unfinished.insert(own->first);
  }
  const auto take = [&](const StagedPart& part) -> Status {
    Intent* intent = lacking.at(part.target);
    if (intent == nullptr || part.number <= intent->held) return {};
    return visit(*intent, record.targets(part.target), part);
  };
  const TargetSet staged =
      StagedTargets(record, [&](const BucketId& bucket) { return unfinished.contains(bucket); });
  TRY(parts_.Obtain(record.staged().transaction(), staged));
  TRY(parts_.Read(record.staged().transaction(), staged, take));
  for (const pb::Part& part : record.parts()) TRY(take(ViewOf(part)));
  return {};
}

Status Participant::CheckRows(const Intents::Some& intents) {
  MergeCheck merges(context_.store.storage());
  TRY(VisitParts(
      intents, [&](Intent& intent, const pb::Target& target, const StagedPart& part) -> Status {
        Bucket& bucket = *intent.led.bucket;
        if (!bucket.keyed()) return {};
        const auto batch = TRY(WriteBatch::Open(*bucket.table(), part.batch, part.deletes));
        if (target.has_read_before())
          TRY(CheckUnchanged(bucket, batch, Offset{target.read_before()}));
        const Target to = TargetOf(target);
        return merges.Add(bucket, batch, {to.columns, to.merge});
      }));
  // The check has seen clients' rows that a failover or a crash could still take back.
  std::vector<LedBucket> uncommitted = LedOf(intents);
  std::erase_if(uncommitted, [](const LedBucket& led) {
    const Bucket::Progress log = led.bucket->progress();
    return log.committed == log.end;
  });
  return AwaitCommitted(context_.store.committer(), uncommitted, 0);
}

Status Participant::AnswerPrepare(pb::Preparation request, pb::Vote& response, Peers::Held& held) {
  Storage& storage = context_.store.storage();
  TRY(request.has_room() ? storage.gate.Admit(request.room()) : storage.gate.CheckOpen());
  const std::vector<LedBucket> buckets = TRY(FindLed(IdsOf(request.buckets())));
  const auto prepared = std::make_shared<Prepared>(std::move(*request.mutable_record()),
                                                   IdOf(request.log()), request.checked());
  if (prepared->record.has_staged())
    prepared->files = parts_.Use(prepared->record.staged().transaction());
  Intents::Some intents;
  for (const LedBucket& led : buckets) intents.push_back(std::make_shared<Intent>(prepared, led));

  const auto prepare = [&]() -> Status {
    TRY(intents_.Lock(intents));
    for (const pb::Preparation::Expected& expected : request.expected()) {
      const Marker marker{expected.key(),
                          expected.has_value() ? std::optional(expected.value()) : std::nullopt};
      TRY(CheckExpected(marker, TRY(LookUpMarker(*buckets.front().bucket, marker.key))));
    }
    if (request.checked()) TRY(CheckRows(intents));
    response.set_order(intents_.Propose(intents));
    const int32_t min_in_sync = context_.min_in_sync();
    for (const auto& [bucket, epoch] : buckets) {
      // Whoever closes a partition then waits for the transactions that are prepared.
      TRY(CheckStillOpen(*storage.catalog, bucket->id()));
      TRY(bucket->CheckServing(min_in_sync));
      response.add_epochs(epoch);
      response.add_floors(
          std::to_underlying(std::min(bucket->progress().committed, bucket->synced())));
    }
    return {};
  };
  const Status outcome = prepare();
  if (outcome) {
    held = std::make_shared<Claim>(*this, std::move(intents));
  } else {
    intents_.Remove(intents);
  }
  return outcome;
}

Status Participant::AnswerRelease(const Nothing& /*request*/, Nothing& /*response*/,
                                  Peers::Held& held) {
  if (held) intents_.Remove(static_cast<Claim*>(held.get())->intents);
  held.reset();
  return {};
}

Status Participant::Write(const Intents::Some& intents, Timestamp time, pb::Applied& response) {
  const int64_t id = intents.front()->prepared->record.id();
  size_t keyed_bytes = 0;
  const auto write = [&](Intent& intent, const pb::Target& target,
                         const StagedPart& part) -> Status {
    Bucket& bucket = *intent.led.bucket;
    const Target to = TargetOf(target);
    const Result<size_t> applied =
        bucket.writer().Apply(part.batch, part.deletes, {to.columns, to.merge},
                              {id, part.number, time, intent.led.epoch});
    if (!applied) {
      using enum Errc;
      const Error& error = applied.error();
      if (std::ranges::contains(std::array{kDiskFull, kIo, kNotLeader, kBusy}, error.code))
        return std::unexpected(error);
      if (error.code == kDamaged && !context_.HasOneReplica(bucket.id())) {
        bucket.replica().Condemn(error);
        return Fail(kNotLeader, "{}", error.message);
      }
      // A drop counts as having come after the commit.
      if (!IsDrop(error)) NoteLoss(id, error, response);
    }
    intent.held = part.number;
    keyed_bytes += applied.value_or(0);
    if (keyed_bytes < kKeyedBytesEachSlice) return {};
    // Only committed rows can leave the memory.
    keyed_bytes = 0;
    return Commit(intents);
  };
  const auto same_origin = [](const auto& a, const auto& b) { return a->prepared == b->prepared; };
  Intents::Some sorted = intents;
  std::ranges::stable_sort(sorted, {}, [&](const auto& intent) {
    return std::ranges::find_if(intents, std::bind_front(same_origin, intent));
  });
  for (const auto& some : sorted | std::views::chunk_by(same_origin)) {
    const Status written = VisitParts(some, write);
    if (!written && written.error().code != Errc::kDamaged) return written;
    if (!written) NoteLoss(id, written.error(), response);
  }
  intents_.NoteWritten(intents);
  return Commit(intents);
}

Status Participant::Commit(const Intents::Some& intents) {
  std::vector<LedBucket> buckets = LedOf(intents);
  std::erase_if(buckets, [&](const LedBucket& led) {
    const Status online = led.bucket->CheckOnline();
    return !online && (IsDrop(online.error()) || context_.HasOneReplica(led.bucket->id()));
  });
  const bool large = intents.back()->prepared->record.has_staged();
  TRY(AwaitCommitted(context_.store.committer(), buckets, 0,
                     large ? WriteSize::kLarge : WriteSize::kSmall));
  RowKeeper& keeper = context_.store.row_keeper();
  large ? keeper.MakeRoom() : keeper.MakeRoomAfterSmallWrite();
  return {};
}

Status Participant::AnswerApply(const pb::Application& request, pb::Applied& response,
                                Peers::Held& /*held*/) {
  // The buckets that can be written are, whatever becomes of the others.
  Status all;
  std::vector<BucketId> ids = IdsOf(request.buckets());
  std::erase_if(ids, [&](const BucketId& id) {
    const Result<LedBucket> led = context_.peers.FindLed(id);
    if (led) return false;
    const Error& error = led.error();
    if (error.code == Errc::kDamaged && context_.HasOneReplica(id)) {
      NoteLoss(request.id(), error, response);
    } else if (!IsDrop(error)) {
      all = Fail(Errc::kNotLeader, "{}", error.message);
    }
    return true;
  });
  const std::vector<LedBucket> buckets = TRY(FindLed(ids));
  if (const Intents::Some own = TRY(intents_.BeginWriting(request, buckets)); !own.empty()) {
    const Status written = Write(own, Timestamp(Millis(request.decision().time())), response);
    written ? intents_.NoteApplied(own) : intents_.NoteFailed(own, written.error());
    TRY(written);
  }
  // Readers see it by now. It is finished only once enough replicas have it.
  const int32_t min_in_sync = context_.min_in_sync();
  for (const LedBucket& led : buckets) {
    const Result<int32_t> epoch = led.bucket->CheckServing(min_in_sync);
    if (epoch == led.epoch || (!epoch && IsDrop(epoch.error()))) continue;
    return Fail(Errc::kNotLeader, "{}",
                epoch ? "the bucket has a new leader" : epoch.error().message);
  }
  return all;
}

// The marker is read under a shared lock. So no transaction that has changed it still has rows to
// write, and whoever has asked for one's commit and died has had its outcome decided.
Status Participant::AnswerMarker(const cluster::pb::Values& request, cluster::pb::Values& response,
                                 Peers::Held& /*held*/) {
  const LedBucket markers = TRY(FindLed({&kMarkerBucket, 1})).front();
  const auto reading = std::make_shared<Prepared>();
  reading->record.add_read_markers(HashOfMarker(request.values(0)));
  const Intents::Some lock{std::make_shared<Intent>(reading, markers)};
  Result<std::optional<std::string>> value = intents_.Lock(lock).and_then(
      [&] { return LookUpMarker(*markers.bucket, request.values(0)); });
  intents_.Remove(lock);
  if (markers.bucket->CheckServing() != markers.epoch && value)
    return Fail(Errc::kNotLeader, "the markers have a new leader");
  if (TRY(value)) response.add_values(**std::move(value));
  return {};
}

Status Participant::AnswerDrain(const cluster::pb::BucketsRequest& request, Nothing& /*response*/,
                                Peers::Held& /*held*/) {
  for (const LedBucket& led : TRY(FindLed(IdsOf(request.buckets())))) TRY(intents_.Drain(led));
  return {};
}

// This marker is written outside any transaction.
Status Participant::AnswerSettle(const pb::Settlement& request, Nothing& /*response*/,
                                 Peers::Held& /*held*/) {
  const StorageId log = IdOf(request.coordinator().log()).storage();
  if (context_.peers.topology().ReplicasOf(log).epoch != request.coordinator().epoch())
    return Fail(Errc::kNotLeader, "the commit log has been taken over");
  const LedBucket markers = TRY(context_.peers.FindLed(kMarkerBucket));
  TRY(context_.store.storage().gate.CheckOpen());
  TRY(markers.bucket->CheckServing(context_.min_in_sync()));
  TRY(markers.bucket->writer().Apply(
      request.batch(), {}, {},
      {.time = context_.store.storage().clock.Now(), .epoch = markers.epoch}));
  return AwaitCommitted(context_.store.committer(), {&markers, 1}, context_.min_in_sync());
}

}  // namespace freshet::transaction
