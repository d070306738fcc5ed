#include "cluster/transactions/term.h"

#include <spdlog/spdlog.h>

#include <ranges>

#include "cluster/remote/messages.h"

namespace freshet::cluster {
namespace {

// Shorter than that of whoever has asked, so that the reason reaches it.
constexpr Millis kTermPatience{20'000};
constexpr Millis kTermPoll{50};

std::set<TableId> TablesOf(const pb::Record& record) {
  std::set<TableId> tables;
  for (const pb::Target& target : record.targets()) tables.insert(TableId{target.bucket().table()});
  tables.erase(kMarkerBucket.table);
  return tables;
}

std::set<TableId> MarkersOf(const pb::Record& record) {
  return {std::from_range,
          record.markers() | std::views::transform([](int64_t hash) { return TableId{hash}; })};
}

std::set<TableId> LocksOf(const pb::Record& record) {
  std::set<TableId> locks = TablesOf(record);
  locks.merge(MarkersOf(record));
  return locks;
}

bool Needs(const pb::Record& record, const std::set<TableId>& locks) {
  return std::ranges::any_of(LocksOf(record), [&](TableId lock) { return locks.contains(lock); });
}

Offset FirstPartOf(const pb::Record& record, Offset position) {
  for (const pb::Staged* staged : {&record.staged(), &record.kept()}) {
    if (const OffsetRange offsets = OffsetsOf(staged->offsets()); offsets.begin < offsets.end)
      position = std::min(position, offsets.begin);
  }
  return position;
}

// It counts from a request's arrival, so that those in a queue do not each wait that long.
Lease::Time NewDeadline() { return std::chrono::steady_clock::now() + kTermPatience; }

Status ReportLoss(const Delivery& delivery, int64_t transaction) {
  if (!delivery.lost.contains(transaction)) return {};
  const Status loss = Fail(
      Errc::kDamaged, "transaction {} was committed, but a part of it could not be written: {}",
      transaction, delivery.lost.at(transaction));
  spdlog::error("{}", loss.error().message);
  return loss;
}

}  // namespace

Result<std::shared_ptr<Term>> Term::Begin(Calls& calls, LedBucket led) {
  std::shared_ptr<Term> term(new Term(calls, std::move(led)));
  TRY(term->log_.AwaitCommitted());
  const Bucket::Progress log = term->log_.progress();
  if (const auto stored = TRY(term->LookUp(Transactions::kSettledKey, {})))
    term->stored_ = ByteReader(*stored).Get<Offset>();
  // The log's loss has been accepted.
  if (term->stored_ > log.committed) TRY(term->StoreSettled(log.committed));
  TRY(term->log_.VisitRecords(std::max(term->stored_, log.start),
                              [&](Offset at, pb::Record record) {
                                term->unfinished_[record.id()] = {at, FirstPartOf(record, at),
                                                                  Timestamp(Millis(record.time()))};
                                term->stalled_.push_back(std::move(record));
                                return Status();
                              }));
  TRY(term->log_.Check());
  return term;
}

Result<std::optional<std::string>> Term::LookUp(std::string_view key, Millis patience) {
  pb::BucketRequest request = RequestFor(kMarkerBucket);
  request.add_keys(key);
  const auto found = TRY(calls_.AskLeader<pb::Values>(kMarkerBucket, "lookup", request,
                                                      {patience, [&] { return log_.Check(); }}));
  if (found.values(0).empty()) return std::nullopt;
  return TRY(DecodeMarker(found.values(0))).value;
}

Result<bool> Term::Await(Lease::Time deadline, const std::function<bool()>& done) {
  for (std::unique_lock lock(mutex_); !done(); finished_.wait_for(lock, kTermPoll)) {
    TRY(log_.Check());
    if (std::chrono::steady_clock::now() >= deadline || calls_.stop().stop_requested())
      return false;
  }
  return true;
}

Status Term::AwaitUnstalled(Lease::Time deadline, const std::set<TableId>& locks) {
  int64_t blocking = 0;
  if (TRY(Await(deadline, [&] {
        const auto found = std::ranges::find_if(
            stalled_, [&](const pb::Record& record) { return Needs(record, locks); });
        if (found != stalled_.end()) blocking = found->id();
        return found == stalled_.end();
      })))
    return {};
  return Fail(Errc::kBusy,
              "transaction {} is committed, but its buckets have not yet taken all of its rows",
              blocking);
}

Result<Bucket::Hold> Term::Open(int64_t transaction) {
  const std::scoped_lock lock(mutex_);
  if (!open_.emplace(transaction, log_.progress().committed).second)
    return Fail(Errc::kNotLeader, "an earlier attempt at transaction {} is under way", transaction);
  return Bucket::Hold(this, [this, transaction](const void*) {
    const std::scoped_lock closing(mutex_);
    open_.erase(transaction);
  });
}

Result<bool> Term::IsCommitted(int64_t transaction, Offset since) {
  const Offset start = log_.progress().start;
  bool found = false;
  TRY(log_.VisitRecords(std::max(since, start), [&](Offset, const pb::Record& record) {
    found = found || record.id() == transaction;
    return Status();
  }));
  if (!found && since < start)
    return Fail(Errc::kIo, "the commit log no longer goes back that far");
  if (found && !TRY(Await(NewDeadline(), [&] { return !unfinished_.contains(transaction); })))
    return Fail(Errc::kUnfinished, "the write is committed, but cannot be read yet");
  return found;
}

Status Term::CheckExpected(const pb::Commitment& request) {
  for (const pb::Commitment::Expected& expected : request.expected()) {
    const Marker marker{expected.key(),
                        expected.has_value() ? std::optional(expected.value()) : std::nullopt};
    TRY(freshet::CheckExpected(marker, TRY(LookUp(marker.key, kTermPatience))));
  }
  return {};
}

Status Term::Commit(pb::Commitment request) {
  Job job{std::move(*request.mutable_record())};
  if (!request.forced()) TRY(calls_.context.node.Admit(0));
  const Lease::Time deadline = NewDeadline();
  const Bucket::Hold markers = markers_.Hold(MarkersOf(job.record));
  TRY(AwaitUnstalled(deadline, MarkersOf(job.record)));
  TRY(CheckExpected(request));
  Delivery delivery(calls_, log_, kTermPatience);
  TRY(delivery.Survey(job.record, request.forced()));

  const std::set<TableId> tables = TablesOf(job.record);
  const bool fenced = delivery.NeedsFence(job.record);
  const bool alone = fenced || job.record.has_staged();
  tables_.Take(tables, alone ? nullptr : &job, [&](std::span<Job* const> shared) {
    const std::vector<Job*> jobs = alone ? std::vector{&job} : std::vector(std::from_range, shared);
    const Status ready = AwaitUnstalled(deadline, tables).and_then([&] {
      return fenced ? delivery.Fence(job.record) : Status();
    });
    std::vector<Job*> open;
    for (Job* each : jobs) {
      each->outcome = ready;
      for (const pb::Target& target : each->record.targets()) {
        if (each->outcome)
          each->outcome = CheckStillOpen(calls_.context.node.catalog(), IdOf(target.bucket()));
      }
      if (each->outcome) open.push_back(each);
    }
    if (!open.empty()) CommitTogether(open, delivery);
  });
  return job.outcome;
}

void Term::CommitTogether(std::span<Job* const> jobs, Delivery& delivery) {
  const Timestamp now = calls_.context.node.storage().clock.Now();
  std::vector<const pb::Record*> records;
  std::unique_lock lock(mutex_);
  const Offset position = log_.progress().committed;
  for (Job* job : jobs) {
    job->record.set_time(now.time_since_epoch().count());
    unfinished_[job->record.id()] = {position, FirstPartOf(job->record, position), now};
    records.push_back(&job->record);
  }
  lock.unlock();
  const Status written = log_.Write(records);
  const Status applied = written.and_then([&] { return delivery.Apply(records); });
  lock.lock();
  for (Job* job : jobs) {
    if (applied || !written) {
      NoteFinished(job->record.id());
      job->outcome = written.and_then([&] { return ReportLoss(delivery, job->record.id()); });
      continue;
    }
    stalled_.push_back(job->record);
    // Whoever has asked can wait for the next term.
    job->outcome = log_.Check().and_then([&]() -> Status {
      return Fail(Errc::kUnfinished, "the write is committed, but cannot be read yet: {}",
                  applied.error().message);
    });
  }
  finished_.notify_all();
}

Result<Bucket::Hold> Term::HoldTurn(const std::set<TableId>& tables) {
  const Lease::Time deadline = NewDeadline();
  Bucket::Hold turn = tables_.Hold(tables);
  TRY(AwaitUnstalled(deadline, tables));
  return turn;
}

Result<std::optional<std::string>> Term::FindMarker(std::string_view key) {
  const Lease::Time deadline = NewDeadline();
  // Whoever has asked for a commit may have died since, so nobody else can tell that it is under
  // way.
  if (!markers_.Hold({HashOfMarker(key)}, deadline))
    return Fail(Errc::kBusy, "a transaction with {} is being committed", key);
  TRY(AwaitUnstalled(deadline, {HashOfMarker(key)}));
  return LookUp(key, kTermPatience);
}

Status Term::Finish() {
  Status all;
  std::set<TableId> blocked;
  std::unique_lock lock(mutex_);
  for (auto next = stalled_.begin(); next != stalled_.end();) {
    const auto record = next++;
    lock.unlock();
    Delivery delivery(calls_, log_, {});
    delivery.again = true;
    const bool may_go = !Needs(*record, blocked);
    const Status applied = may_go ? delivery.Apply(std::array{&std::as_const(*record)}) : Status();
    if (all) all = applied;
    // It has been logged, and nobody is waiting to hear of it.
    std::ignore = ReportLoss(delivery, record->id());
    lock.lock();
    if (!may_go || !applied) {
      blocked.merge(LocksOf(*record));
      continue;
    }
    NoteFinished(record->id());
    stalled_.erase(record);
    finished_.notify_all();
  }
  return all;
}

void Term::NoteFinished(int64_t transaction) {
  const Unfinished was = unfinished_.extract(transaction).mapped();
  if (was.parts < was.record) applied_.emplace(log_.progress().committed, was.parts);
}

Offset Term::FirstNeeded() const {
  Offset first = log_.progress().committed;
  for (const Offset offset : applied_ | std::views::values) first = std::min(first, offset);
  for (const Offset offset : open_ | std::views::values) first = std::min(first, offset);
  for (const Unfinished& each : unfinished_ | std::views::values)
    first = std::min(first, each.parts);
  return first;
}

Status Term::StoreSettled(Offset settled) {
  std::string value;
  Put<Offset>(value, settled);
  pb::Record outside;
  outside.set_time(calls_.context.node.storage().clock.Now().time_since_epoch().count());
  pb::Target& target = *outside.add_targets();
  Fill(*target.mutable_bucket(), kMarkerBucket);
  target.set_floor(INT64_MAX);
  outside.add_parts()->set_batch(
      MakeMarkerPart(std::array{Marker{Transactions::kSettledKey, value}}).batch);
  TRY(Delivery(calls_, log_, {}).Apply(std::array{&std::as_const(outside)}));
  stored_ = settled;
  return {};
}

Status Term::Settle() {
  std::unique_lock lock(mutex_);
  Offset settled = log_.progress().committed;
  Transactions::Unsettled next{Offset{INT64_MAX}, calls_.context.node.storage().clock.Now()};
  for (const Unfinished& each : unfinished_ | std::views::values) {
    settled = std::min(settled, each.record);
    next.time = std::min(next.time, each.time);
  }
  if (settled_ && settled == stored_) {
    unsettled_.time = next.time;
    return {};
  }
  lock.unlock();
  // A record that was in doubt is no longer among the unfinished.
  TRY(log_.Check());

  pb::BucketRequest request = RequestFor(kMarkerBucket);
  request.add_keys(Transactions::kPreparedPrefix);
  const auto prepared =
      TRY(calls_.AskLeader<pb::Values>(kMarkerBucket, "prefix", request, {.time = {}}));
  for (const std::string& value : prepared.values())
    next.records = FirstPartOf(TRY(ParseRecord(*TRY(DecodeMarker(value)).value)), next.records);
  if (settled > stored_) TRY(StoreSettled(settled));
  settled_ = true;
  lock.lock();
  applied_.erase(applied_.begin(), applied_.upper_bound(stored_));
  // A prepared transaction that has got or lost its marker meanwhile is among these.
  next.records = std::min({next.records, stored_, FirstNeeded()});
  unsettled_ = next;
  return {};
}

Transactions::Unsettled Term::unsettled() const {
  const std::scoped_lock lock(mutex_);
  return unsettled_;
}

}  // namespace freshet::cluster
