#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <map>
#include <memory>
#include <optional>

#include "format/key_codec.h"
#include "table/part.h"
#include "table/write_batch.h"

namespace freshet {

// Turns rows into the parts of a transaction, for the partitions and buckets that a client would
// choose. Each part has its rows as Arrow columns. Not thread-safe.
class RowRouter {
 public:
  // `columns` and `merge` are as in WriteMode; the server's own auto-increment column is left out
  // by itself. Fails if the table takes no such write.
  static Result<RowRouter> Make(std::shared_ptr<const Table> table, std::vector<int32_t> columns,
                                MergeMode merge, Timestamp now);

  // `row` has a value for each of the table's columns, in its KV format. Of a delete only the key
  // and the sequence count. A row that is refused changes nothing, and the error names the column.
  Status Add(std::span<const Value> row, bool remove = false);
  // Adds appends or upserts that have the table's layout, a column at a time. If any row is bad or
  // needs a look of its own, it adds none and returns false.
  bool AddColumns(const ArrowView& all_columns, size_t count);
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
  // A part that is being filled.
  struct Open {
    std::optional<BatchBuilder> batch;
    std::string keys;
    size_t bytes = 0;
  };
  using Partition = std::pair<const std::string, boost::unordered_flat_map<int32_t, Open>>;
  struct Destination {
    Partition* partition = nullptr;
    int32_t bucket = 0;
  };

  [[nodiscard]] Status Check(std::span<const Value> row, std::span<const size_t> positions) const;
  [[nodiscard]] bool CheckColumns(const ArrowView& rows) const;
  // Needs only the row's `routed_` columns. It leaves the stored key in `key_`.
  Result<Destination> Route(std::span<const Value> row);
  Result<Partition*> FindPartition(std::span<const Value> row);
  Status AddKeyed(std::span<const Value> row, bool remove, Open& open);
  Open& OpenPart(const Destination& to);
  // Counts what has been added to a part, and seals it once it is full.
  void Grow(const Destination& to, Open& open, size_t bytes);
  void Seal(const std::string& partition, int32_t bucket, Open& open);

  std::shared_ptr<const Table> table_;
  std::shared_ptr<const TableFormat> format_;  // Of the parts.
  // Whether a part may go into the log as it is, and so is worth compressing.
  bool may_be_logged_ = true;
  ChangeType change_ = ChangeType::kAppend;  // Of a row that is no delete.
  Target target_;
  Timestamp now_;
  Generation generation_;  // Of the last row's partition, which `bucket_key_` is for.
  KeyCodec bucket_key_;
  KeyCodec stored_key_;
  bool stores_bucket_key_ = false;  // Whether the two codecs give the same bytes.
  std::vector<size_t> partition_key_;
  std::vector<size_t> routed_;  // The columns of the partition's key and of both codecs.
  std::vector<size_t> written_;
  std::vector<size_t> identifying_;  // What a delete has.
  std::vector<std::pair<size_t, Aggregator>> aggregators_;

  std::map<std::string, Partition::second_type> partitions_;
  Partition* last_partition_ = nullptr;
  std::vector<Part> sealed_;
  size_t bytes_ = 0;
  int32_t turn_ = 0;  // Modulo the bucket count, the bucket for rows without a key.
  std::string partition_;
  std::string key_;
  std::string row_;
  std::vector<Value> values_;
};

}  // namespace freshet
