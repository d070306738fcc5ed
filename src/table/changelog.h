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

// A bucket's views by key. Tombstones hold the sequence at which each deleted key went, so that an
// older write cannot bring it back; only a table with a sequence column has them.
struct KeyViews {
  void ForEach(const auto& work) const {
    if (rows) work(*rows);
    if (tombstones) work(*tombstones);
  }

  std::unique_ptr<KeyIndex> rows;  // Null for a log table.
  std::unique_ptr<KeyIndex> tombstones;
};

// Applies one batch of writes to a key index, uncommitted, and builds the one log batch that
// records what changed. It borrows its arguments.
class ChangelogWriter {
 public:
  using NextId = std::function<Result<int64_t>()>;

  // The batch will start at `base`. `next_id` gives auto-increment values.
  ChangelogWriter(const Table& table, RowMerger merger, const KeyViews& views, Offset base,
                  size_t max_bytes, NextId next_id);

  // `deletes` is as in WriteMode. After a failure the caller truncates the views at `base`.
  Status Write(KvBatchReader& batch, std::string_view deletes);

  BatchBuilder& batch() { return batch_; }
  Annotation& annotation() { return annotation_; }

 private:
  Status Upsert(const KvRecord& record, SchemaId schema);
  Status Delete(const KvRecord& record, SchemaId schema);
  // Whether the write in `new_` comes before `old`, or before the key's deletion if that is null.
  bool IsLate(std::string_view key, const KeyEntry* old);
  // A null sequence removes the key's tombstone.
  void SetTombstone(std::string_view key, const Value& sequence);
  // Writes `row`, whose fields are in `new_`, over `old`, whose fields are in `old_`.
  Status Replace(std::string_view key, const KeyEntry* old, std::string_view row);
  std::string_view Encode(std::span<const Value> values, std::string& space) const;
  // Logs the old row, whose fields are in `old_`.
  Status AddOld(ChangeType change, const KeyEntry& old);

  const Table& table_;
  const TableFormat& format_;
  RowMerger merger_;
  KeyIndex& index_;
  KeyIndex* tombstones_;
  std::string tombstone_changes_;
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

// One record of a changelog, other than an update's old image.
struct KeyChange {
  ChangeType change;
  Offset offset;
  std::string_view key;
  std::string_view row;  // As it was written.
};

// Visits the changes of a batch that a ChangelogWriter made. Returns its encoded changes to
// tombstones.
Result<std::string_view> ReadChangelog(const Table& table, const BatchHeader& header,
                                       std::string_view batch, const Annotation& annotation,
                                       const std::function<Status(const KeyChange&)>& visit);
// Applies and commits a batch that a ChangelogWriter made.
Status ReplayChangelog(const Table& table, const BatchHeader& header, std::string_view batch,
                       const Annotation& annotation, const KeyViews& views);

}  // namespace freshet
