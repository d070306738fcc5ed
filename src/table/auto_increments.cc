#include "table/auto_increments.h"

namespace freshet {

Status AutoIncrements::Reserve(Catalog& catalog, const TableInfo& table, int64_t count) {
  const Schema& schema = table.descriptor.schema;
  if (count == 0 || !schema.auto_increment_column) return {};
  if (count > count_) {
    const int64_t step = table.options.auto_increment_cache_size;
    const int64_t more = (count - count_ + step - 1) / step * step;
    const int64_t first = TRY(catalog.ReserveAutoIncrement(table.id, more));
    ranges_.emplace_back(first, first + more);
    count_ += more;
  }
  if (ranges_.back().end - 1 <= INT32_MAX) return {};
  const Field& column = schema.columns[*schema.Find(*schema.auto_increment_column)];
  if (column.type.kind != TypeKind::kInt) return {};
  int64_t usable = 0;
  for (const auto& [next, end] : ranges_)
    usable += std::max<int64_t>(std::min(end, int64_t{INT32_MAX} + 1) - next, 0);
  if (usable >= count) return {};
  return Fail(Errc::kMalformed, "the auto-increment column '{}' has run out of INT values",
              column.name);
}

Result<int64_t> AutoIncrements::Take(Catalog& catalog, const TableInfo& table) {
  TRY(Reserve(catalog, table, 1));
  const int64_t value = ranges_.front().next++;
  if (ranges_.front().next == ranges_.front().end) ranges_.erase(ranges_.begin());
  --count_;
  return value;
}

}  // namespace freshet
