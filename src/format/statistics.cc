#include "format/statistics.h"

#include "base/bytes.h"
#include "format/slots.h"

namespace freshet {

Result<std::vector<ColumnStatistics>> ParseStatistics(std::span<const Field> columns,
                                                      std::string_view bytes) {
  ByteReader in(bytes);
  if (in.Get<uint8_t>() != 1) return {};
  const size_t count = in.Get<uint16_t>();
  ByteReader indexes(in.Take(count * sizeof(uint16_t)));
  ByteReader null_counts(in.Take(count * sizeof(int32_t)));
  const std::string_view min_row = in.Take(in.Get<uint32_t>());
  const std::string_view max_row = in.Take(in.Get<uint32_t>());
  if (!in.ok()) return Fail(Errc::kMalformed, "the batch's statistics are cut short");

  std::vector<ColumnStatistics> statistics(count);
  for (size_t i = 0; i < count; ++i) {
    ColumnStatistics& entry = statistics[i];
    entry.column = indexes.Get<uint16_t>();
    entry.null_count = null_counts.Get<int32_t>();
    if (entry.column >= columns.size()) {
      return Fail(Errc::kMalformed, "the batch has statistics for column {}, of {} columns",
                  entry.column, columns.size());
    }
    const DataType& type = columns[entry.column].type;
    if (!min_row.empty()) entry.min = TRY(ReadAlignedField(type, min_row, count, i));
    if (!max_row.empty()) entry.max = TRY(ReadAlignedField(type, max_row, count, i));
  }
  return statistics;
}

}  // namespace freshet
