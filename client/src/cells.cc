#include "cells.h"

#include <array>
#include <bit>

#include "access.h"
#include "format/decimal.h"
#include "format/row.h"
#include "format/slots.h"

namespace freshet::client {
namespace {

using fluss::detail::Cell;
using Kind = Cell::Kind;
using enum TypeKind;

Result<Value> Convert(const Cell& cell, const DataType& type, RowFormat format, std::string& space);

// Of every `step`th member from `first` on.
Result<std::string> EncodeArray(const Cell& cell, size_t first, size_t step,
                                const DataType& element, RowFormat format) {
  ArrayWriter array(element, cell.members.size() / step);
  std::string space;
  for (size_t i = first; i < cell.members.size(); i += step) {
    array.Add(TRY(Convert(cell.members[i], element, format, space)));
  }
  return std::move(array).Finish();
}

Status EncodeNested(const Cell& cell, const DataType& type, RowFormat format, std::string& out) {
  const std::vector<Field>& fields = type.children;
  if (type.kind == kArray) {
    out = TRY(EncodeArray(cell, 0, 1, fields[0].type, format));
  } else if (type.kind == kMap) {
    const std::string keys = TRY(EncodeArray(cell, 0, 2, fields[0].type, format));
    out = EncodeMap(keys, TRY(EncodeArray(cell, 1, 2, fields[1].type, format)));
  } else if (cell.members.size() > fields.size()) {
    return Fail(Errc::kMalformed, "{} fields are too many for {}", cell.members.size(),
                ToString(type));
  } else {
    std::vector<Value> values(fields.size());
    std::vector<std::string> spaces(fields.size());
    for (size_t i = 0; i < cell.members.size(); ++i) {
      values[i] = TRY(Convert(cell.members[i], fields[i].type, format, spaces[i]));
    }
    out.clear();
    EncodeRow(format, fields, values, out);
  }
  return {};
}

bool Accepts(const DataType& type, Kind kind) {
  // In the order of TypeKind.
  static constexpr std::array kKinds = {
      Kind::kBoolean,   Kind::kInteger, Kind::kInteger, Kind::kInteger, Kind::kInteger,
      Kind::kFloat,     Kind::kDouble,  Kind::kText,    Kind::kText,    Kind::kBytes,
      Kind::kBytes,     Kind::kText,    Kind::kDate,    Kind::kTime,    Kind::kTimestamp,
      Kind::kTimestamp, Kind::kArray,   Kind::kMap,     Kind::kRow};
  return kind == kKinds[std::to_underlying(type.kind)] ||
         (type.kind == kDouble && kind == Kind::kFloat);
}

bool InRange(const DataType& type, const Cell& cell) {
  if (type.kind == kTinyInt) return std::in_range<int8_t>(cell.number);
  if (type.kind == kSmallInt) return std::in_range<int16_t>(cell.number);
  if (type.kind == kInt) return std::in_range<int32_t>(cell.number);
  if (type.kind == kTime) return cell.number >= 0 && cell.number < 24 * fluss::Time::kMillisPerHour;
  if (!HasNanos(type)) return true;
  // Arrow counts the type's unit in 64 bits.
  const __int128 units =
      (__int128{cell.number} * kNanosPerMilli + cell.nanos) / (type.precision > 6 ? 1 : 1000);
  return units == static_cast<int64_t>(units);
}

Result<Value> Convert(const Cell& cell, const DataType& type, RowFormat format,
                      std::string& space) {
  if (cell.kind == Kind::kNull) return Value{};
  if (!Accepts(type, cell.kind)) [[unlikely]] {
    static constexpr std::array kNames = {
        "null",   "a bool", "an integer",  "a float",  "a double", "text", "bytes",
        "a date", "a time", "a timestamp", "an array", "a map",    "a row"};
    return Fail(Errc::kMalformed, "{} cannot hold {}", ToString(type),
                kNames[std::to_underlying(cell.kind)]);
  }
  if (type.kind == kDecimal) return DecimalValue(type, TRY(ParseDecimal(type, cell.bytes)), space);
  if (cell.kind == Kind::kText || cell.kind == Kind::kBytes) return Value::Bytes(cell.bytes);
  if (type.nested()) {
    TRY(EncodeNested(cell, type, format, space));
    return Value::Bytes(space);
  }
  if (type.kind == kFloat) {
    return Value::Number(
        std::bit_cast<int32_t>(static_cast<float>(std::bit_cast<double>(cell.number))));
  }
  if (!InRange(type, cell)) {
    return Fail(Errc::kMalformed, "{} does not fit {}", cell.number, ToString(type));
  }
  return Value{.null = false, .nanos = HasNanos(type) ? cell.nanos : 0, .number = cell.number};
}

// Takes the commonest cells, where they need neither converting nor more checks.
bool TakeAsItIs(const Cell& cell, TypeKind kind, Value& value) {
  if (cell.kind == Kind::kText) {
    if (kind != kString || !IsAscii(cell.bytes)) return false;
    value.bytes = cell.bytes;
  } else if (cell.kind == Kind::kInteger
                 ? kind == kBigInt || (kind == kInt && std::in_range<int32_t>(cell.number))
                 : cell.kind == Kind::kDouble && kind == kDouble) {
    value.number = cell.number;
  } else {
    return false;
  }
  value.null = false;
  return true;
}

}  // namespace

Done RowValues::Take(const fluss::GenericRow& row, std::span<const Field> fields, RowFormat format,
                     std::span<const size_t> positions) {
  const std::vector<Cell>& cells = Access::CellOf(row).members;
  if (!row.Available()) return Refused("the row has been moved from");
  if (cells.size() > fields.size()) {
    return Refused("the row has {} fields, but the table has {} columns", cells.size(),
                   fields.size());
  }
  values.assign(fields.size(), {});
  if (spaces_.size() < fields.size()) spaces_.resize(fields.size());
  bytes = fields.size() * sizeof(int64_t);
  const auto take = [&](size_t i) -> Status {
    if (i < cells.size()) values[i] = TRY(Convert(cells[i], fields[i].type, format, spaces_[i]));
    bytes += values[i].bytes.size();
    return CheckValue(format, fields[i].type, values[i]);
  };
  for (const size_t i : positions) {
    if (i < cells.size() && TakeAsItIs(cells[i], fields[i].type.kind, values[i])) {
      bytes += values[i].bytes.size();
    } else if (const Status status = take(i); !status) {
      return Refused("column '{}': {}", fields[i].name, status.error().message);
    }
  }
  if (format != RowFormat::kIndexed) return {};
  const Status fitting = CheckIndexedWidths(fields, values);
  return fitting ? Done() : Refused("{}", fitting.error().message);
}

}  // namespace freshet::client
