#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/result.h"

namespace rocksdb {
class Env;
}

namespace freshet {

// A small, ordered, transactional key-value store. Thread-safe.
class MetaStore {
 public:
  struct Change {
    std::string key;
    std::optional<std::string> value;  // None removes the key.
  };

  using Entries = std::vector<std::pair<std::string, std::string>>;

  virtual ~MetaStore() = default;

  // Every key that starts with `prefix`, with its value, in key order.
  virtual Result<Entries> Scan(std::string_view prefix) = 0;
  // Applies all of the changes or none, durably. After a failure they are not visible, though a
  // restart may find them applied. A commit succeeds again once a full disk has room.
  virtual Status Commit(const std::vector<Change>& changes) = 0;
  // Rewrites the store's files, so that none has a value that was replaced or removed before.
  virtual Status Compact() = 0;
};

// Opens or makes the embedded store. `env` is RocksDB's view of the disk, and outlives the store.
Result<std::unique_ptr<MetaStore>> OpenRocksMetaStore(rocksdb::Env& env,
                                                      const std::string& directory);
// The same without changing its files, and with all commits failing. It reports damage at which a
// start would end the store's log.
Result<std::unique_ptr<MetaStore>> ReadRocksMetaStore(rocksdb::Env& env,
                                                      const std::string& directory);

}  // namespace freshet
