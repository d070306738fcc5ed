#pragma once

#include <span>
#include <string>
#include <vector>

#include "format/key_codec.h"
#include "table/table.h"

namespace freshet {

// Makes a row of each of a bucket's keys: it has the key's and the partition's values, and nulls.
// Not thread-safe.
class KeyRows {
 public:
  // `table` outlives it.
  static Result<KeyRows> Make(const Catalog& catalog, const Table& table, const BucketId& bucket);

  // The row borrows from `key`, and from this until the next call.
  Result<std::span<const Value>> Of(std::string_view key);

 private:
  KeyCodec codec_;
  std::vector<std::string> partition_texts_;
  std::vector<std::string> partition_bytes_;
  std::vector<Value> values_;
};

}  // namespace freshet
