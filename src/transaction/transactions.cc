#include "transaction/transactions.h"

#include "transaction/combiner.h"
#include "transaction/cuts.h"
#include "transaction/housekeeping.h"
#include "transaction/locating.h"
#include "transaction/submission.h"

namespace freshet {

using transaction::PreparedKey;
using Record = transaction::pb::Record;
using ReadBefore = decltype(Transaction::read_before);

struct Transactions::Roles {
  Roles(LocalStore& store, Peers& peers, Tables& tables)
      : clock(store.storage().clock),
        context{store, peers, clock},
        cuts(context, tables, participant) {}

  // Gives the record's targets their buckets.
  Status Locate(Record& record, const ReadBefore& read_before) const {
    const std::vector targets(std::from_range,
                              record.targets() | std::views::transform(transaction::TargetOf));
    for (const auto& [target, bucket] :
         std::views::zip(*record.mutable_targets(),
                         TRY(transaction::Locate(context.store.storage(), targets)))) {
      cluster::Fill(*target.mutable_bucket(), bucket);
      if (read_before) target.set_read_before(std::to_underlying(read_before(bucket)));
    }
    return {};
  }

  // The record gets an id unless it has one.
  transaction::Submitted TryOnce(transaction::Submission submission,
                                 const ReadBefore& read_before) {
    Record& record = submission.record;
    const auto complete = [&]() -> Status {
      if (record.id() == 0) record.set_id(TRY(NewId()));
      record.set_version(transaction::kRecordVersion);
      return Locate(record, read_before);
    };
    if (Status completed = complete(); !completed) return {std::move(completed), true};
    submission.find_floor = std::bind_front(&transaction::Housekeeping::FloorOf, &housekeeping);
    return transaction::Submit(context, std::move(submission));
  }

  // Tries until no failover is in the way. An attempt that has failed is never committed, and its
  // id is not used again.
  Status Submit(transaction::Submission submission, const ReadBefore& read_before = nullptr) {
    constexpr int kTriesForPartitions = 5;
    const auto attempt = [&] {
      Status outcome = TryOnce(submission, read_before).status;
      submission.record.clear_id();
      return outcome;
    };
    for (int tries = 1;; ++tries) {
      Status committed = context.peers.Persist(attempt);
      if (committed || committed.error().code != Errc::kPartitionMissing) return committed;
      if (tries == kTriesForPartitions) return Fail(Errc::kBusy, "{}", committed.error().message);
    }
  }

  // An annotation has 0 for no transaction.
  [[nodiscard]] Result<int64_t> NewId() const {
    return TRY(context.store.catalog().NewWriterId()) + 1;
  }

  Result<Record> Seal(int64_t id, Staging& staging) {
    TRY(staging.Seal());
    if (staging.has_file()) TRY(parts.Add(id, staging.path()));
    Record record = TRY(transaction::RecordOf(id, staging));
    record.set_id(id);
    return record;
  }

