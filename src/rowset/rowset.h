#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "rowset/offset_set.h"
#include "rowset/row_shape.h"
#include "rowset/rowset_format.h"
#include "rowset/rowset_meta.h"

namespace freshet {

// What a keyed table's rowset says of other rows than its live ones.
struct RowsetMarks {
  OffsetSet superseded;  // In earlier rowsets.
  OffsetSet deletes;     // Its own.
};

// Which of a rowset's rows a reader skips, by their position.
struct RowMask {
  std::vector<bool> hidden;
  int64_t count = 0;
};

// The files of one rowset, which never change, and what has been read from them. They are not
// removed while this exists. Thread-safe.
class RowsetFiles {
 public:
  // Each file's path starts with `stem`. The disk and the format outlive it. Reads are verified
  // only if the disk is a RowsetDisk, or leads to one.
  RowsetFiles(Disk& disk, std::string stem, const RowsetFormat& format)
      : disk_(disk), stem_(std::move(stem)), format_(format) {}

  [[nodiscard]] Disk& disk() const { return disk_; }
  [[nodiscard]] const RowsetFormat& format() const { return format_; }
  [[nodiscard]] std::string folder() const { return stem_.substr(0, stem_.rfind('/')); }
  [[nodiscard]] std::string rows_path() const {
    return fmt::format("{}.{}", stem_, format_.name());
  }
  [[nodiscard]] std::string marks_path() const { return stem_ + ".marks"; }
  [[nodiscard]] std::string CompanionPath(int64_t rollup) const {
    return fmt::format("{}.{}.parquet", stem_, rollup);
  }

  // Syncs the file, but not its name.
  Status WriteMarks(RowsetMarks marks);

 private:
  friend struct Rowset;

  Disk& disk_;
  const std::string stem_;
  const RowsetFormat& format_;

  Mutex mutex_;
  std::shared_ptr<const RowsetMarks> marks_ GUARDED_BY(mutex_);
  OffsetSet masked_ GUARDED_BY(mutex_);  // What the last mask was made from.
  std::shared_ptr<const RowMask> mask_ GUARDED_BY(mutex_);
};

// The rows of a range of a bucket's log. A copy keeps its files from being removed.
struct Rowset {
  // Gives the columns of `shape`, whichever version of the table's schema that was made from. A
  // column that the rowset lacks has no rows. `shape` has the offset, and outlives the reader.
  [[nodiscard]] Result<std::unique_ptr<RowsetFormat::Reader>> Read(const RowShape& shape) const;
  [[nodiscard]] Result<std::shared_ptr<const RowsetMarks>> Marks() const;
  // Null if none of its rows has one of those offsets.
  [[nodiscard]] Result<std::shared_ptr<const RowMask>> Mask(const OffsetSet& hidden) const;
  // Fills in the counts that the metadata lacks, from the files.
  Status Complete();
  // Reads every byte of its files through their disk, which compares them with their checksums.
  [[nodiscard]] Status Verify() const;
  // The same, without its companions.
  [[nodiscard]] Status VerifyRows() const;
  // Decodes its rows and marks on `plain`, the disk below the RowsetDisk. This needs no checksum
  // files, and so finds only the damage that the formats' own checksums and structure show.
  [[nodiscard]] Status Decode(Disk& plain) const;
  // If Decode() finds no damage, writes the checksum files that its rows and marks lack or that are
  // themselves damaged. It never replaces an intact one, and fails if that does not match.
  [[nodiscard]] Status AddChecksums(Disk& plain) const;
  // Of every file that it may have, with the checksum files.
  [[nodiscard]] std::vector<std::string> Paths() const;

  RowsetMeta meta;
  std::shared_ptr<RowsetFiles> files;
};

// Of a view whose first column is the stored offset.
inline Offset OffsetAt(const ArrowView& rows, size_t row) {
  const ArrowView::Node& offsets = rows.nodes[RowShape::kOffset];
  return Load<Offset>(offsets.values + (offsets.skipped + row) * sizeof(Offset));
}
inline bool IsDelete(const ArrowView& rows, size_t row) {
  const ArrowView::Node& signs = rows.nodes[RowShape::kDeleteSign];
  return signs.values[signs.skipped + row] != 0;
}

}  // namespace freshet
