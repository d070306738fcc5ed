#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/encodings.h"
#include "format/table_descriptor.h"
#include "format/value.h"

namespace freshet {

// Turns some columns of a row into the bytes that clients use as its key. It borrows the table.
class KeyCodec {
 public:
  // The key that picks a row's bucket.
  static Result<KeyCodec> ForBucketKey(const TableDescriptor& table, const Encodings& encodings);
  // The key that a row is stored under: its primary key without the partition's columns.
  static Result<KeyCodec> ForStoredKey(const TableDescriptor& table, const Encodings& encodings);
  // The bucket key, encoded as the start of a stored key. Fails unless it is a start of one.
  static Result<KeyCodec> ForPrefix(const TableDescriptor& table, const Encodings& encodings);

  // The key's columns.
  [[nodiscard]] std::span<const size_t> positions() const { return positions_; }

  // Appends the key of a whole row. A null in the key is an error, and a short BINARY is padded.
  Status Encode(std::span<const Value> row, std::string& out) const;
  // Sets the key's columns of a whole row. They borrow from `key`.
  [[nodiscard]] Status Decode(std::string_view key, std::span<Value> row) const;
  // The bucket of a bucket key.
  [[nodiscard]] int32_t BucketOf(std::string_view key, int32_t bucket_count) const;

 private:
  static Result<KeyCodec> Make(const Schema& schema, std::span<const std::string> names,
                               LakeFormat lake);

  std::span<const Field> columns_;
  std::vector<size_t> positions_;
  LakeFormat lake_ = LakeFormat::kNone;
};

}  // namespace freshet
