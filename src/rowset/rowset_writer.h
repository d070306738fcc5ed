#pragma once

#include <optional>
#include <span>

#include "format/arrow_writer.h"
#include "rowset/rowset.h"

namespace freshet {

// Writes the files of a new rowset, and fills in its counts and statistics.
class RowsetWriter {
 public:
  // `shape` has all of the stored columns. It and `rowset` outlive the writer, which holds about
  // `buffer_bytes` of rows.
  RowsetWriter(Rowset& rowset, const RowShape& shape, size_t buffer_bytes);

  // The rows have the layout of the shape. A column that has no rows in them is null.
  Status Add(const ArrowView& rows, size_t begin, size_t end);
  Status Add(const ArrowView& rows, std::span<const uint32_t> chosen);
  // Syncs the files, but not their names.
  Status Finish(OffsetSet superseded);

 private:
  [[nodiscard]] size_t Room() const;
  Status Open();
  Status FlushIfFull();
  Status Flush();

  Rowset& rowset_;
  const RowShape& shape_;
  size_t buffer_bytes_;
  std::optional<ArrowWriter> buffer_;
  OffsetSet deletes_;
  std::shared_ptr<File> file_;
  std::unique_ptr<RowsetFormat::Writer> writer_;
};

}  // namespace freshet
