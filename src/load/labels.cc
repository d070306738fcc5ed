#include "load/labels.h"

#include <ranges>

#include "base/background.h"
#include "catalog/stored_value.h"

namespace freshet {
namespace {

constexpr uint32_t kLabelVersion = 1;

std::string TransactionKey(int64_t id) { return fmt::format("load/{}", id); }

Status CheckLabel(const std::string& label) {
  const auto allowed = [](char c) {
    return std::isalnum(static_cast<uint8_t>(c)) != 0 || c == '-' || c == '_' || c == ':' ||
           c == '.';
  };
  if (!label.empty() && label.size() <= 128 && std::ranges::all_of(label, allowed)) return {};
  return Fail(Errc::kMalformed,
              "Label format error: a label has 1 to 128 letters, digits and any of - _ : .");
}

std::unexpected<Error> NotPrepared(const Labels::Use& use, Labels::State decision) {
  using enum Labels::State;
  if (use.state == kRunning)
    return Fail(Errc::kBusy, "transaction [{}] is prepare, not pre-committed.", use.transaction);
  if (use.state == kAborted)
    return Fail(Errc::kConflict, "transaction [{}] is already aborted. abort reason: User Abort",
                use.transaction);
  return Fail(Errc::kConflict, "transaction [{}] is already visible, {}.", use.transaction,
              decision == kVisible ? "not pre-committed" : "could not abort");
}

}  // namespace

std::unexpected<Error> LabelInUse(const std::string& label, int64_t transaction) {
  return Fail(Errc::kInUse, "Label [{}] has already been used, relate to txn [{}]", label,
              transaction);
}

Labels::Claim::~Claim() {
  const MutexLock lock(owner_.mutex_);
  if (const auto own = owner_.running_.find(key_);
      own != owner_.running_.end() && own->second == this)
    owner_.running_.erase(own);
}

std::optional<Labels::Use> Labels::Claim::FindRival() const {
  return owner_.FindStored(key_).value_or(std::nullopt);
}

Status Labels::Claim::Explain(Status outcome) const {
  if (outcome || outcome.error().code != Errc::kInUse) return outcome;
  return LabelInUse(use_.label, FindRival().value_or(Use()).transaction);
}

Status Labels::Claim::Seal(bool remember) {
  if (remember) transaction_->expected.push_back({key_});
  const MutexLock lock(owner_.mutex_);
  TRY(CheckNotStopped(stop_.get_token(), "load"));
  sealed_ = true;
  return {};
}

Status Labels::Claim::Commit(bool remember) {
  TRY(Seal(remember));
  Use done = use_;
  done.state = State::kVisible;
  if (remember) transaction_->markers.push_back(owner_.MarkerOf(key_, done));
  return Explain(owner_.backend_.transactions.Commit(*transaction_));
}

Status Labels::Claim::Prepare() {
  TRY(Seal(true));
  Use done = use_;
  done.state = State::kPrepared;
  transaction_->markers = {owner_.MarkerOf(key_, done),
                           owner_.MarkerOf(TransactionKey(done.transaction), done)};
  return Explain(
      owner_.backend_.transactions.Prepare(*transaction_, transaction_->markers[0].expiry));
}

std::chrono::steady_clock::duration Labels::LongestRunning() {
  const MutexLock lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  auto first = now;
  for (const auto& [key, claim] : running_) first = std::min(first, claim->started_);
  return now - first;
}

// A database that is made again starts with no labels.
Result<std::string> Labels::KeyOf(const std::string& database, const std::string& label) const {
  return fmt::format("label/{}/{}/{}", database,
                     TRY(backend_.catalog.GetDatabase(database)).created.time_since_epoch().count(),
                     label);
}

Marker Labels::MarkerOf(std::string key, const Use& use) const {
  std::string value = NewValue(kLabelVersion);
  Put<State>(value, use.state);
  Put<int64_t>(value, use.transaction);
  for (const std::string* text : {&use.table.database, &use.table.table, &use.label})
    PutSized(value, *text);
  return {std::move(key), std::move(value),
          backend_.storage.clock.Now() + backend_.storage.settings.label_retention};
}

Result<std::optional<Labels::Use>> Labels::FindStored(const std::string& key) const {
  const std::optional<std::string> stored = TRY(backend_.transactions.FindMarker(key));
  if (!stored) return std::nullopt;
  Use use;
  TRY(ReadValue("a load's label", kLabelVersion, *stored, [&](ByteReader& in) {
    use = {in.Get<State>(), in.Get<int64_t>()};
    for (std::string* text : {&use.table.database, &use.table.table, &use.label})
      *text = in.Sized();
  }));
  return use;
}

std::optional<Labels::Use> Labels::FindJob(const std::string& database,
                                           const std::string& label) const {
  return jobs_.FindUnfinished(database, label).transform([&](const LoadRecord& job) {
    return Use{State::kRunning, job.id, {database, job.tables.front()}, label};
  });
}

Result<std::optional<Labels::Use>> Labels::FindLabel(const std::string& database,
                                                     const std::string& label) {
  const std::string key = TRY(KeyOf(database, label));
  std::optional<Use> running = FindJob(database, label);
  if (const MutexLock lock(mutex_); running_.contains(key)) {
    running = running_.at(key)->use_;
    if (running_.at(key)->sealed_) return running;
  }
  // One that is running may be about to find that it is taken.
  return TRY(FindStored(key)).or_else([&] { return running; });
}

Result<std::optional<Labels::Use>> Labels::FindCommitted(const std::string& database,
                                                         const std::string& label) {
  return FindStored(TRY(KeyOf(database, label)));
}

Result<std::optional<Labels::Use>> Labels::FindTransaction(int64_t id) {
  std::optional<Use> running;
  MutexLock lock(mutex_);
  for (const Claim* claim : running_ | std::views::values) {
    if (claim->use_.transaction == id) running = claim->use_;
  }
  lock.Unlock();
  return TRY(FindStored(TransactionKey(id))).or_else([&] { return running; });
}

Result<std::unique_ptr<Labels::Claim>> Labels::Begin(const TablePath& table,
                                                     const std::string& label,
                                                     std::optional<Use>& earlier,
                                                     std::optional<int64_t> id) {
  TRY(CheckLabel(label));
  auto transaction = TRY(backend_.transactions.Begin());
  if (!id) id = transaction->id();
  auto claim = std::make_unique<Claim>(*this, std::move(transaction),
                                       Use{State::kRunning, *id, table, label});
  claim->key_ = TRY(KeyOf(table.database, label));
  std::optional<Use> running = FindJob(table.database, label);
  if (running && running->transaction == id) running.reset();
  if (const MutexLock lock(mutex_); !running && !running_.emplace(claim->key_, claim.get()).second)
    running = running_.at(claim->key_)->use_;
  // Whoever held it before has ended by now.
  earlier = TRY(FindStored(claim->key_)).or_else([&] { return running; });
  if (!earlier) return claim;
  return LabelInUse(label, earlier->transaction);
}

bool Labels::Stop(int64_t id) {
  const MutexLock lock(mutex_);
  const auto found = std::ranges::find(
      running_, id, [](const auto& entry) { return entry.second->use_.transaction; });
  if (found == running_.end() || found->second->sealed_) return false;
  found->second->stop_.request_stop();
  running_.erase(found);
  return true;
}

Status Labels::Decide(int64_t id, State decision) {
  const Status decided = TryToDecide(id, decision);
  // If another node has just decided it, the second try tells how.
  return decided || decided.error().code != Errc::kConflict ? decided : TryToDecide(id, decision);
}

Status Labels::TryToDecide(int64_t id, State decision) {
  if (decision == State::kAborted && Stop(id)) return {};
  // A client that has timed out asks again while its first request is still being served.
  Result<std::unique_ptr<Transaction>> transaction = backend_.transactions.Resume(id);
  for (int wait = 0; wait < 1000 && !transaction && transaction.error().code == Errc::kBusy;
       ++wait) {
    if (const auto use = TRY(FindTransaction(id));
        use && use->state != State::kPrepared && decision == State::kVisible)
      return NotPrepared(*use, decision);
    // Waiting does not help a commit that the disk is holding up.
    TRY(backend_.storage.gate.Admit(0));
    std::this_thread::sleep_for(Millis(10));
    transaction = backend_.transactions.Resume(id);
  }
  if (!transaction) return std::unexpected(transaction.error());
  std::optional<Use> use = TRY(FindTransaction(id));
  if (use && use->state != State::kPrepared) return NotPrepared(*use, decision);
  if (!use || !*transaction) return Fail(Errc::kFileMissing, "transaction [{}] not found", id);

  use->state = decision;
  std::vector<Marker>& markers = (*transaction)->markers;
  markers = {MarkerOf(TransactionKey(id), *use)};
  if (const auto key = KeyOf(use->table.database, use->label))
    markers.push_back(decision == State::kVisible ? MarkerOf(*key, *use) : Marker{*key});
  return decision == State::kVisible ? backend_.transactions.Commit(**transaction)
                                     : backend_.transactions.Abort(**transaction);
}

}  // namespace freshet
