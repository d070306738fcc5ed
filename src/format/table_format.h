#pragma once

#include <span>

#include "base/ids.h"
#include "base/result.h"
#include "format/arrow_layout.h"
#include "format/encodings.h"

namespace freshet {

// All that is needed to read and write the batches of one schema of a table. It borrows the
// columns.
struct TableFormat : Encodings {
  TableFormat(std::span<const Field> columns, SchemaId id, const Encodings& encodings)
      : Encodings(encodings), layout(columns), schema_id(id) {}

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
  SchemaId schema_id;
};

}  // namespace freshet
