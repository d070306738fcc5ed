#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <map>

#include "table/bucket.h"

namespace freshet {

// Tries a transaction's writes against the stored rows before its commit, so that applying them
// cannot fail on the data afterwards. That could happen in two ways: a DECIMAL sum or product
// overflows, or an INT auto-increment column runs out of values. Not thread-safe.
//
// The caller keeps other writers from the buckets, from the first call until the parts are applied.
class MergeCheck {
 public:
  // Whether a transaction of that many bytes, to that many buckets, can fail so in the table.
  static bool IsNeeded(const Storage& storage, const TableInfo& table, MergeMode merge,
                       uint64_t bytes, size_t buckets);

  // It takes up to `max_bytes` of the rows' memory. Keys beyond that are checked by an upper bound.
  // `storage` outlives it.
  MergeCheck(Storage& storage, uint64_t max_bytes)
      : storage_(storage), charge_(storage.rows.all), max_bytes_(max_bytes) {}
  explicit MergeCheck(Storage& storage) : MergeCheck(storage, storage.budget.loads()) {}

  // Takes each bucket's parts in their order, and reserves their auto-increment values if few are
  // left. The bucket outlives it. Fails with kMalformed for a write that would fail, or with
  // kTooLarge if it cannot tell.
  Status Add(Bucket& bucket, const WriteBatch& batch, const WriteMode& mode);

 private:
  // What the parts so far would make of a bucket.
  struct Outcome {
    // By key, a row with only the columns that can overflow. It is empty after a delete.
    boost::unordered_flat_map<std::string, std::string> rows;
    int64_t new_rows = 0;
    bool has_unnoted_deletes = false;  // Of keys that are not among the rows.
  };
  // For keys that are not in memory, as shares of a column's range. Keys have one in common by
  // their hashes, which can only make it higher.
  struct Bound {
    double start = 0;   // The largest value that any of them starts from.
    double growth = 0;  // What all their writes add to that.
  };
  struct ById {
    bool operator()(const Bucket* a, const Bucket* b) const { return a->id() < b->id(); }
  };
  class PartCheck;

  Bound& BoundOf(std::string_view key);
  Status ReserveIfFew(const TableInfo& table);

  Storage& storage_;
  MemoryCharge charge_;
  const uint64_t max_bytes_;
  std::map<Bucket*, Outcome, ById> outcomes_;
  int64_t new_rows_ = 0;  // Of all of those.
  std::vector<Bound> bounds_;
};

}  // namespace freshet
