#pragma once

#include "lake/lake_table.h"
#include "lake/rows/batches.h"
#include "rowset/offset_set.h"

namespace freshet {

// Rows of one file, by their place in it.
using Positions = OffsetSet;

// Reads some columns of one Parquet file, whichever engine wrote it. They are found by the layout's
// field ids if the file has ids too, and otherwise by name. A column that the file lacks has its
// partition's value, or is null, or zero if it cannot be.
class FileReader {
 public:
  struct Options {
    // Groups that have no row of these offsets are passed over. Other rows may still be given.
    OffsetRange offsets{Offset{}, Offset{INT64_MAX}};
    const Positions* deleted = nullptr;  // It outlives the reader.
  };

  static Result<FileReader> Open(std::shared_ptr<FileStore> store, const FileLayout& layout,
                                 const DataFile& file, const ArrowLayout& columns, Options options);
  FileReader(FileReader&&) noexcept;
  ~FileReader();

  // Null at the end.
  Result<Batch> Next();
  // Of the first row that Next() has just read.
  [[nodiscard]] int64_t position() const;
  Result<Batch> operator()() { return Next(); }

 private:
  struct State;
  explicit FileReader(std::unique_ptr<State> state);

  std::unique_ptr<State> state_;
};

}  // namespace freshet
