#include "table/table.h"

#include <boost/container/small_vector.hpp>

namespace freshet {

Status Table::DecodeEarlier(SchemaId id, std::string_view row, std::span<Value> values) const {
  constexpr size_t kUsualColumns = 32;
  const std::span<const Field> columns = TRY(ColumnsOf(id));
  boost::container::small_vector<Value, kUsualColumns> space(columns.size());
  const std::span<Value> stored(space.data(), space.size());
  TRY(DecodeRow(format.kv_format, columns, row, stored));
  info->earlier_schemas[id - 1].to_current.Map(stored, values);
  return {};
}

Result<std::vector<int32_t>> Table::MapPositions(SchemaId id,
                                                 std::span<const int32_t> positions) const {
  const size_t count = TRY(ColumnsOf(id)).size();
  if (id == format.schema_id || info->earlier_schemas[id - 1].to_current.only_appends())
    return std::vector<int32_t>(std::from_range, positions);
  std::vector<int32_t> mapped;
  for (const int32_t position : positions) {
    if (position < 0 || std::cmp_greater_equal(position, count))
      return Fail(Errc::kMalformed, "schema {} of table {} has no column {}", id, info->path,
                  position);
    if (const auto column = info->earlier_schemas[id - 1].to_current.DestinationOf(position))
      mapped.push_back(static_cast<int32_t>(*column));
  }
  // An empty list would stand for all columns.
  if (mapped.empty() && !positions.empty())
    return Fail(Errc::kMalformed, "the write has only columns that table {} has dropped",
                info->path);
  return mapped;
}

}  // namespace freshet
