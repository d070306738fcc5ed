#include "simulation/etcd.h"

namespace freshet::simulation {

class SimEtcd::Client final : public Etcd {
 public:
  Client(SimEtcd& store, ServerId self) : store_(store), self_(self) {}

  Result<Snapshot> Load() override {
    return Call([&]() -> Result<Snapshot> {
      return Snapshot{{std::from_range, store_.entries_ | std::views::values}, store_.revision_};
    });
  }

  Result<Entry> Get(const std::string& key) override {
    return Call([&]() -> Result<Entry> { return store_.Find(key); });
  }

  Result<int64_t> Commit(std::span<const Transaction> transactions,
                         const Transaction& envelope) override {
    return Call([&] { return store_.Commit(transactions, envelope); });
  }

  Status Watch(int64_t after, const std::stop_token& stop,
               const std::function<Status(Snapshot)>& absorb) override {
    const std::stop_callback on_stop(stop, [&] { Wake(&store_); });
    while (!stop.stop_requested()) {
      const auto next = store_.changes_.upper_bound(after);
      if (next == store_.changes_.end()) {
        Wait(&store_);
        continue;
      }
      TRY(Travel(Now() + kTimeout));
      after = next->first;
      TRY(absorb({next->second, after}));
    }
    return {};
  }

  Result<int64_t> Grant(Millis duration) override {
    return Call([&]() -> Result<int64_t> { return store_.NewLease(duration); });
  }

  Result<bool> Renew(int64_t lease, Millis timeout) override {
    const auto renew = [&]() -> Result<bool> {
      const auto found = store_.leases_.find(lease);
      if (found == store_.leases_.end()) return false;
      found->second.expiry = Now() + found->second.duration;
      return true;
    };
    return Call(renew, timeout);
  }

  Status Revoke(int64_t lease) override {
    return Call([&] { return store_.Revoke(lease), Status(); });
  }

  Result<bool> IsFull() override {
    return Call([]() -> Result<bool> { return false; });
  }

 private:
  static constexpr Millis kTimeout{2000};

  Status Travel(Time deadline) {
    SleepFor(Network::Latency());
    if (store_.network_.AwaitLink(self_, Network::kEtcd, deadline)) return {};
    return Fail(Errc::kBusy, "etcd does not answer");
  }

  template <typename Answer>
  std::invoke_result_t<Answer> Call(const Answer& answer, Time timeout = kTimeout) {
    const Time deadline = Now() + timeout;
    TRY(Travel(deadline));
    auto reply = answer();
    TRY(Travel(deadline));
    return reply;
  }

  SimEtcd& store_;
  const ServerId self_;
};

std::unique_ptr<cluster::Etcd> SimEtcd::ClientOf(ServerId server) {
  return std::make_unique<Client>(*this, server);
}

cluster::Etcd::Entry SimEtcd::Find(const std::string& key) const {
  return entries_.contains(key) ? entries_.at(key) : Etcd::Entry{key};
}

bool SimEtcd::Holds(const Etcd::Transaction& transaction) const {
  return std::ranges::all_of(transaction.conditions, [&](const Etcd::Condition& condition) {
    using enum Etcd::Condition::Field;
    const Etcd::Entry entry = Find(condition.key);
    if (condition.field == kModifiedSince) return entry.modified >= condition.revision;
    return (condition.field == kCreated ? entry.created : entry.modified) == condition.revision;
  });
}

void SimEtcd::Apply(std::span<const Etcd::Transaction* const> transactions) {
  const int64_t revision = revision_ + 1;
  for (const Etcd::Transaction* transaction : transactions) {
    for (const auto& [key, value] : transaction->changes) {
      const int64_t created = Find(key).created;
      if (!value && created == 0) continue;
      leases_of_keys_[key] = value ? transaction->lease : 0;
      entries_.erase(key);
      const Etcd::Entry& entry = changes_[revision].emplace_back(
          key, value, value && created == 0 ? revision : created, revision);
      if (value) entries_[key] = entry;
      revision_ = revision;
    }
  }
  Wake(this);
}

Result<int64_t> SimEtcd::Commit(std::span<const Etcd::Transaction> transactions,
                                const Etcd::Transaction& envelope) {
  if (!Holds(envelope)) return Fail(Errc::kConflict, "etcd has changed meanwhile");
  std::vector applied{&envelope};
  std::set<std::string> keys;
  for (const Etcd::Transaction& transaction : transactions) {
    for (const MetaStore::Change& change : transaction.changes) {
      if (!keys.insert(change.key).second) Abort("a request to etcd changes a key twice");
    }
    if (!Holds(transaction)) continue;
    if (transaction.lease != 0 && !leases_.contains(transaction.lease))
      return Fail(Errc::kBusy, "requested lease not found");
    applied.push_back(&transaction);
  }
  Apply(applied);
  return applied.size() > 1 ? revision_ : 0;
}

int64_t SimEtcd::NewLease(Time duration) {
  const int64_t lease = ++last_lease_;
  leases_[lease] = {duration, Now() + duration};
  Spawn(process_, [this, lease] {
    while (leases_.contains(lease) && Now() < leases_.at(lease).expiry)
      SleepFor(leases_.at(lease).expiry - Now());
    Revoke(lease);
  });
  return lease;
}

void SimEtcd::Revoke(int64_t lease) {
  leases_.erase(lease);
  Etcd::Transaction removal;
  for (const auto& [key, its_lease] : leases_of_keys_) {
    if (its_lease == lease) removal.changes.push_back({key});
  }
  Apply(std::array{&std::as_const(removal)});
}

}  // namespace freshet::simulation
