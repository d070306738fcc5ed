#include "cluster/etcd/store.h"

#include <ranges>
#include "base/random.h"

namespace freshet::cluster {
namespace {

// Each commit sets it, to a random number by which the commit is known.
constexpr auto kLastCommitKey = "last-commit";
constexpr int kTries = 4;

}  // namespace

Result<SharedStore::Following> EtcdStore::Follow(std::string prefix, Follower follower) {
  return mirror_.Follow(std::string(kPrefix) + prefix,
                        [follower = std::move(follower)](std::span<const Etcd::Entry> entries) {
                          Changes changes;
                          for (const Etcd::Entry& entry : entries)
                            changes.emplace_back(entry.key.substr(kPrefix.size()), entry.value);
                          return follower(changes);
                        });
}

Status EtcdStore::Update(const std::function<Status(Changes&)>& plan, Reach reach) {
  MutexLock lock(updating_);
  Outcome outcome = Outcome::kOvertaken;
  while (outcome == Outcome::kOvertaken) outcome = TRY(Attempt(plan));
  lock.Unlock();
  if (reach == Reach::kThisNode) return {};
  // With nothing to do, it may be because another node has just done it.
  spread_();
  return {};
}

Result<EtcdStore::Outcome> EtcdStore::Attempt(const std::function<Status(Changes&)>& plan) {
  TRY(mirror_.CheckSound());
  const int64_t seen = mirror_.Find(kLastCommitKey).modified;
  Changes changes;
  const Status planned = plan(changes);
  const std::string mark = RandomHex(16);
  std::map<std::string, std::optional<std::string>> distinct{{kLastCommitKey, mark}};
  for (auto& [key, value] : changes) distinct[std::string(kPrefix) + key] = std::move(value);
  Etcd::Transaction transaction{{{.key = kLastCommitKey, .revision = seen}}};
  for (auto& [key, value] : distinct) transaction.changes.emplace_back(key, std::move(value));

  bool unsure = false;
  const auto attempt = [&]() -> Result<Outcome> {
    Result<bool> applied = false;
    if (planned && !changes.empty()) {
      applied = mirror_.Commit({&transaction, 1});
      unsure = unsure || !applied;
      // etcd may apply the change that fills it, and still report that it is full.
      const bool full = !applied && applied.error().code == Errc::kDiskFull;
      if (!full && TRY(applied)) return Outcome::kCommitted;
    }
    // A refusal, too, must not rest on a stale copy.
    const Etcd::Entry last = TRY(mirror_.etcd().Get(kLastCommitKey));
    TRY(mirror_.Await(last.modified));
    if (last.value == mark) return Outcome::kCommitted;
    TRY(applied);
    return last.modified == seen ? Outcome::kNothingToDo : Outcome::kOvertaken;
  };
  Result<Outcome> outcome = attempt();
  for (int tries = 1; !outcome && outcome.error().code == Errc::kBusy && tries < kTries; ++tries) {
    std::this_thread::sleep_for(Millis(100) * tries);
    outcome = attempt();
  }
  if (outcome == Outcome::kOvertaken && unsure)
    return Fail(Errc::kBusy, "etcd was away, so the change may have been made or not");
  if (outcome == Outcome::kNothingToDo) TRY(planned);
  return outcome;
}

int32_t EtcdStore::CountServers() const { return layout_.Get()->CountStaying(); }

}  // namespace freshet::cluster
