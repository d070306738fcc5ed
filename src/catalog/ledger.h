#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "base/clock.h"
#include "base/ids.h"
#include "base/mutex.h"
#include "catalog/shared_store.h"

namespace freshet {

// Durable, named lists of a number for each of some buckets, each kept until a time. It holds
// producers' offsets, and the snapshots of leases. Thread-safe.
class Ledger {
 public:
  using Numbers = std::map<BucketId, int64_t>;
  struct Entry {
    Timestamp expiry;
    Numbers numbers;
  };

  // `kind` names its entries, in the store and in errors. `store` and `clock` outlive it.
  Ledger(SharedStore& store, const Clock& clock, std::string kind)
      : store_(store), clock_(clock), kind_(std::move(kind)) {}
  Status Load();

  [[nodiscard]] std::optional<Entry> Find(const std::string& name) const;
  [[nodiscard]] std::vector<std::pair<BucketId, int64_t>> AllNumbers() const;
  // Lets `change` make, change or remove an entry, with no other change in between. It may be
  // called again.
  Status Update(const std::string& name,
                const std::function<Status(std::optional<Entry>&)>& change);
  Status RemoveExpired();

  // When something that is to last this long expires.
  [[nodiscard]] Timestamp ExpiryAfter(Millis duration) const;

 private:
  [[nodiscard]] std::string Key(std::string_view name) const {
    return fmt::format("ledger/{}/{}", kind_, name);
  }

  Status Absorb(std::span<const MetaStore::Change> changes);
  [[nodiscard]] SharedStore::Changes ListExpired() const;

  SharedStore& store_;
  const Clock& clock_;
  const std::string kind_;

  mutable Mutex mutex_;
  std::map<std::string, Entry> entries_ GUARDED_BY(mutex_);
  SharedStore::Following following_;
};

}  // namespace freshet
