#pragma once

#include <memory>
#include <vector>

#include "base/memory_budget.h"
#include "keys/key_store.h"

namespace freshet {

// The rows that a bucket had at one moment, to be read in key order for as long as it takes: a view
// of the store, under copies of the rows that the store lacked. Not thread-safe.
class RowCursor {
 public:
  // `unstored` has distinct keys. It counts against `memory`, which outlives the cursor.
  RowCursor(std::unique_ptr<KeyStore::Reader> stored, std::vector<KeyEntry::Ptr> unstored,
            Offset end, MemoryPool& memory);

  // Where the changes after that moment start.
  [[nodiscard]] Offset end() const { return end_; }
  [[nodiscard]] int64_t footprint() const { return charge_.bytes(); }

  // Goes on from the row that `visit` last declined, and returns whether it has declined one.
  Result<bool> Visit(const std::function<bool(const KeyStore::Row&)>& visit);

 private:
  std::unique_ptr<KeyStore::Reader> stored_;
  std::vector<KeyEntry::Ptr> unstored_;  // Once sorted, the next is last.
  bool sorted_ = false;
  Offset end_;
  MemoryCharge charge_;
};

}  // namespace freshet
