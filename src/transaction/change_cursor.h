#pragma once

#include "table/bucket_view.h"
#include "table/log_rows.h"

namespace freshet {

// A batch of one bucket's changes, as Arrow columns. It is valid while it is being visited.
struct ChangedRows {
  [[nodiscard]] ChangeType KindOf(size_t row) const {
    if (!kinds.empty()) return static_cast<ChangeType>(kinds[row]);
    return bucket.keyed() ? ChangeType::kInsert : ChangeType::kAppend;
  }
  // Appends the chosen rows to a writer that has their layout.
  void CopyTo(ArrowWriter& out) const {
    chosen.size() == count ? out.AddRange(rows, 0, count) : out.AddRows(rows, chosen);
  }

  const BucketReader& bucket;
  const ArrowView& rows;  // A column that was added after they were written has no rows.
  size_t count = 0;
  std::span<const uint32_t> chosen;  // The rows that are changes to be read. There may be none.
  std::string_view kinds;            // Empty if all are inserts.
  Timestamp time;                    // For rows of a rowset, that of its newest row.
  // The offset from which a later read gives just the changes that follow this batch.
  Offset next{};
  // Whether they belong to a snapshot of a keyed bucket. That is not in the order of its offsets,
  // so `next` stays at the snapshot's start until its last batch.
  bool in_snapshot = false;
  // If set, the batch stands for a batch of the log that cannot be decoded, and has no rows.
  const Error* undecodable = nullptr;
};

// Returns whether to go on.
using ChangeVisitor = std::function<Result<bool>(const ChangedRows&)>;

// Reads a range of one bucket's offsets from a view: first from its rowsets, which have only rows
// that are still there at the view's end, and then from its log. Not thread-safe.
class ChangeCursor {
 public:
  // Which of the log's records are chosen.
  enum class Selection : uint8_t {
    kAll,
    kNet,   // Each key's last change in the view: its row, or its delete.
    kLive,  // The rows that are there at the view's end, as inserts.
  };
  struct Request {
    OffsetRange offsets;
    Selection selection = Selection::kAll;
    // Whether it gives all rows of the log's batches that start in the range, and no others.
    // Cursors that share out a log then decode no batch twice.
    bool whole_batches = false;
    // Whether a batch that cannot be decoded is visited. Otherwise CheckMaySkip() decides.
    bool reports_undecodable = false;
  };

  // The references outlive it, and `table` has the schema of every batch. To read rowsets, `shape`
  // must have all stored columns of some version of the table.
  ChangeCursor(const BucketView& view, const Table& table, const RowShape& shape, Request request);

  // Goes on until the range's end, or until `visit` returns false.
  Status Read(const ChangeVisitor& visit);
  // The same from a copy of some of the log's batches, in place of the view's own.
  Status ReadCopy(std::string_view batches, const ChangeVisitor& visit);
  [[nodiscard]] bool done() const { return left_.begin >= left_.end; }

 private:
  // These return whether to go on.
  Result<bool> ReadRowsets(const ChangeVisitor& visit);
  Result<bool> VisitStored(const ArrowView& rows, Timestamp time, const ChangeVisitor& visit);
  Result<bool> VisitLogged(const BatchHeader& header, std::string_view batch,
                           const ChangeVisitor& visit);
  // A batch with no rows, at the present position.
  [[nodiscard]] ChangedRows NewBatch(const ArrowView& rows, Timestamp time) const;

  const BucketView& view_;
  const RowShape& shape_;
  const Request request_;
  const bool in_snapshot_;
  OffsetRange left_;
  std::optional<OffsetSet> hidden_;  // Within the range, once reading has begun.
  std::vector<uint32_t> chosen_;

  LogDecoder log_;
  size_t next_rowset_ = 0;
  std::unique_ptr<RowsetFormat::Reader> rowset_;
  ArrowView stored_{&shape_.layout};
};

// A view that has only these offsets of a bucket's log, which `pin` keeps.
std::shared_ptr<BucketView> ViewOfLog(std::shared_ptr<BucketReader> bucket, OffsetRange offsets,
                                      Bucket::Hold pin);

}  // namespace freshet
