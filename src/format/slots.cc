#include "format/slots.h"

#include "base/bytes.h"

namespace freshet {
namespace {

constexpr size_t kSlotSize = 8;
constexpr size_t kMaxInlineSize = 7;
constexpr size_t kWideDecimalSize = 16;
constexpr size_t kCountSize = 4;

size_t ElementWidth(const DataType& type) {
  const size_t width = NumberWidth(type);
  return width == 0 ? kSlotSize : width;
}

size_t ElementPosition(const DataType& type, size_t count, size_t index) {
  return kCountSize + RoundUp(BitmapSize(count), 4) + index * ElementWidth(type);
}

// The caller has checked that the slot itself lies within `container`.
Result<Value> ReadSlot(const DataType& type, std::string_view container, size_t position) {
  const size_t width = NumberWidth(type);
  if (width != 0 && !HasNanos(type)) {
    return Value::Number(LoadNumber(container.substr(position, width)));
  }
  const auto slot = Load<uint64_t>(&container[position]);
  if (width == 0 && (slot >> 63) != 0) {
    const size_t size = (slot >> 56) & 0x7f;
    if (size > kMaxInlineSize) return Fail(Errc::kMalformed, "a slot claims {} bytes", size);
    return Value::Bytes(container.substr(position, size));
  }
  const auto low = static_cast<uint32_t>(slot);
  ByteReader in(container);
  in.Take(slot >> 32);
  Value value = width == 0 ? Value::Bytes(in.Take(low)) : Value::Number(in.Get<int64_t>());
  if (!in.ok()) return Fail(Errc::kMalformed, "a slot points outside its array or row");
  if (width != 0) value.nanos = static_cast<int32_t>(low);
  return value;
}

void WriteSlot(const DataType& type, const Value& value, std::string& container, size_t position) {
  const uint64_t end = container.size();
  uint64_t slot = 0;
  if (HasNanos(type)) {
    slot = end << 32 | static_cast<uint32_t>(value.nanos);
    Put<int64_t>(container, value.number);
  } else if (NumberWidth(type) != 0) {
    slot = value.number;
  } else if (value.bytes.size() <= kMaxInlineSize && !type.nested() && !IsWideDecimal(type)) {
    value.bytes.copy(reinterpret_cast<char*>(&slot), kMaxInlineSize);
    slot |= (0x80 | value.bytes.size()) << 56;
  } else {
    slot = end << 32 | value.bytes.size();
    container.append(value.bytes);
    container.resize(
        end + (IsWideDecimal(type) ? kWideDecimalSize : RoundUp(value.bytes.size(), kSlotSize)));
  }
  std::memcpy(&container[position], &slot, ElementWidth(type));
}

// An aligned row starts with a header byte and a bit for each field.
constexpr size_t kHeaderBits = 8;
size_t FirstSlot(size_t field_count) {
  return RoundUp(BitmapSize(kHeaderBits + field_count), kSlotSize);
}

}  // namespace

ArrayReader::ArrayReader(const DataType& element, std::string_view bytes, size_t size)
    : element_(&element), bytes_(bytes), size_(size), unclaimed_bytes_(bytes.size()) {}

Result<ArrayReader> ArrayReader::Open(const DataType& element, std::string_view bytes) {
  const size_t size = ByteReader(bytes).Get<uint32_t>();
  if (ElementPosition(element, size, size) > bytes.size()) {
    return Fail(Errc::kMalformed, "an array of {} elements does not fit its {} bytes", size,
                bytes.size());
  }
  return ArrayReader(element, bytes, size);
}

Result<Value> ArrayReader::At(size_t index) const {
  if (GetBit(bytes_.begin() + kCountSize, index)) return Value{};
  return ReadSlot(*element_, bytes_, ElementPosition(*element_, size_, index));
}

Result<Value> ArrayReader::Next() {
  const Value value = TRY(At(next_++));
  if (value.bytes.size() > unclaimed_bytes_) {
    return Fail(Errc::kMalformed, "the elements of an array overlap");
  }
  unclaimed_bytes_ -= value.bytes.size();
  return value;
}

ArrayWriter::ArrayWriter(const DataType& element, size_t size)
    : element_(&element),
      size_(size),
      bytes_(RoundUp(ElementPosition(element, size, size), kSlotSize), '\0') {
  Store(bytes_.data(), static_cast<uint32_t>(size));
}

void ArrayWriter::Add(const Value& value) {
  const size_t index = next_++;
  if (value.null) {
    SetBit(&bytes_[kCountSize], index);
    return;
  }
  WriteSlot(*element_, value, bytes_, ElementPosition(*element_, size_, index));
}

Result<MapReader> MapReader::Open(const DataType& map, std::string_view bytes) {
  ByteReader in(bytes);
  const std::string_view keys = in.Take(in.Get<uint32_t>());
  if (!in.ok()) return Fail(Errc::kMalformed, "a map's keys reach outside it");
  MapReader reader{TRY(ArrayReader::Open(map.children[0].type, keys)),
                   TRY(ArrayReader::Open(map.children[1].type, in.rest()))};
  if (reader.keys.size() != reader.values.size()) {
    return Fail(Errc::kMalformed, "a map has {} keys and {} values", reader.keys.size(),
                reader.values.size());
  }
  return reader;
}

std::string EncodeMap(std::string_view key_array, std::string_view value_array) {
  std::string bytes;
  Put<uint32_t>(bytes, key_array.size());
  bytes.append(key_array).append(value_array);
  return bytes;
}

AlignedRowWriter::AlignedRowWriter(size_t field_count, std::string buffer)
    : first_slot_(FirstSlot(field_count)), bytes_(std::move(buffer)) {
  bytes_.assign(first_slot_ + field_count * kSlotSize, '\0');
}

void AlignedRowWriter::Add(const DataType& type, const Value& value) {
  const size_t index = next_++;
  if (value.null) {
    SetBit(bytes_.data(), kHeaderBits + index);
  } else {
    WriteSlot(type, value, bytes_, first_slot_ + index * kSlotSize);
  }
}

Result<Value> ReadAlignedField(const DataType& type, std::string_view row, size_t field_count,
                               size_t index) {
  const size_t slots = FirstSlot(field_count);
  if (slots + field_count * kSlotSize > row.size()) {
    return Fail(Errc::kMalformed, "a row of {} fields does not fit its {} bytes", field_count,
                row.size());
  }
  if (GetBit(row.begin(), kHeaderBits + index)) return Value{};
  return ReadSlot(type, row, slots + index * kSlotSize);
}

}  // namespace freshet
