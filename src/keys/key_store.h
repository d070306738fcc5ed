#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"
#include "keys/key_entry.h"

namespace rocksdb {
class DB;
class Env;
}  // namespace rocksdb

namespace freshet {

// The stored rows of every primary-key bucket of a node. Each bucket's rows are those of a prefix
// of its log, and are stored together with the offset at which that prefix ends.
//
// Thread-safe, except that Store() and Drop() must not overlap.
class KeyStore {
 public:
  // What has changed in one bucket since it was last stored.
  struct Delta {
    StorageId bucket;
    Offset end{};
    std::span<const KeyEntry::Ptr> entries;  // With distinct keys, in any order.
  };
  // Returns whether to go on.
  using Visitor = std::function<bool(std::string_view key, std::string_view value)>;

  static Result<std::unique_ptr<KeyStore>> Open(rocksdb::Env& env, const std::string& directory,
                                                uint64_t cache_bytes);
  ~KeyStore();

  // Where the bucket's stored prefix ends, or none if nothing was ever stored.
  Result<std::optional<Offset>> StoredEnd(StorageId bucket);
  // Adds a clean entry to `found` for each key that has a row. To bound memory it may stop early;
  // it returns how many of the leading keys it has dealt with, at least one.
  Result<size_t> Get(StorageId bucket, std::span<const std::string_view> keys,
                     std::vector<KeyEntry::Ptr>& found);
  // Visits the rows whose keys start with `prefix`, in key order.
  Status Scan(StorageId bucket, std::string_view prefix, const Visitor& visit);

  // Stores all of the deltas or none, durably. They are in the order of their buckets.
  Status Store(std::span<const Delta> deltas);
  // Removes the rows of all of an owner's buckets.
  Status Drop(int64_t owner);

  [[nodiscard]] uint64_t cache_usage() const;

 private:
  class Writer;

  KeyStore(std::unique_ptr<rocksdb::DB> db, std::string directory);
  Status Ingest(const std::function<Status(Writer&)>& fill);

  std::unique_ptr<rocksdb::DB> db_;
  std::string directory_;
  std::atomic<uint64_t> gets_ = 0;
};

}  // namespace freshet
