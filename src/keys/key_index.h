#pragma once

#include <boost/container_hash/hash.hpp>
#include <boost/unordered/unordered_flat_set.hpp>
#include <deque>
#include <optional>
#include <set>
#include <span>
#include <string_view>
#include <vector>

#include "base/memory_budget.h"
#include "keys/key_entry.h"
#include "keys/row_cursor.h"

namespace freshet {

// The memory of a node's rows. `unstored` counts again the part that cannot be evicted.
struct RowMemory {
  explicit RowMemory(uint64_t limit_bytes) : all(limit_bytes), unstored(limit_bytes) {}

  MemoryPool all;
  MemoryPool unstored;
};

// One bucket's rows by key: uncommitted writes, over recent rows in memory, over the store. Writes
// cost no store operation, and a row that changes often is stored once a checkpoint.
//
// Not thread-safe. An entry that it returns is valid until its next call that is not const.
class KeyIndex {
 public:
  // The number of keys that is worth giving Load() at once.
  static constexpr size_t kLoadSize = 256;

  // `store` and `memory` outlive it. `stored` is what the store says of this bucket.
  KeyIndex(KeyStore& store, RowMemory& memory, StorageId id, std::optional<KeyStore::State> stored);

  // Brings stored rows into memory. Returns how many of the leading keys, at least one, may be
  // given to Committed() and Latest() until the next Load(), Evict() or Thaw().
  Result<size_t> Load(std::span<const std::string_view> keys);
  // A key's row, or null if it has none.
  const KeyEntry* Committed(std::string_view key);
  const KeyEntry* Latest(std::string_view key);
  // Visits the committed rows whose keys start with `prefix`, in key order.
  Status Scan(std::string_view prefix, const KeyStore::Visitor& visit);
  // The committed rows as they are now. It copies those that the store lacks.
  Result<std::unique_ptr<RowCursor>> Capture();
  [[nodiscard]] int64_t unstored_bytes() const { return unstored_bytes_; }
  // How many rows are committed.
  [[nodiscard]] int64_t row_count() const { return row_count_; }

  // Adds an uncommitted row, or a deletion if `value` is empty. Offsets rise from call to call.
  // `replaces` says that the key had a row.
  void Put(std::string_view key, std::string_view value, Offset offset, bool replaces);
  // The same for one that the next call will commit, so that nothing looks for it meanwhile.
  void Replay(std::string_view key, std::string_view value, Offset offset, bool replaces);
  // Takes back the uncommitted writes from `offset` onward.
  void Truncate(Offset offset);
  // Commits the writes before `offset`.
  void Commit(Offset offset);
  [[nodiscard]] Offset committed() const { return committed_; }

  // Whether the store is behind the committed offset.
  [[nodiscard]] bool changed() const { return committed_ != stored_end_; }
  // The committed changes. Another thread may read them until Thaw(), while the index is in use.
  KeyStore::Delta Freeze();
  void Thaw(bool stored);

  // Looks at up to `count` of the rows that the store has too, and drops those not used of late.
  // Returns how many it looked at.
  size_t Evict(size_t count);

 private:
  struct ByKey {
    using is_transparent = void;
    static std::string_view Key(std::string_view key) { return key; }
    static std::string_view Key(const KeyEntry* entry) { return entry->key(); }
  };
  struct Hash : ByKey {
    using is_avalanching = std::true_type;
    size_t operator()(const auto& a) const { return boost::hash<std::string_view>()(Key(a)); }
  };
  struct Equal : ByKey {
    bool operator()(const auto& a, const auto& b) const { return Key(a) == Key(b); }
  };
  struct Less : ByKey {
    bool operator()(const auto& a, const auto& b) const { return Key(a) < Key(b); }
  };
  using Entries = std::vector<KeyEntry::Ptr>;
  using Lookup = boost::unordered_flat_set<KeyEntry*, Hash, Equal>;

  static void Enlist(Entries& list, KeyEntry::Ptr entry, KeyEntry::State state);
  KeyEntry::Ptr TakeClean(const KeyEntry& entry);
  void PrefetchReplaced();
  // Adds it to `rows_`, unless that has its key.
  std::pair<Lookup::iterator, bool> Insert(KeyEntry* entry);
  void Rehash();
  void Apply(KeyEntry::Ptr entry);
  void Account();

  KeyStore& store_;
  RowMemory& memory_;
  StorageId id_;
  Offset committed_;
  Offset stored_end_;
  Offset frozen_end_{};
  int64_t row_count_;
  // Whether every row is in memory, so that a key that is not there needs no read.
  bool complete_;

  std::deque<KeyEntry::Ptr> pending_;  // In offset order.
  Lookup latest_pending_;
  Lookup rows_;  // The entries of the three lists below, but for stale ones.
  Entries dirty_;
  Entries frozen_;
  Entries clean_;
  size_t hand_ = 0;  // Where eviction goes on in `clean_`.
  // The dirty and frozen entries. Built by a scan, and kept up until the next Thaw().
  std::optional<std::set<KeyEntry*, Less>> ordered_;

  int64_t clean_bytes_ = 0;
  int64_t unstored_bytes_ = 0;
  MemoryCharge all_charge_;
  MemoryCharge unstored_charge_;
};

}  // namespace freshet
