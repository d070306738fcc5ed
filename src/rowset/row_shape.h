#pragma once

#include <span>
#include <vector>

#include "format/arrow_layout.h"

namespace freshet {

// Some of the columns of a table's stored rows. Those are each row's offset, its delete sign, and
// then the table's own.
struct RowShape {
  static constexpr size_t kOffset = 0;
  static constexpr size_t kDeleteSign = 1;
  static constexpr size_t kFirstColumn = 2;
  // The ids of the first two, which no column of a table can have.
  static constexpr int32_t kOffsetId = -2;
  static constexpr int32_t kDeleteSignId = -3;

  // The id of the stored column at that position.
  static int32_t IdAt(std::span<const Field> table, size_t position) {
    if (position >= kFirstColumn) return table[position - kFirstColumn].id;
    return position == kOffset ? kOffsetId : kDeleteSignId;
  }

  // All of the stored columns.
  explicit RowShape(std::span<const Field> table);
  // `chosen` are positions among the stored columns, and there is at least one.
  RowShape(std::span<const Field> table, std::vector<size_t> chosen);
  RowShape(const RowShape&) = delete;
  RowShape& operator=(const RowShape&) = delete;

  const std::vector<size_t> positions;
  // Only a map's keys and whole columns are ever NOT NULL here.
  const std::vector<Field> fields;
  const ArrowLayout layout;
};

}  // namespace freshet
