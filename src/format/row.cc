#include "format/row.h"

#include <utf8_range.h>

#include <algorithm>
#include <ranges>
#include <vector>

#include "base/bytes.h"
#include "format/decimal.h"
#include "format/slots.h"

namespace freshet {
namespace {

using enum TypeKind;

bool IsPadded(const DataType& type) { return type.kind == kChar || type.kind == kBinary; }

// The size of an indexed row's list of lengths.
size_t LengthsSize(std::span<const Field> fields) {
  return sizeof(uint32_t) * std::ranges::count_if(fields, [](const Field& field) {
           return NumberWidth(field.type) == 0 && !IsPadded(field.type);
         });
}

Value ReadIndexed(const DataType& type, ByteReader& lengths, ByteReader& in) {
  if (const size_t width = NumberWidth(type); width != 0) {
    Value value = Value::Number(LoadNumber(in.Take(width)));
    if (HasNanos(type)) value.nanos = in.Get<int32_t>();
    return value;
  }
  const std::string_view bytes = in.Take(IsPadded(type) ? type.length : lengths.Get<uint32_t>());
  return Value::Bytes(type.kind == kChar ? bytes.substr(0, bytes.find_last_not_of('\0') + 1)
                                         : bytes);
}

void WriteIndexed(const DataType& type, const Value& value, size_t& next_length, std::string& out) {
  if (const size_t width = NumberWidth(type); width != 0) {
    PutNumber(out, value.number, width);
    if (HasNanos(type)) Put<int32_t>(out, value.nanos);
  } else if (IsPadded(type)) {
    const size_t end = out.size() + std::max<size_t>(type.length, value.bytes.size());
    out.append(value.bytes).resize(end);
  } else {
    Store(&out[next_length], static_cast<uint32_t>(value.bytes.size()));
    next_length += sizeof(uint32_t);
    out.append(value.bytes);
  }
}

Status CheckElements(RowFormat format, const DataType& type, ArrayReader elements) {
  for (size_t i = 0; i < elements.size(); ++i) TRY(CheckValue(format, type, TRY(elements.Next())));
  return {};
}

Status CheckNested(RowFormat format, const DataType& type, std::string_view bytes) {
  if (type.kind == kRow) {
    std::vector<Value> values(type.children.size());
    TRY(DecodeRow(format, type.children, bytes, values));
    return CheckValues(format, type.children, values);
  }
  const DataType& first = type.children[0].type;
  if (type.kind == kArray)
    return CheckElements(format, first, TRY(ArrayReader::Open(first, bytes)));
  const MapReader map = TRY(MapReader::Open(type, bytes));
  TRY(CheckElements(format, first, map.keys));
  return CheckElements(format, type.children[1].type, map.values);
}

bool InRange(const DataType& type, const Value& value) {
  switch (type.kind) {
    case kBinary:
      return std::cmp_less_equal(value.bytes.size(), type.length);
    case kDecimal: {
      if (IsWideDecimal(type) && (value.bytes.empty() || value.bytes.size() > 16)) return false;
      return FitsPrecision(type, Unscaled(type, value));
    }
    default:
      return value.nanos >= 0 && value.nanos < 1'000'000;
  }
}

Result<std::string> TranscodeNested(RowFormat from, RowFormat to, const DataType& type,
                                    std::string_view bytes) {
  const auto transcode_elements = [&](const DataType& element,
                                      ArrayReader in) -> Result<std::string> {
    ArrayWriter out(element, in.size());
    for (size_t i = 0; i < in.size(); ++i) {
      const Value value = TRY(in.Next());
      if (value.null || !element.nested()) {
        out.Add(value);
      } else {
        const std::string nested = TRY(TranscodeNested(from, to, element, value.bytes));
        out.Add(Value::Bytes(nested));
      }
    }
    return std::move(out).Finish();
  };
  if (type.kind == kRow) return TranscodeRow(from, to, type.children, bytes);
  const DataType& first = type.children[0].type;
  if (type.kind == kArray) return transcode_elements(first, TRY(ArrayReader::Open(first, bytes)));
  const MapReader map = TRY(MapReader::Open(type, bytes));
  const std::string keys = TRY(transcode_elements(first, map.keys));
  return EncodeMap(keys, TRY(transcode_elements(type.children[1].type, map.values)));
}

}  // namespace

Value ReadCompacted(const DataType& type, ByteReader& in) {
  switch (type.kind) {
    case kBoolean:
    case kTinyInt:
      return Value::Number(in.Get<int8_t>());
    case kSmallInt:
      return Value::Number(in.Get<int16_t>());
    case kFloat:
      return Value::Number(in.Get<int32_t>());
    case kDouble:
      return Value::Number(in.Get<int64_t>());
    case kInt:
    case kDate:
    case kTime:
      return Value::Number(static_cast<int32_t>(in.Varint()));
    default:
      if (NumberWidth(type) == 0) return Value::Bytes(in.Sized());
      Value value = Value::Number(static_cast<int64_t>(in.Varint()));
      if (HasNanos(type)) value.nanos = static_cast<int32_t>(in.Varint());
      return value;
  }
}

void WriteCompacted(const DataType& type, const Value& value, std::string& out) {
  const size_t width = NumberWidth(type);
  if (width == 0) {
    PutSized(out, value.bytes);
  } else if (width < 4 || type.kind == kFloat || type.kind == kDouble) {
    PutNumber(out, value.number, width);
  } else {
    PutVarint(out, width == 4 ? static_cast<uint32_t>(value.number) : value.number);
    if (HasNanos(type)) PutVarint(out, value.nanos);
  }
}

Status DecodeRow(RowFormat format, std::span<const Field> fields, std::string_view row,
                 std::span<Value> values) {
  ByteReader in(row);
  const std::string_view nulls = in.Take(BitmapSize(fields.size()));
  const bool indexed = format == RowFormat::kIndexed;
  ByteReader lengths(in.Take(indexed ? LengthsSize(fields) : 0));
  for (size_t i = 0; i < fields.size() && in.ok(); ++i) {
    const DataType& type = fields[i].type;
    if (GetBit(nulls.begin(), i)) {
      values[i] = Value{};
    } else {
      values[i] = indexed ? ReadIndexed(type, lengths, in) : ReadCompacted(type, in);
    }
  }
  if (in.done()) return {};
  if (in.ok() && indexed && std::ranges::any_of(fields, IsPadded, &Field::type))
    return Fail(Errc::kMalformed,
                "an indexed row is too long: it has n bytes for a CHAR(n) or a BINARY(n)");
  return Fail(Errc::kMalformed, "a row of {} bytes is too {} for the {} fields of its schema",
              row.size(), in.ok() ? "long" : "short", fields.size());
}

void EncodeRow(RowFormat format, std::span<const Field> fields, std::span<const Value> values,
               std::string& out) {
  const bool indexed = format == RowFormat::kIndexed;
  const size_t nulls = out.size();
  size_t next_length = nulls + BitmapSize(fields.size());
  out.resize(next_length + (indexed ? LengthsSize(fields) : 0));
  for (size_t i = 0; i < fields.size(); ++i) {
    if (values[i].null) {
      SetBit(&out[nulls], i);
    } else if (indexed) {
      WriteIndexed(fields[i].type, values[i], next_length, out);
    } else {
      WriteCompacted(fields[i].type, values[i], out);
    }
  }
}

Status CheckText(std::string_view text) {
  if (IsAscii(text) || utf8_range_IsValid(text.begin(), text.size()) != 0) return {};
  return Fail(Errc::kMalformed, "the text is not UTF-8");
}

Status CheckValue(RowFormat format, const DataType& type, const Value& value) {
  if (value.null) {
    if (type.nullable) return {};
    return Fail(Errc::kMalformed, "null is not allowed in {}", ToString(type));
  }
  if (type.nested()) return CheckNested(format, type, value.bytes);
  if (type.kind == kString || type.kind == kChar) return CheckText(value.bytes);
  if (!InRange(type, value)) {
    return Fail(Errc::kMalformed, "the value does not fit {}", ToString(type));
  }
  return {};
}

Status CheckIndexedWidths(std::span<const Field> fields, std::span<const Value> values) {
  for (const auto& [field, value] : std::views::zip(fields, values)) {
    if (value.null || !IsPadded(field.type) ||
        std::cmp_less_equal(value.bytes.size(), field.type.length))
      continue;
    return Fail(Errc::kMalformed, "column '{}': {} bytes do not fit {} in an indexed row",
                field.name, value.bytes.size(), ToString(field.type));
  }
  return {};
}

Status CheckValues(RowFormat format, std::span<const Field> fields, std::span<const Value> values) {
  for (size_t i = 0; i < fields.size(); ++i) {
    if (const Status status = CheckValue(format, fields[i].type, values[i]); !status) {
      return Fail(Errc::kMalformed, "column '{}': {}", fields[i].name, status.error().message);
    }
  }
  return format == RowFormat::kIndexed ? CheckIndexedWidths(fields, values) : Status();
}

Result<std::string> TranscodeRow(RowFormat from, RowFormat to, std::span<const Field> fields,
                                 std::string_view row) {
  std::vector<Value> values(fields.size());
  TRY(DecodeRow(from, fields, row, values));
  std::vector<std::string> nested(fields.size());
  for (size_t i = 0; i < fields.size(); ++i) {
    if (values[i].null || !fields[i].type.nested()) continue;
    nested[i] = TRY(TranscodeNested(from, to, fields[i].type, values[i].bytes));
    values[i].bytes = nested[i];
  }
  if (to == RowFormat::kIndexed) TRY(CheckIndexedWidths(fields, values));
  std::string out;
  EncodeRow(to, fields, values, out);
  return out;
}

}  // namespace freshet
