#pragma once

#include <memory>
#include <string_view>

#include "base/disk.h"
#include "format/arrow_view.h"

namespace freshet {

// A kind of file that holds a rowset's rows. It is all that the store knows of that file.
// Thread-safe. A file that cannot be understood is kDamaged.
class RowsetFormat {
 public:
  class Writer {
   public:
    virtual ~Writer() = default;
    // Adds rows that will be read, or passed over, together.
    virtual Status Write(const ArrowView& rows, size_t count) = 0;
    // Does not sync.
    virtual Status Close() = 0;
  };
  class Reader {
   public:
    virtual ~Reader() = default;
    // The next rows, which are valid until the next call. Null at the end.
    virtual Result<const ArrowView*> Next() = 0;
  };

  virtual ~RowsetFormat() = default;

  // It is stored with the rowset, and ends its file's name.
  [[nodiscard]] virtual std::string_view name() const = 0;
  // The layout outlives what these return. A reader's has the file's columns at `positions`, which
  // ascend, and it casts their values to the layout's types.
  [[nodiscard]] virtual Result<std::unique_ptr<Writer>> Create(std::shared_ptr<File> file,
                                                               const ArrowLayout& layout) const = 0;
  [[nodiscard]] virtual Result<std::unique_ptr<Reader>> Open(
      std::shared_ptr<File> file, const ArrowLayout& layout,
      std::vector<size_t> positions) const = 0;
  // Decodes all of it, whatever its columns, and returns how many rows it has.
  [[nodiscard]] virtual Result<int64_t> Verify(std::shared_ptr<File> file) const = 0;
};

const RowsetFormat& ParquetFormat();

}  // namespace freshet
