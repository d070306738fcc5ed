#pragma once

#include <functional>
#include <span>
#include <string>
#include <vector>

#include "format/arena.h"
#include "keys/key_index.h"
#include "log/annex.h"
#include "table/row_merger.h"
#include "table/write_batch.h"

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
// records what changed. Only the first of those needs the index. After any failure, the caller
// truncates the index where the batch was to start. It borrows its arguments.
class ChangelogWriter {
 public:
  using NextId = std::function<Result<int64_t>()>;

  // The log's batch will start at `base`, and have up to `max_bytes` of rows. `next_id` gives
  // auto-increment values.
  ChangelogWriter(const Table& table, const WriteBatch& writes, RowMerger merger, Offset base,
                  size_t max_bytes, NextId next_id);

  [[nodiscard]] bool merged() const { return next_ == writes_.size(); }
  // Merges the next few writes with their keys' rows. Others may read the index between two calls.
  Status MergeSome(const KeyViews& views);
  // Checks the changed rows and turns them into columns. The batch is valid while this lives.
  // `compress_small` is for a client's writes.
  Result<WholeBatch> Finish(bool compress_small);
  Annotation& annotation() { return annotation_; }

 private:
  Status Upsert(const WriteBatch::Write& write);
  Status Delete(const WriteBatch::Write& write);
  Status DecodeOld(const KeyEntry* old);
  // Whether the write in `new_` comes before `old`, or before the key's deletion if that is null.
  bool IsLate(std::string_view key, const KeyEntry* old);
  // A null sequence removes the key's tombstone.
  void SetTombstone(std::string_view key, const Value& sequence);
  // `row` lasts as long as this does.
  Status Replace(std::string_view key, const KeyEntry* old, std::string_view row);
  // Encodes the row, and keeps it.
  std::string_view Keep(std::span<const Value> values);
  Status LogOld(ChangeType change, std::string_view key, const KeyEntry& old);
  Status Log(ChangeType change, std::string_view key, std::string_view row);

  const Table& table_;
  const TableFormat& format_;
  const WriteBatch& writes_;
  RowMerger merger_;
  const Offset base_;
  const size_t max_bytes_;
  NextId next_id_;
  // Whether each upsert's row is stored as it has come, if at all.
  const bool as_sent_;

  // Those of the MergeSome() under way.
  KeyIndex* index_ = nullptr;
  KeyIndex* tombstones_ = nullptr;
  size_t next_ = 0;

  // The changelog's records so far.
  std::string changes_;
  std::vector<std::string_view> keys_;
  std::vector<std::string_view> rows_;
  size_t row_bytes_ = 0;
  Arena kept_rows_;

  std::string tombstone_changes_;
  Annotation annotation_;
  std::optional<BatchBuilder> batch_;
  std::vector<Value> old_;
  std::vector<Value> new_;
  std::string space_;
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
