#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "format/batch_records.h"
#include "format/kv_batch.h"
#include "keys/key_index.h"
#include "log/annex.h"
#include "table/row_merger.h"
#include "table/table.h"

// The two directions between a primary-key table's rows and its log.
namespace freshet {

// Applies one batch of writes to a key index, uncommitted, and builds the one log batch that
// records what changed. It borrows its arguments.
class ChangelogWriter {
 public:
  using NextId = std::function<Result<int64_t>()>;

  // The batch will start at `base`. `next_id` gives auto-increment values.
  ChangelogWriter(const Table& table, RowMerger merger, KeyIndex& index, Offset base,
                  size_t max_bytes, NextId next_id);

  // After a failure the caller truncates the index at `base`.
  Status Write(KvBatchReader& batch);

  BatchBuilder& batch() { return batch_; }
  [[nodiscard]] const Annotation& annotation() const { return annotation_; }

 private:
  Status Upsert(const KvRecord& record, SchemaId schema);
  Status Delete(std::string_view key);
  // Writes `row`, whose fields are in `new_`, over `old`, whose fields are in `old_`.
  Status Replace(std::string_view key, const KeyEntry* old, std::string_view row);
  // Columns that the row's schema lacks are null.
  Status Decode(SchemaId schema, std::string_view row, std::vector<Value>& values) const;
  std::string_view Encode(std::span<const Value> values, std::string& space) const;
  // Logs the old row, whose fields are in `old_`.
  Status AddOld(ChangeType change, const KeyEntry& old);

  const Table& table_;
  const TableFormat& format_;
  RowMerger merger_;
  KeyIndex& index_;
  Offset base_;
  NextId next_id_;
  BatchBuilder batch_;
  Annotation annotation_;
  std::vector<Value> old_;
  std::vector<Value> new_;
  std::string merged_;
  std::string widened_;
  std::string value_;
};

// Applies and commits a batch that a ChangelogWriter made.
Status ReplayChangelog(const Table& table, const BatchHeader& header, std::string_view batch,
                       const Annotation& annotation, KeyIndex& index);

}  // namespace freshet
