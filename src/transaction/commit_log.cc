#include "transaction/commit_log.h"

#include "format/batch_records.h"
#include "transaction/markers.h"

namespace freshet::transaction {
namespace {

pb::Decision DecisionOf(const pb::Record& record) {
  pb::Decision decision;
  decision.set_order(record.order());
  decision.set_time(record.time());
  return decision;
}

void FillEpoch(pb::LogEpoch& told, const LedBucket& log) {
  Fill(*told.mutable_log(), log.bucket->id());
  told.set_epoch(log.epoch);
}

// Without synced writes, a bucket commits what a crash can still take back.
Offset DurableEnd(const Bucket& log) { return std::min(log.progress().committed, log.synced()); }

// The commit times follow the order, so that a read of the past has a prefix of it, unless the wall
// clock has been set back.
Timestamp TimeOf(int64_t order, Timestamp now) {
  constexpr Millis kLargestSkew{1000};
  const Timestamp time(std::chrono::floor<Millis>(std::chrono::microseconds(order)));
  return time - now <= kLargestSkew ? time : now;
}

}  // namespace

std::string CommitLog::SettledKey(const BucketId& log) {
  return log.index == 0 ? "settled" : fmt::format("settled/{}", log.index);
}

Result<std::shared_ptr<CommitLog>> CommitLog::Open(const Context& context, LedBucket led) {
  std::shared_ptr<CommitLog> log(new CommitLog(context, std::move(led)));
  cluster::pb::BucketRequest request = cluster::RequestFor(kMarkerBucket);
  request.add_keys(SettledKey(log->led_.bucket->id()));
  const auto found = TRY(Peers::Session(context.peers, TRY(context.peers.LeaderOf(kMarkerBucket)))
                             .Ask<cluster::pb::Values>("lookup", request));
  const MutexLock lock(log->mutex_);
  if (!found.values(0).empty()) {
    const Marker marker = TRY(DecodeMarker(found.values(0)));
    ByteReader in(*marker.value);
    log->settled_ = in.Get<Offset>();
    if (!in.done()) log->last_order_ = in.Get<int64_t>();
  }
  const Bucket::Progress progress = log->led_.bucket->progress();
  // The loss of the log's end has been accepted.
  if (log->settled_ > progress.committed) {
    log->settled_ = progress.committed;
    TRY(log->StoreSettled(log->settled_, log->last_order_));
  }
  log->settled_ = std::max(log->settled_, progress.start);
  TRY(log->VisitRecords({log->settled_, progress.committed},
                        [&](Offset at, pb::Record record) REQUIRES(log->mutex_) {
                          log->Note(at, std::make_shared<pb::Record>(std::move(record)), true);
                        }));
  context.clock.Observe(log->last_order_);
  TRY(log->CheckLeading());
  return log;
}

Status CommitLog::CheckLeading(int32_t min_in_sync) const {
  if (TRY(led_.bucket->CheckServing(min_in_sync)) == led_.epoch) return {};
  return Fail(Errc::kNotLeader, "the commit log has been taken over");
}

Status CommitLog::VisitRecords(OffsetRange offsets,
                               const std::function<void(Offset, pb::Record)>& visit) {
  const auto table = led_.bucket->table();
  TRY(led_.bucket->Visit(offsets, Annotations::kRead, [&](LoggedBatch& batch) -> Result<bool> {
    // Version 2 staged parts in the log, in batches that name their transaction.
    if (batch.annotation().transaction != 0) return true;
    Offset next = batch.header().base;
    TRY(ReadRecords(table->format, batch.header(), TRY(batch.ReadChecked()),
                    [&](ChangeType, std::string_view row) -> Status {
                      pb::Record record = TRY(ParseRecord(TRY(ReadInternalRow(row))));
                      if (record.order() == 0) record.set_order(std::to_underlying(next) + 1);
                      if (next >= offsets.begin) visit(next, std::move(record));
                      next = next + 1;
                      return {};
                    }));
    return true;
  }));
  return {};
}

void CommitLog::Note(Offset offset, const Record& record, bool abandoned) {
  last_order_ = std::max(last_order_, record->order());
  unfinished_[record->id()] = offset;
  unsettled_[offset] = {record, Timestamp(Millis(record->time())), record->staged().transaction(),
                        abandoned};
}

// A bucket's new leader asks for its records under the same lock, and this node has heard of the
// new epoch by then. So the new leader either learns of a record, or the record is refused here.
Status CommitLog::CheckEpochs(const pb::Record& record) const {
  for (const pb::Target& target : record.targets()) {
    if (context_.peers.topology().ReplicasOf(IdOf(target.bucket()).storage()).epoch !=
        target.epoch())
      return Fail(Errc::kNotLeader, "a bucket of transaction {} has a new leader", record.id());
  }
  return {};
}

Result<pb::Decision> CommitLog::Commit(pb::Record record) {
  const int32_t min_in_sync = context_.min_in_sync();
  const auto table = led_.bucket->table();
  MutexLock lock(mutex_);
  TRY(CheckLeading(min_in_sync));
  if (refused_.contains(record.id()))
    return Fail(Errc::kNotLeader, "transaction {} has been given up", record.id());
  TRY(CheckEpochs(record));
  context_.clock.Observe(record.order());
  record.set_order(context_.clock.Tick());
  const Timestamp time = TimeOf(record.order(), context_.store.storage().clock.Now());
  record.set_time(time.time_since_epoch().count());
  BatchBuilder batch(table->format, SIZE_MAX);
  TRY(batch.Add(ChangeType::kAppend, MakeInternalRow(record.SerializeAsString()), {}));
  const Offset offset = led_.bucket->progress().end;
  const auto [header, bytes] = batch.Finish({});
  TRY(led_.bucket->writer().Apply(bytes, {}, {}, {.time = time, .epoch = led_.epoch}));
  pb::Decision decision = DecisionOf(record);
  Note(offset, std::make_shared<pb::Record>(std::move(record)), false);
  lock.Unlock();
  const Status committed = AwaitCommitted(context_.store.committer(), {&led_, 1}, min_in_sync);
  if (committed) return decision;
  return Fail(IsFailover(committed.error()) ? Errc::kNotLeader : Errc::kIo, "{}",
              committed.error().message);
}

Result<pb::Outcome> CommitLog::Inquire(const pb::Inquiry& inquiry) {
  pb::Outcome outcome;
  MutexLock lock(mutex_);
  outcome.set_pending(unfinished_.contains(inquiry.id()));
  if (!outcome.pending()) refused_.insert(inquiry.id());
  lock.Unlock();
  if (inquiry.has_since()) {
    const Offset start = led_.bucket->progress().start;
    const Offset since{inquiry.since()};
    TRY(VisitRecords({std::max(since, start), DurableEnd(*led_.bucket)},
                     [&](Offset, const pb::Record& record) {
                       if (record.id() == inquiry.id())
                         *outcome.mutable_decision() = DecisionOf(record);
                     }));
    if (outcome.has_decision()) {
      // A record that only a minority has may yet be lost.
      TRY(CheckLeading(context_.min_in_sync()));
    } else if (outcome.pending()) {
      TRY(context_.store.storage().gate.CheckOpen());
      return Fail(Errc::kNotLeader, "the record of transaction {} is not yet committed",
                  inquiry.id());
    } else if (since < start) {
      return Fail(Errc::kIo, "the commit log no longer goes back that far");
    }
  }
  TRY(CheckLeading());
  return outcome;
}

Result<pb::LogStates::State> CommitLog::Describe(const std::set<BucketId>& buckets) const {
  pb::LogStates::State state;
  FillEpoch(*state.mutable_coordinator(), led_);
  const auto is_wanted = [&](const pb::Target& target) {
    return buckets.contains(IdOf(target.bucket()));
  };
  MutexLock lock(mutex_);
  Timestamp time = context_.store.storage().clock.Now();
  for (const Entry& entry : unsettled_ | std::views::values) {
    time = std::min(time, entry.time);
    if (entry.staged != 0) state.add_staged(entry.staged);
    if (entry.record && std::ranges::any_of(entry.record->targets(), is_wanted))
      *state.add_records() = *entry.record;
  }
  state.set_settled(std::to_underlying(settled_));
  state.set_time(time.time_since_epoch().count());
  state.set_order(last_order_);
  lock.Unlock();
  TRY(CheckLeading());
  return state;
}

void CommitLog::NoteFinished(int64_t id) {
  const MutexLock lock(mutex_);
  if (const auto found = unfinished_.extract(id)) unsettled_.at(found.mapped()).record.reset();
}

void CommitLog::Abandon(int64_t id) {
  const MutexLock lock(mutex_);
  if (unfinished_.contains(id)) unsettled_.at(unfinished_.at(id)).abandoned = true;
}

std::vector<CommitLog::Record> CommitLog::Abandoned() const {
  // After the epoch, another leader's records may be committed at the same offsets.
  const Offset committed = DurableEnd(*led_.bucket);
  if (!CheckLeading()) return {};
  std::vector<Record> records;
  const MutexLock lock(mutex_);
  for (const auto& [offset, entry] : unsettled_) {
    if (entry.record && entry.abandoned && offset < committed) records.push_back(entry.record);
  }
  return records;
}

Status CommitLog::CheckFinished() const {
  const MutexLock lock(mutex_);
  if (unfinished_.empty()) return {};
  return Fail(Errc::kBusy,
              "transaction {} is committed, but the disk has not yet taken all of its rows",
              unfinished_.begin()->first);
}

Status CommitLog::StoreSettled(Offset settled, int64_t order) {
  std::string value;
  Put<Offset>(value, settled);
  Put<int64_t>(value, order);
  pb::Settlement request;
  FillEpoch(*request.mutable_coordinator(), led_);
  request.set_batch(MakeMarkerPart(std::array{Marker{SettledKey(led_.bucket->id()), value}}).batch);
  TRY(Peers::Session(context_.peers, TRY(context_.peers.LeaderOf(kMarkerBucket)))
          .Ask<Nothing>("settle", request));
  return {};
}

Status CommitLog::Settle() {
  MutexLock lock(mutex_);
  Offset settled = settled_;
  for (const auto& [offset, entry] : unsettled_) {
    if (entry.record) break;
    settled = offset + 1;
  }
  if (settled == settled_) return {};
  const int64_t order = last_order_;
  lock.Unlock();
  TRY(StoreSettled(settled, order));
  lock.Relock();
  settled_ = settled;
  unsettled_.erase(unsettled_.begin(), unsettled_.lower_bound(settled));
  return {};
}

}  // namespace freshet::transaction
