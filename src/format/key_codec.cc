#include "format/key_codec.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <bit>

#include "base/bytes.h"
#include "format/decimal.h"
#include "format/row.h"
#include "format/slots.h"

namespace freshet {
namespace {

using enum TypeKind;

// Fluss's and Paimon's variant of Murmur3 takes each byte of the tail for a whole block, so no
// library has it.
enum class Tail : uint8_t { kStandard, kAsBlocks };

int32_t Murmur3(std::string_view bytes, uint32_t hash, Tail tail) {
  const auto scramble = [](uint32_t block) {
    return std::rotl(block * 0xcc9e2d51, 15) * 0x1b873593;
  };
  const auto mix = [&](uint32_t block) {
    hash = std::rotl(hash ^ scramble(block), 13) * 5 + 0xe6546b64;
  };
  const size_t size = bytes.size();
  for (; bytes.size() >= 4; bytes.remove_prefix(4)) mix(Load<uint32_t>(bytes.begin()));
  if (tail == Tail::kAsBlocks) {
    for (const char byte : bytes) mix(static_cast<int8_t>(byte));
  } else {
    uint32_t last = 0;
    bytes.copy(reinterpret_cast<char*>(&last), bytes.size());
    hash ^= scramble(last);
  }
  hash ^= size;
  hash = (hash ^ (hash >> 16)) * 0x85ebca6b;
  hash = (hash ^ (hash >> 13)) * 0xc2b2ae35;
  return static_cast<int32_t>(hash ^ (hash >> 16));
}

bool FitsIceberg(const DataType& type) {
  return type.kind != kBoolean && type.kind != kTinyInt && type.kind != kSmallInt &&
         type.kind != kTimestampLtz;
}

void WriteIceberg(const DataType& type, const Value& value, std::string& out) {
  if (type.kind == kDecimal) {
    out.append(WideDecimalBytes(Unscaled(type, value)));
  } else if (type.kind == kTime || type.kind == kTimestamp) {
    Put<uint64_t>(out, static_cast<uint64_t>(value.number) * 1000 + value.nanos / 1000);
  } else if (NumberWidth(type) == 0) {
    out.append(value.bytes);
  } else {
    PutNumber(out, value.number, type.kind == kFloat ? 4 : 8);
  }
}

Result<Value> ReadIceberg(const DataType& type, std::string_view key) {
  if (NumberWidth(type) == 0) return Value::Bytes(key);
  if (type.kind == kDecimal && !key.empty() && key.size() <= 8) {
    return Value::Number(
        static_cast<int64_t>(Unscaled({.kind = kDecimal, .precision = 38}, Value::Bytes(key))));
  }
  if (key.size() != (type.kind == kFloat ? 4 : 8)) {
    return Fail(Errc::kMalformed, "a key of {} bytes is no {}", key.size(), ToString(type));
  }
  const int64_t number = LoadNumber(key);
  if (type.kind != kTime && type.kind != kTimestamp) return Value::Number(number);
  const auto micros = static_cast<int32_t>((number % 1000 + 1000) % 1000);
  return Value{
      .null = false, .nanos = micros * 1000, .number = number / 1000 - (number % 1000 < 0 ? 1 : 0)};
}

// The lake whose encoding the stored key has.
LakeFormat StoredKeyLake(const TableDescriptor& table, const Encodings& encodings) {
  const bool own = encodings.lake == LakeFormat::kHudi ||
                   (encodings.kv_version >= 2 && StoredKeyNames(table) != table.bucket_key);
  return own ? LakeFormat::kNone : encodings.lake;
}

}  // namespace

Result<KeyCodec> KeyCodec::Make(const Schema& schema, std::span<const std::string> names,
                                LakeFormat lake) {
  KeyCodec codec;
  codec.columns_ = schema.columns;
  codec.lake_ = lake == LakeFormat::kLance || names.empty() ? LakeFormat::kNone : lake;
  for (const std::string& name : names) {
    const auto position = schema.Find(name);
    if (!position) return Fail(Errc::kInvalidTable, "the key column '{}' does not exist", name);
    codec.positions_.push_back(*position);
  }
  if (codec.lake_ == LakeFormat::kHudi) {
    return Fail(Errc::kUnsupported, "bucket keys in Hudi's format are not supported");
  }
  if (codec.lake_ == LakeFormat::kIceberg &&
      (names.size() != 1 || !FitsIceberg(schema.columns[codec.positions_[0]].type))) {
    return Fail(Errc::kInvalidTable, "Iceberg's format has no key of the columns ({})",
                fmt::join(names, ", "));
  }
  return codec;
}

Result<KeyCodec> KeyCodec::ForBucketKey(const TableDescriptor& table, const Encodings& encodings) {
  return Make(table.schema, table.bucket_key, encodings.lake);
}

Result<KeyCodec> KeyCodec::ForStoredKey(const TableDescriptor& table, const Encodings& encodings) {
  return Make(table.schema, StoredKeyNames(table), StoredKeyLake(table, encodings));
}

Result<KeyCodec> KeyCodec::ForPrefix(const TableDescriptor& table, const Encodings& encodings) {
  const std::vector<std::string> stored = StoredKeyNames(table);
  if (!std::ranges::starts_with(stored, table.bucket_key)) {
    return Fail(Errc::kInvalidTable, "the bucket key ({}) is not a prefix of the primary key ({})",
                fmt::join(table.bucket_key, ", "), fmt::join(stored, ", "));
  }
  KeyCodec codec = TRY(Make(table.schema, table.bucket_key, StoredKeyLake(table, encodings)));
  if (codec.lake_ == LakeFormat::kNone || stored == table.bucket_key) return codec;
  return Fail(Errc::kInvalidTable, "keys in a lake's format have no prefixes in KV format 1");
}

Status KeyCodec::Encode(std::span<const Value> row, std::string& out) const {
  std::optional<AlignedRowWriter> aligned;
  if (lake_ == LakeFormat::kPaimon)
    aligned.emplace(positions_.size(), out.empty() ? std::exchange(out, {}) : std::string());
  std::string padded;
  for (const size_t position : positions_) {
    const Field& column = columns_[position];
    Value value = row[position];
    if (value.null) return Fail(Errc::kMalformed, "the key column '{}' is null", column.name);
    if (column.type.kind == kBinary && std::cmp_less(value.bytes.size(), column.type.length))
      value.bytes = padded.assign(value.bytes).append(column.type.length - padded.size(), '\0');
    if (aligned) {
      aligned->Add(column.type, value);
    } else if (lake_ == LakeFormat::kIceberg) {
      WriteIceberg(column.type, value, out);
    } else {
      WriteCompacted(column.type, value, out);
    }
  }
  if (aligned)
    out = out.empty() ? std::move(*aligned).Finish() : out + std::move(*aligned).Finish();
  return {};
}

Status KeyCodec::Decode(std::string_view key, std::span<Value> row) const {
  ByteReader in(key);
  for (size_t i = 0; i < positions_.size(); ++i) {
    const DataType& type = columns_[positions_[i]].type;
    Value& value = row[positions_[i]];
    if (lake_ == LakeFormat::kPaimon) {
      value = TRY(ReadAlignedField(type, key, positions_.size(), i));
    } else {
      value = lake_ == LakeFormat::kIceberg ? TRY(ReadIceberg(type, key)) : ReadCompacted(type, in);
    }
  }
  if (lake_ != LakeFormat::kNone || in.done()) return {};
  return Fail(Errc::kMalformed, "a key of {} bytes is not one of this table", key.size());
}

int32_t KeyCodec::BucketOf(std::string_view key, int32_t bucket_count) const {
  if (lake_ == LakeFormat::kIceberg) {
    return (Murmur3(key, 0, Tail::kStandard) & INT32_MAX) % bucket_count;
  }
  const int32_t hash = Murmur3(key, 42, Tail::kAsBlocks);
  if (lake_ == LakeFormat::kPaimon) return std::abs(hash % bucket_count);
  const int32_t mixed = Murmur3({reinterpret_cast<const char*>(&hash), 4}, 0, Tail::kStandard);
  return mixed == INT32_MIN ? 0 : std::abs(mixed) % bucket_count;
}

}  // namespace freshet
