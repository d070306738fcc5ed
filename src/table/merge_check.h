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
  // Whether such writes to the table can fail in one of those ways.
  static bool IsNeeded(const TableInfo& table, MergeMode merge);

  // It takes up to `max_bytes` of the pool. Keys beyond that are checked by an upper bound.
  MergeCheck(MemoryPool& pool, uint64_t max_bytes) : charge_(pool), max_bytes_(max_bytes) {}
  explicit MergeCheck(Storage& storage) : MergeCheck(storage.rows.all, storage.budget.loads()) {}

  // Takes each bucket's parts in their order, and reserves the auto-increment values that they
  // need. Fails with kMalformed for a write that would fail, or with kTooLarge if it cannot tell.
  Status Add(Bucket& bucket, std::string_view batch, const WriteMode& mode);

 private:
  // What the parts so far would make of a bucket.
  struct Outcome {
    // By key, a row with only the columns that can overflow. It is empty after a delete.
    boost::unordered_flat_map<std::string, std::string> rows;
    int64_t new_rows = 0;
  };
  class PartCheck;

  // Adds to the bound of a key that is not in memory, as a share of its column's range. Returns
  // whether the key's sums still certainly fit.
  bool RaiseBound(std::string_view key, double share);

  MemoryCharge charge_;
  const uint64_t max_bytes_;
  std::map<BucketId, Outcome> outcomes_;
  // Keys share these by their hashes, which can only make a bound higher.
  std::vector<double> bounds_;
};

}  // namespace freshet
