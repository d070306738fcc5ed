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
class RateLimiter;
}  // namespace rocksdb

namespace freshet {

// The stored rows of every primary-key bucket of a node. Each bucket's rows are those of a prefix
// of its log, and are stored together with the offset at which that prefix ends.
//
// Thread-safe, except that Store(), Load() and Drop() must not overlap.
class KeyStore {
 public:
  // The prefix of a bucket's log that is stored.
  struct State {
    Offset end{};
    int64_t rows = 0;
  };
  struct Row {
    std::string_view key;
    std::string_view value;
    Offset offset{};
  };
  // A bucket's rows in key order, as they were when it was made. The store outlives it.
  class Reader {
   public:
    virtual ~Reader() = default;
    [[nodiscard]] virtual State state() const = 0;
    // None at the end. It is valid until Next().
    [[nodiscard]] virtual Result<std::optional<Row>> Peek() const = 0;
    virtual void Next() = 0;
  };
  using RowSink = std::function<Status(const Row&)>;

  // What has changed in one bucket since it was last stored.
  struct Delta {
    StorageId bucket;
    State state;
    std::span<const KeyEntry::Ptr> entries;  // With distinct keys, in any order.
  };
  // Returns whether to go on.
  using Visitor = std::function<bool(std::string_view key, std::string_view value)>;

  static Result<std::unique_ptr<KeyStore>> Open(rocksdb::Env& env, const std::string& directory,
                                                uint64_t cache_bytes);
  // It changes no file, and so stores nothing.
  static Result<std::unique_ptr<KeyStore>> OpenToRead(rocksdb::Env& env,
                                                      const std::string& directory);
  ~KeyStore();

  // None if nothing was ever stored.
  Result<std::optional<State>> StateOf(StorageId bucket);
  Result<std::unique_ptr<Reader>> Read(StorageId bucket);
  // Adds a clean entry to `found` for each key that has a row. To bound memory it may stop early;
  // it returns how many of the leading keys it has dealt with, at least one.
  Result<size_t> Get(StorageId bucket, std::span<const std::string_view> keys,
                     std::vector<KeyEntry::Ptr>& found);
  // Visits the rows whose keys start with `prefix`, in key order.
  Status Scan(StorageId bucket, std::string_view prefix, const Visitor& visit);

  // Stores all of the deltas or none, durably. They are in the order of their buckets.
  Status Store(std::span<const Delta> deltas);
  // The same for a bucket that it lacks, whose rows `fill` gives in key order.
  Status Load(StorageId bucket, State state, const std::function<Status(const RowSink&)>& fill);
  // Removes the rows of all of an owner's buckets.
  Status Drop(int64_t owner);
  Status Drop(StorageId bucket);

  // Makes a new folder a copy of the store, by hard links.
  Status Link(const std::string& directory);
  // Checks every block of every file.
  Status Verify();

  [[nodiscard]] uint64_t cache_usage() const;
  void LimitCompaction(uint64_t bytes_per_second);
  [[nodiscard]] rocksdb::Env& env() const;

 private:
  class Writer;

  KeyStore(std::unique_ptr<rocksdb::DB> db, std::string directory);
  Status DropRange(const std::string& begin, const std::string& end);
  Status Ingest(const std::function<Status(Writer&)>& fill);

  std::unique_ptr<rocksdb::DB> db_;
  std::string directory_;
  std::shared_ptr<rocksdb::RateLimiter> limiter_;
  std::atomic<uint64_t> gets_ = 0;
};

}  // namespace freshet
