#pragma once

#include <deque>
#include <map>
#include <memory>
#include <optional>

#include "format/batch_records.h"
#include "format/key_codec.h"
#include "format/kv_batch.h"
#include "table/part.h"
#include "table/table.h"

namespace freshet {

// Turns rows into the parts of a transaction, for the partitions and buckets that a client would
// choose. Not thread-safe.
class RowRouter {
 public:
  // `columns` and `merge` are as in WriteMode; the server's own auto-increment column is left out
  // by itself. Fails if the table takes no such write.
  static Result<RowRouter> Make(std::shared_ptr<const Table> table, std::vector<int32_t> columns,
                                MergeMode merge, Timestamp now);

  // `row` has a value for each of the table's columns, in its KV format. Of a delete only the key
  // and the sequence count. A row that is refused changes nothing, and the error names the column.
  Status Add(std::span<const Value> row, bool remove = false);
  // Adds rows that have the table's layout without taking them apart, if all are good and go to one
  // Arrow log. Otherwise it adds none, and returns false.
  bool AddColumns(const ArrowView& rows, size_t count);
  // About how much it holds.
  [[nodiscard]] size_t bytes() const { return bytes_; }
  // Hands over all that has been added.
  std::vector<Part> Take();

  // If not empty, rows of other partitions are refused.
  std::vector<std::string> only_partitions;
  // Whether a row with a null in its bucket key goes where rows without a key do, or is refused.
  bool spread_null_keys = false;
  // If set, rows without a bucket key all go there, and so keep their order.
  std::optional<int32_t> only_bucket;
  // Whether a delete is a client's: it has no sequence, and clears only the columns being written.
  bool bare_deletes = false;

 private:
  struct Open {
    std::optional<BatchBuilder> log;
    std::optional<KvBatchBuilder> keyed;
    std::string deletes;
    size_t bytes = 0;
  };
  using Buckets = std::map<int32_t, Open>;

  [[nodiscard]] Status Check(std::span<const Value> row, std::span<const size_t> positions) const;
  Result<Buckets*> FindPartition(std::span<const Value> row);
  Status EncodeKeyed(std::span<const Value> row, bool remove);
  void Seal(const std::string& partition, int32_t bucket, Open& open);

  std::shared_ptr<const Table> table_;
  Target target_;
  Timestamp now_;
  Generation generation_;  // Of the last row's partition, which `bucket_key_` is for.
  KeyCodec bucket_key_;
  KeyCodec stored_key_;
  bool stores_bucket_key_ = false;  // Whether the two codecs give the same bytes.
  std::vector<size_t> partition_key_;
  std::vector<size_t> written_;
  std::vector<size_t> identifying_;  // What a delete has.
  std::vector<std::pair<size_t, Aggregator>> aggregators_;

  std::map<std::string, Buckets> partitions_;
  std::vector<Part> sealed_;
  size_t bytes_ = 0;
  int32_t turn_ = 0;  // Modulo the bucket count, the bucket for rows without a key.
  std::string partition_;
  std::string key_;
  std::string row_;
  std::vector<Value> values_;
};

}  // namespace freshet
