#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "format/batch.h"

// The formats of primary-key tables: batches of writes, values, and batches of values.
namespace freshet {

constexpr size_t kMaxKeySize = 65'535;

struct KvRecord {
  std::string_view key;
  std::string_view row;  // Empty for a delete.
};

// Reads a batch of upserts and deletes, which it borrows.
class KvBatchReader {
 public:
  // Checks the CRC, and that the records fill the batch exactly. Rows are not looked into.
  static Result<KvBatchReader> Open(std::string_view batch);

  [[nodiscard]] bool done() const { return records_.rest().empty(); }
  KvRecord Next();

  SchemaId schema_id = 0;
  WriterSequence from;
  uint32_t count = 0;  // Of all its records.

 private:
  ByteReader records_{{}};
};

// Builds a batch of upserts and deletes.
class KvBatchBuilder {
 public:
  explicit KvBatchBuilder(SchemaId schema_id);

  void Add(const KvRecord& record);
  std::string Finish(WriterSequence from) &&;
  // Gives a finished batch to another writer or sequence.
  static void Restamp(std::string& batch, WriterSequence from);

 private:
  std::string batch_;
  int32_t count_ = 0;
};

// A value is a row behind its schema id. It is what the key index holds and lookups return.
inline void PutValue(std::string& out, SchemaId schema_id, std::string_view row) {
  Put<SchemaId>(out, schema_id);
  out.append(row);
}
inline SchemaId SchemaOfValue(std::string_view value) { return Load<SchemaId>(value.begin()); }
inline std::string_view RowOfValue(std::string_view value) {
  return value.substr(sizeof(SchemaId));
}

// The values of a batch that answers a scan. They borrow from it.
Result<std::vector<std::string_view>> SplitValueBatch(std::string_view batch);

// Builds the batch of values that answers a scan.
class ValueBatchBuilder {
 public:
  void Add(std::string_view value);
  [[nodiscard]] int32_t count() const { return count_; }
  [[nodiscard]] size_t size() const { return batch_.size(); }
  std::string Finish() &&;

 private:
  static constexpr size_t kHeaderSize = 9;

  std::string batch_ = std::string(kHeaderSize, '\0');
  int32_t count_ = 0;
};

}  // namespace freshet
