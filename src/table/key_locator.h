#pragma once

#include <memory>
#include <string>
#include <vector>

#include "catalog/catalog.h"
#include "format/key_codec.h"
#include "format/kv_batch.h"

namespace freshet {

// Says where the keys that a client has encoded belong. Clients do not all hash alike, so the
// server does not trust the bucket that they name. Not thread-safe.
class KeyLocator {
 public:
  // A key's bucket, and the bytes that it is stored under there.
  struct Home {
    bool operator==(const Home&) const = default;

    int32_t bucket = 0;
    std::string_view key;
  };

  // The table has a primary key.
  static Result<KeyLocator> ForKeys(std::shared_ptr<const TableInfo> table);
  // For the keys of prefix lookups.
  static Result<KeyLocator> ForPrefixes(std::shared_ptr<const TableInfo> table);

  // Has Locate() give the buckets of that one's generation. Until then they are a first one's.
  Status UseGenerationOf(const BucketId& bucket);
  // The result borrows from `key`, and from this until the next call.
  Result<Home> Locate(std::string_view key);
  // Whether every one of them is at home in that bucket.
  Result<bool> AllBelong(const auto& keys, const BucketId& bucket) {
    TRY(UseGenerationOf(bucket));
    for (const std::string_view key : keys) {
      if (TRY(Locate(key)) != Home{bucket.index, key}) return false;
    }
    return true;
  }
  // The same for a batch of writes. It refuses the upsert of a key that has a time with more digits
  // than its column, as SQL, subscribers and the lake could not tell it from its neighbours.
  Result<bool> CheckBatch(KvBatchReader batch, const BucketId& bucket);

 private:
  static Result<KeyLocator> Make(std::shared_ptr<const TableInfo> table,
                                 decltype(KeyCodec::ForPrefix) make_codec);
  Status Use(const Generation& generation);
  Status CheckTimes(std::string_view key);

  std::shared_ptr<const TableInfo> table_;
  KeyCodec key_codec_;
  KeyCodec bucket_codec_;
  Generation generation_;
  bool is_bucket_key_ = false;  // Whether the two codecs give the same bytes.
  bool has_binary_ = false;     // Whether a key may lack its padding.
  std::vector<size_t> times_;   // The key's TIME and timestamp columns.
  std::vector<Value> values_;
  std::string padded_key_;
  std::string bucket_key_;
};

// Fails with kBusy while an upgrade is moving the table's rows to their keys' buckets.
Status CheckKeysInPlace(const TableInfo& table);
// The same, after waiting for that for as long as a statement waits for a failover. It passes over
// a table that the catalog lacks.
Status AwaitKeysInPlace(const Catalog& catalog, TableId table);

}  // namespace freshet
