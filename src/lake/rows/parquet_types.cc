#include "lake/rows/parquet_types.h"

#include <arrow/type.h>

#include <ranges>

namespace freshet {
namespace {

using enum TypeKind;
using parquet::LogicalType;
using parquet::Repetition;
using parquet::schema::GroupNode;
using Physical = parquet::Type;

bool IsInstant(Dialect dialect, const DataType& type) {
  return type.kind == kTimestampLtz || dialect == Dialect::kHudi;
}

// With the name that Parquet gives it.
Field MemberOf(const DataType& type, size_t index) {
  Field member = type.children[index];
  if (type.kind == kArray) member.name = "element";
  if (type.kind == kMap) member.name = index == 0 ? "key" : "value";
  if (type.kind == kMap && index == 0) member.type.nullable = false;
  return member;
}

auto MembersOf(const DataType& type) {
  return std::views::iota(size_t{0}, type.children.size()) |
         std::views::transform([&](size_t i) { return MemberOf(type, i); });
}

std::shared_ptr<arrow::DataType> StoredType(Dialect dialect, const DataType& type) {
  arrow::FieldVector members;
  for (const Field& member : MembersOf(type)) members.push_back(StoredField(dialect, member));
  const bool iceberg = dialect == Dialect::kIceberg;
  switch (type.kind) {
      // clang-format off
    case kBoolean:             return arrow::boolean();
    case kTinyInt:             return iceberg ? arrow::int32() : arrow::int8();
    case kSmallInt:            return iceberg ? arrow::int32() : arrow::int16();
    case kInt:                 return arrow::int32();
    case kBigInt:              return arrow::int64();
    case kFloat:               return arrow::float32();
    case kDouble:              return arrow::float64();
    case kChar: case kString:  return arrow::utf8();
    case kBinary: case kBytes: return arrow::binary();
    case kDecimal:             return arrow::decimal128(type.precision, type.scale);
    case kDate:                return arrow::date32();
    case kTime:                return iceberg ? arrow::time64(arrow::TimeUnit::MICRO) : arrow::time32(arrow::TimeUnit::MILLI);
    case kArray:               return arrow::list(members[0]);
    case kMap:                 return std::make_shared<arrow::MapType>(members[0], members[1]);
    case kRow:                 return arrow::struct_(members);
    // clang-format on
    case kTimestamp:
    case kTimestampLtz:
      break;
  }
  const int64_t ticks = TicksPerMilli(dialect, type);
  const auto fine = ticks == kNanosPerMilli ? arrow::TimeUnit::NANO : arrow::TimeUnit::MICRO;
  return arrow::timestamp(ticks == 1 ? arrow::TimeUnit::MILLI : fine,
                          IsInstant(dialect, type) ? "UTC" : "");
}

struct Primitive {
  Physical::type physical;
  std::shared_ptr<const LogicalType> logical = LogicalType::None();
  int length = -1;
};

Primitive PrimitiveOf(Dialect dialect, const DataType& type) {
  const bool iceberg = dialect == Dialect::kIceberg;
  using Unit = LogicalType::TimeUnit;
  switch (type.kind) {
    case kBoolean:
      return {Physical::BOOLEAN};
    case kTinyInt:
    case kSmallInt:
      return {Physical::INT32, iceberg ? LogicalType::None()
                                       : LogicalType::Int(type.kind == kTinyInt ? 8 : 16, true)};
    case kInt:
      return {Physical::INT32};
    case kBigInt:
      return {Physical::INT64};
    case kFloat:
      return {Physical::FLOAT};
    case kDouble:
      return {Physical::DOUBLE};
    case kChar:
    case kString:
      return {Physical::BYTE_ARRAY, LogicalType::String()};
    case kDecimal: {
      const auto logical = LogicalType::Decimal(type.precision, type.scale);
      // Hudi reads through Avro, whose decimals are all bytes.
      if (IsWideDecimal(type) || dialect == Dialect::kHudi)
        return {Physical::FIXED_LEN_BYTE_ARRAY, logical,
                arrow::DecimalType::DecimalSize(type.precision)};
      return {type.precision <= 9 ? Physical::INT32 : Physical::INT64, logical};
    }
    case kDate:
      return {Physical::INT32, LogicalType::Date()};
    case kTime:
      return {iceberg ? Physical::INT64 : Physical::INT32,
              LogicalType::Time(!iceberg, iceberg ? Unit::MICROS : Unit::MILLIS)};
    case kTimestamp:
    case kTimestampLtz: {
      const int64_t ticks = TicksPerMilli(dialect, type);
      if (ticks == kNanosPerMilli) return {Physical::INT96};
      return {Physical::INT64, LogicalType::Timestamp(IsInstant(dialect, type),
                                                      ticks == 1 ? Unit::MILLIS : Unit::MICROS)};
    }
    default:
      return {Physical::BYTE_ARRAY};
  }
}

}  // namespace

int64_t TicksPerMilli(Dialect dialect, const DataType& type) {
  if (dialect != Dialect::kPaimon) return 1000;
  if (type.precision <= 3) return 1;
  return type.precision <= 6 ? 1000 : kNanosPerMilli;
}

std::shared_ptr<arrow::Field> StoredField(Dialect dialect, const Field& field) {
  return arrow::field(field.name, StoredType(dialect, field.type), field.type.nullable);
}

parquet::schema::NodePtr ParquetNode(Dialect dialect, const Field& field) {
  const DataType& type = field.type;
  const auto repetition = type.nullable ? Repetition::OPTIONAL : Repetition::REQUIRED;
  if (!type.nested()) {
    const auto [physical, logical, length] = PrimitiveOf(dialect, type);
    return parquet::schema::PrimitiveNode::Make(field.name, repetition, logical, physical, length,
                                                field.id);
  }
  parquet::schema::NodeVector members;
  for (const Field& member : MembersOf(type)) members.push_back(ParquetNode(dialect, member));
  if (type.kind == kRow) return GroupNode::Make(field.name, repetition, members, nullptr, field.id);
  const bool list = type.kind == kArray;
  return GroupNode::Make(
      field.name, repetition,
      {GroupNode::Make(list ? "list" : "key_value", Repetition::REPEATED, members)},
      list ? LogicalType::List() : LogicalType::Map(), field.id);
}

}  // namespace freshet
