#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "format/batch_records.h"
#include "format/kv_batch.h"
#include "table/table.h"

namespace freshet {

// The keys of a changelog's batch, in the order of its records but for old images. Clients encode
// keys, so a key cannot be told from its row. `exact_row` is given where Arrow has rounded the row.
void PutChangeKey(std::string& out, std::string_view key,
                  std::optional<std::string_view> exact_row);
// Takes the next key of those. Its row is empty unless an exact one was given.
KvRecord TakeChangeKey(ByteReader& keys);

// The upserts and deletes of one batch for one bucket, whoever has made them, ready to be merged.
//
// It has two encodings. A client sends rows, as Fluss's KV batch. The server's own writers make
// columns: the changelog that the batch would cause in an empty bucket, and its keys. Where that
// turns out to be the true changelog, the log takes it as it is.
class WriteBatch {
 public:
  struct Write {
    std::string_view key;
    // In the batch's schema. That of a delete gives only its sequence. A delete without a row
    // clears only the columns that are being written.
    std::string_view row;
    bool removes = false;
  };
  // Whether the deletes of a batch of columns are without rows.
  enum class Deletes : uint8_t { kWholeRows, kBare };

  // `changelog` is a log batch in Arrow's format, and `keys` are its keys.
  static std::string EncodeColumns(std::string_view changelog, std::string_view keys,
                                   Deletes deletes);
  // Opens either encoding, which it borrows. `deletes` is as in Part.
  static Result<WriteBatch> Open(const Table& table, std::string_view encoded,
                                 std::string_view deletes = {});
  explicit WriteBatch(KvBatchReader rows, std::string_view deletes = {});

  [[nodiscard]] SchemaId schema_id() const { return schema_id_; }
  [[nodiscard]] WriterSequence from() const { return from_; }
  [[nodiscard]] size_t size() const { return keys_.size(); }
  // Of its keys and rows.
  [[nodiscard]] size_t bytes() const { return bytes_; }
  [[nodiscard]] std::span<const std::string_view> keys() const { return keys_; }
  [[nodiscard]] Write operator[](size_t i) const { return {keys_[i], rows_[i], removes_[i] != 0}; }

  // What a batch of columns has come as.
  struct Columns {
    WholeBatch changelog;
    std::string_view change_types;
    std::string_view keys;
  };
  [[nodiscard]] const std::optional<Columns>& columns() const { return columns_; }

 private:
  WriteBatch() = default;

  void Add(const Write& write);

  SchemaId schema_id_ = 0;
  WriterSequence from_;
  size_t bytes_ = 0;
  std::vector<std::string_view> keys_;
  std::vector<std::string_view> rows_;
  std::vector<uint8_t> removes_;
  std::optional<Columns> columns_;
  ByteBuffer encoded_rows_;  // Of the columns.
};

}  // namespace freshet
