#include "table/auto_increments.h"

namespace freshet {

Status AutoIncrements::Reserve(Catalog& catalog, const TableInfo& table, int64_t count) {
  if (count == 0 || (count <= count_ && ranges_.back().end <= INT32_MAX)) return {};
  const Schema& schema = table.descriptor.schema;
  const Field& column = schema.columns[*schema.Find(*schema.auto_increment_column)];
  const auto run_out = [&] {
    return Fail(Errc::kMalformed, "the auto-increment column '{}' has run out of INT values",
                column.name);
  };
  const bool limited = column.type.kind == TypeKind::kInt;
  if (count > count_) {
    // A write that is too large must not use up what is left for smaller ones.
    if (limited && TRY(catalog.NextAutoIncrement(table.id)) + count - count_ - 1 > INT32_MAX)
      return run_out();
    const int64_t step = table.options.auto_increment_cache_size;
    const int64_t more = (count - count_ + step - 1) / step * step;
    const int64_t first = TRY(catalog.ReserveAutoIncrement(table.id, more));
    ranges_.emplace_back(first, first + more);
    count_ += more;
  }
  if (!limited) return {};
  int64_t usable = 0;
  for (const auto& [next, end] : ranges_)
    usable += std::max<int64_t>(std::min(end, int64_t{INT32_MAX} + 1) - next, 0);
  return usable >= count ? Status() : run_out();
}

Result<int64_t> AutoIncrements::Take(Catalog& catalog, const TableInfo& table) {
  TRY(Reserve(catalog, table, 1));
  const int64_t value = ranges_.front().next++;
  if (ranges_.front().next == ranges_.front().end) ranges_.erase(ranges_.begin());
  --count_;
  return value;
}

}  // namespace freshet