  transaction::HybridClock clock;
  const transaction::Context context;
  transaction::PartStore parts{context};
  transaction::Coordinator coordinator{context};
  transaction::Participant participant{context, parts};
  transaction::Cuts cuts;
  transaction::Housekeeping housekeeping{context, parts, coordinator, participant};
  transaction::Combiner combiner{
      [this](transaction::Submission all) { return TryOnce(std::move(all), nullptr); }};
};

namespace {

bool MayBeUnapplied(const Status& committed) {
  return !committed &&
         (committed.error().code == Errc::kIo || committed.error().code == Errc::kUnfinished);
}

std::string ClaimKey(std::string_view job) { return fmt::format("claim/{}", job); }

}  // namespace

Transaction::Transaction(Transactions& owner, int64_t id)
    : owner_(owner),
      id_(id),
      files_(owner.roles_->parts.Use(id)),
      staging_(owner.store_.storage().disk,
               transaction::PartStore::PathOf(owner.store_.storage().settings, id)) {}

Transaction::~Transaction() {
  if (!needs_files_ && (staging_.has_file() || prepared_)) owner_.roles_->parts.Remove(id_);
  const MutexLock lock(owner_.mutex_);
  owner_.open_.erase(id_);
}

Status Transaction::Add(const Part& part) {
  TRY(owner_.store_.Admit(part.batch.size()));
  return staging_.Add(part);
}

Transactions::Transactions(LocalStore& store, Peers& peers, Tables& tables)
    : store_(store),
      peers_(peers),
      tables_(tables),
      roles_(std::make_unique<Roles>(store, peers, tables)) {}

Transactions::~Transactions() { StopBackground(); }

Status Transactions::Recover() {
  TRY(roles_->parts.Load());
  // What waits for room or for other nodes goes on in the background, and damage has been reported.
  const Status finished = Maintain();
  using enum Errc;
  return finished || std::ranges::contains(std::array{kDiskFull, kBusy, kNotLeader, kDamaged},
                                           finished.error().code)
             ? Status()
             : finished;
}

void Transactions::StartBackground() {
  roles_->housekeeping.Start(std::bind_front(&Transactions::RemoveMarkers, this));
}

void Transactions::StopBackground() { roles_->housekeeping.Stop(); }

Status Transactions::Maintain() { return roles_->housekeeping.FinishAndSettle(); }

Status Transactions::CheckFinished() { return roles_->coordinator.CheckFinished(); }

Status Transactions::Sweep() {
  return roles_->housekeeping.Sweep(std::bind_front(&Transactions::RemoveMarkers, this));
}

Result<std::unique_ptr<Transaction>> Transactions::Begin() {
  const int64_t id = TRY(roles_->NewId());
  auto transaction = std::make_unique<Transaction>(*this, id);
  const MutexLock lock(mutex_);
  open_.insert(id);
  return transaction;
}

std::shared_lock<std::shared_mutex> Transactions::EnterCommit() {
  const MutexLock entering(entering_);
  return std::shared_lock<std::shared_mutex>(committing_);
}

Status Transactions::Commit(Transaction& transaction) {
  if (transaction.prepared_) return Decide(transaction, true);
  if (transaction.staging_.targets().empty() && transaction.markers.empty()) return {};
  const auto committing = EnterCommit();
  transaction::Submission own{TRY(roles_->Seal(transaction.id_, transaction.staging_)),
                              transaction.markers, transaction.expected};
  const auto alone = [&] { return roles_->Submit(std::move(own), transaction.read_before); };
  const Status committed = transaction.read_before ? alone() : roles_->combiner.Commit(own, alone);
  transaction.needs_files_ = MayBeUnapplied(committed);
  return committed;
}

Status Transactions::CommitMarkers(std::vector<Marker> markers, std::vector<Marker> expected) {
  if (markers.empty()) return {};
  const auto committing = EnterCommit();
  return roles_->Submit({.markers = markers, .expected = expected});
}

// Removing them frees space, so a full disk does not stop it.
Status Transactions::RemoveMarkers(std::vector<Marker> removals, std::vector<Marker> expected) {
  const auto committing = EnterCommit();
  return roles_->Submit({.markers = removals, .expected = expected, .forced = true});
}

Status Transactions::Prepare(Transaction& transaction, Timestamp expiry) {
  // The second phase is promised the room.
  TRY(store_.Admit(transaction.staging_.bytes()));
  const auto committing = EnterCommit();
  Record record = TRY(roles_->Seal(transaction.id_, transaction.staging_));
  TRY(roles_->Locate(record, nullptr));
  for (const auto& bucket : TRY(tables_.FindBuckets(transaction::BucketsOf(record))))
    TRY(bucket->CheckOnline());
  TRY(peers_.Persist([&] { return transaction::StageAtLeaders(roles_->context, record, false); }));
  record.clear_id();
  transaction.markers.emplace_back(PreparedKey(transaction.id_), record.SerializeAsString(),
                                   expiry);
  const Status prepared =
      roles_->Submit({.markers = transaction.markers, .expected = transaction.expected});
  transaction.needs_files_ = prepared || MayBeUnapplied(prepared);
  return prepared;
}

Result<std::unique_ptr<Transaction>> Transactions::Resume(int64_t id) {
  if (const MutexLock lock(mutex_); !open_.insert(id).second)
    return Fail(Errc::kBusy, "transaction {} is being written or committed", id);
  auto transaction = std::make_unique<Transaction>(*this, id);
  transaction->needs_files_ = true;
  transaction->prepared_ = TRY(FindMarker(PreparedKey(id)));
  if (!transaction->prepared_) return nullptr;
  return transaction;
}

Status Transactions::Abort(Transaction& transaction) { return Decide(transaction, false); }

Status Transactions::Decide(Transaction& transaction, bool commit) {
  transaction.markers.push_back({PreparedKey(transaction.id_)});
  transaction.expected.push_back({PreparedKey(transaction.id_), transaction.prepared_});
  Record record = commit ? TRY(transaction::ParseRecord(*transaction.prepared_)) : Record();
  // Without the last parts' numbers, recovery reads the files to tell that none is missing.
  const bool numbered =
      std::ranges::all_of(record.targets(), &transaction::pb::Target::has_last_part);
  const auto committing = EnterCommit();
  TRY(roles_->Submit({.record = std::move(record),
                      .markers = transaction.markers,
                      .expected = transaction.expected,
                      .resumed = true}));
  transaction.needs_files_ = !numbered;
  return {};
}

Status Transactions::Unclaim(std::string_view job, std::vector<Marker> expected) {
  return RemoveMarkers({{ClaimKey(job)}}, std::move(expected));
}

Result<std::vector<Marker>> Transactions::Claim(std::string_view job) {
  std::vector claim{Marker{ClaimKey(job), fmt::to_string(TRY(roles_->NewId()))}};
  TRY(CommitMarkers(claim));
  return claim;
}

Result<std::optional<std::string>> Transactions::FindMarker(std::string_view key) {
  return transaction::AskForMarker(peers_, key, {});
}

Result<std::vector<TableView>> Transactions::ViewTables(std::span<const ViewRequest> requests) {
  return roles_->cuts.Take(requests);
}

Status Transactions::Drain(const TableInfo& table) {
  const std::vector buckets(std::from_range,
                            TRY(tables_.PartitionsOfBuckets(table)) | std::views::keys);
  const auto ask = [&](ServerId server, const std::vector<BucketId>& own) -> Status {
    TRY(Peers::Session(peers_, server)
            .Ask<transaction::Nothing>("drain", cluster::RequestFor(own)));
    return {};
  };
  return peers_.AtLeaders(buckets, ask, {});
}

bool Transactions::Fenced(TableId table) const {
  return roles_->participant.intents().Fenced(table);
}

bool Transactions::AnyFenced() const { return roles_->participant.intents().AnyFenced(); }

std::unique_lock<std::shared_mutex> Transactions::Pause() {
  const MutexLock entering(entering_);
  return std::unique_lock<std::shared_mutex>(committing_);
}

Result<std::vector<std::string>> Transactions::FilesOfPrepared() {
  // The nodes that have them may be down.
  TRY(roles_->housekeeping.ObtainPrepared([](int64_t) { return true; }));
  std::vector<std::string> prepared;
  for (const auto& [id, path] : roles_->parts.List()) {
    if (TRY(FindMarker(PreparedKey(id)))) prepared.push_back(path);
  }
  return prepared;
}

}  // namespace freshet
