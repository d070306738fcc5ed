#pragma once

#include <span>

#include "base/ids.h"
#include "base/result.h"
#include "format/arrow_layout.h"
#include "format/encodings.h"

namespace freshet {

// All that is needed to read and write one table's batches. It borrows the columns.
struct TableFormat {
  [[nodiscard]] std::span<const Field> columns() const { return layout.columns; }

  // The format of the rows in a log that is not Arrow.
  [[nodiscard]] RowFormat log_row_format() const {
    return log_format == LogFormat::kIndexed ? RowFormat::kIndexed : RowFormat::kCompacted;
  }

  [[nodiscard]] Status CheckSchemaId(SchemaId id) const {
    if (id == schema_id) return {};
    return Fail(Errc::kMalformed, "the batch has schema id {}, but the table's is {}", id,
                schema_id);
  }

  ArrowLayout layout;
  SchemaId schema_id = 1;
  LogFormat log_format = LogFormat::kArrow;
  RowFormat kv_format = RowFormat::kCompacted;
  Compression compression;
};

}  // namespace freshet
