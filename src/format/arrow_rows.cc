// The two directions between Arrow's columns and Fluss's encoded rows.

#include "format/arrow_rows.h"

#include <ranges>

#include "format/arrow_writer.h"
#include "format/decimal.h"
#include "format/row.h"

namespace freshet {
namespace {

using Coding = ArrowLayout::Coding;

// This many rows stay in the processor's cache while each of their columns is taken.
constexpr size_t kRowsAtOnce = 128;

}  // namespace

RowEncoder::RowEncoder(const ArrowView& columns, RowFormat format)
    : view_(columns), format_(format) {}

void RowEncoder::Append(size_t row, ByteBuffer& out) {
  const ArrowLayout& layout = *view_.layout;
  if (format_ != RowFormat::kCompacted) {
    encoded_.clear();
    view_.ReadRow(row, format_, encoded_);
    out.Append(encoded_);
    return;
  }
  const size_t nulls = out.size();
  for (size_t left = BitmapSize(layout.columns.size()); left > 0; --left) out.AppendNumber(0, 1);
  for (const auto& [column, index] : std::views::enumerate(layout.column_nodes)) {
    const ArrowLayout::Node& node = layout.nodes[index];
    const ArrowView::Node& data = view_.nodes[index];
    if (data.IsNull(row)) {
      SetBit(out.data() + nulls, column);
      continue;
    }
    const auto fixed = [&] { return data.values + (data.skipped + row) * node.width; };
    switch (node.coding) {
      case Coding::kFloat:
        out.AppendNumber(Load<int32_t>(fixed()), sizeof(int32_t));
        break;
      case Coding::kDouble:
        out.AppendNumber(Load<int64_t>(fixed()), sizeof(int64_t));
        break;
      case Coding::kInt:
        out.AppendVarint(Load<uint32_t>(fixed()));
        break;
      case Coding::kLong:
      case Coding::kNarrowDecimal:
        out.AppendVarint(Load<uint64_t>(fixed()));
        break;
      case Coding::kMicros: {
        const auto micros = Load<int64_t>(fixed());
        const int64_t millis = micros / kMicrosPerMilli - (micros % kMicrosPerMilli < 0 ? 1 : 0);
        out.AppendVarint(millis);
        out.AppendVarint((micros % kMicrosPerMilli + kMicrosPerMilli) % kMicrosPerMilli *
                         kNanosPerMicro);
        break;
      }
      case Coding::kText:
        out.AppendVarint(data.Offset(row + 1) - data.Offset(row));
        out.Append({data.values + data.Offset(row), data.values + data.Offset(row + 1)});
        break;
      case Coding::kOther:
        encoded_.clear();
        WriteCompacted(*node.type, view_.Read(index, row, format_, space_), encoded_);
        out.Append(encoded_);
    }
  }
}

Status ArrowWriter::AddEncoded(std::span<const std::string_view> rows,
                               std::vector<uint32_t>& rounded) {
  std::vector<ByteReader> readers;
  std::vector<Value> values;
  for (size_t first = 0; first < rows.size(); first += kRowsAtOnce) {
    const auto some = rows.subspan(first, std::min(rows.size() - first, kRowsAtOnce));
    if (nested_format_ == RowFormat::kCompacted) {
      const size_t before = this->rows();
      const size_t null_bytes = null_bytes_left_;
      if (TryAddCompacted(some, readers)) continue;
      Truncate(before);
      null_bytes_left_ = null_bytes;
    }
    // This finds out which rows are rounded, or what is wrong.
    values.resize(layout_.columns.size());
    for (const auto& [i, row] : std::views::enumerate(some)) {
      TRY(DecodeRow(nested_format_, layout_.columns, row, values));
      TRY(CheckValues(nested_format_, layout_.columns, values));
      if (TRY(Add(values)) == Fidelity::kRounded) rounded.push_back(first + i);
    }
  }
  return {};
}

bool ArrowWriter::TryAddCompacted(std::span<const std::string_view> rows,
                                  std::vector<ByteReader>& readers) {
  const size_t nulls_size = BitmapSize(layout_.columns.size());
  readers.clear();
  for (const std::string_view row : rows) {
    if (row.size() < nulls_size) return false;
    readers.emplace_back(row.substr(nulls_size));
  }
  fidelity_ = Fidelity::kExact;
  for (const auto& [position, index] : std::views::enumerate(layout_.column_nodes)) {
    const ArrowLayout::Node& node = layout_.nodes[index];
    const DataType& type = *node.type;
    Column& column = columns_[index];
    // `take` appends a value that is not null, and returns whether it is a good one.
    const auto each = [&](const auto& take) {
      for (size_t row = 0; row < rows.size(); ++row) {
        if (GetBit(rows[row].begin(), position) ? !type.nullable || !AppendNull(index)
                                                : !take(readers[row]))
          return false;
      }
      return true;
    };
    const auto push = [&](int64_t number, size_t width) {
      column.Push(true);
      column.values.AppendNumber(number, width);
      return true;
    };
    const auto take_column = [&] {
      switch (node.coding) {
        case Coding::kFloat:
          return each([&](ByteReader& in) { return push(in.Get<int32_t>(), sizeof(int32_t)); });
        case Coding::kDouble:
          return each([&](ByteReader& in) { return push(in.Get<int64_t>(), sizeof(int64_t)); });
        case Coding::kInt:
        case Coding::kLong:
          return each(
              [&](ByteReader& in) { return push(static_cast<int64_t>(in.Varint()), node.width); });
        case Coding::kNarrowDecimal:
          return each(
              [&, limit = static_cast<int64_t>(PowerOfTen(type.precision))](ByteReader& in) {
                const auto unscaled = static_cast<int64_t>(in.Varint());
                column.Push(true);
                Store<__int128>(column.values.Extend(sizeof(__int128)), unscaled);
                return unscaled > -limit && unscaled < limit;
              });
        case Coding::kMicros:
          return each([&](ByteReader& in) {
            const auto millis = static_cast<int64_t>(in.Varint());
            const uint64_t nanos = in.Varint();
            const __int128 micros = __int128{millis} * kMicrosPerMilli + nanos / kNanosPerMicro;
            return nanos < kNanosPerMilli && nanos % kNanosPerMicro == 0 &&
                   micros == static_cast<int64_t>(micros) &&
                   push(static_cast<int64_t>(micros), sizeof(int64_t));
          });
        case Coding::kText:
          return each([&](ByteReader& in) {
            const std::string_view text = in.Sized();
            column.Push(true);
            column.values.Append(text);
            column.PushOffset(column.values.size());
            return IsAscii(text) || CheckText(text);
          });
        case Coding::kOther:
          return each([&](ByteReader& in) {
            const Value value = ReadCompacted(type, in);
            return in.ok() && CheckValue(nested_format_, type, value) && Append(index, value);
          });
      }
      std::unreachable();
    };
    if (!take_column()) return false;
  }
  return fidelity_ == Fidelity::kExact && std::ranges::all_of(readers, &ByteReader::done);
}

}  // namespace freshet
