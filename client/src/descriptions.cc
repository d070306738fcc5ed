#include "descriptions.h"

#include <algorithm>
#include <array>

namespace freshet::client {
namespace {

using fluss::TypeId;

// In the order of TypeKind.
constexpr std::array kTypeIds = {
    TypeId::Boolean,      TypeId::TinyInt, TypeId::SmallInt, TypeId::Int,    TypeId::BigInt,
    TypeId::Float,        TypeId::Double,  TypeId::Char,     TypeId::String, TypeId::Binary,
    TypeId::Bytes,        TypeId::Decimal, TypeId::Date,     TypeId::Time,   TypeId::Timestamp,
    TypeId::TimestampLtz, TypeId::Array,   TypeId::Map,      TypeId::Row};

Outcome<DataType> Convert(const fluss::DataType* given) {
  const auto* const id = given ? std::ranges::find(kTypeIds, given->id()) : kTypeIds.end();
  if (id == kTypeIds.end()) return Refused("a column's type is unknown or incomplete");
  DataType type{static_cast<TypeKind>(id - kTypeIds.begin()), given->nullable(), given->precision(),
                given->precision(), given->scale()};
  if (*id == TypeId::Array) type.children = {{.type = TRY(Convert(given->element_type()))}};
  if (*id == TypeId::Map) {
    type.children.push_back({.type = TRY(Convert(given->key_type()))});
    type.children.push_back({.type = TRY(Convert(given->value_type()))});
  }
  for (size_t i = 0; i < given->field_count(); ++i) {
    DataType member = TRY(Convert(given->field_type(i)));
    type.children.emplace_back(given->field_name(i), std::move(member));
  }
  return type;
}

fluss::DataType Publish(const DataType& type) {
  std::vector<std::pair<std::string, fluss::DataType>> members;
  members.reserve(type.children.size());
  for (const Field& child : type.children) members.emplace_back(child.name, Publish(child.type));
  fluss::DataType shown(TypeIdOf(type), std::max(type.length, type.precision), type.scale);
  if (type.kind == TypeKind::kArray) shown = fluss::DataType::Array(members[0].second);
  if (type.kind == TypeKind::kMap)
    shown = fluss::DataType::Map(members[0].second, members[1].second);
  if (type.kind == TypeKind::kRow) shown = fluss::DataType::Row(members);
  return type.nullable ? shown : shown.NotNull();
}

std::optional<std::string> IfAny(const std::string& text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

}  // namespace

TypeId TypeIdOf(const DataType& type) { return kTypeIds[std::to_underlying(type.kind)]; }

Outcome<std::string> DescriptorJson(const fluss::TableDescriptor& table) {
  TableDescriptor converted{
      .schema = {.primary_key = table.schema.primary_keys},
      .comment = IfAny(table.comment),
      .partition_key = table.partition_keys,
      .bucket_key = table.bucket_keys,
      .properties = {table.properties.begin(), table.properties.end()},
      .custom_properties = {table.custom_properties.begin(), table.custom_properties.end()}};
  if (table.bucket_count > 0) converted.bucket_count = table.bucket_count;
  for (const fluss::Column& column : table.schema.columns) {
    DataType type = TRY(Convert(&column.data_type));
    if (std::ranges::contains(table.schema.primary_keys, column.name)) type.nullable = false;
    converted.schema.columns.emplace_back(column.name, std::move(type), -1, IfAny(column.comment));
  }
  // Reading it back checks the types and numbers the fields.
  return ToJson(TRY(ParseTableDescriptor(ToJson(converted))));
}

fluss::TableInfo PublicInfo(const Path& path, const Description& description,
                            const TableDescriptor& table) {
  fluss::TableInfo info{
      .table_id = std::to_underlying(description.table),
      .schema_id = description.schema_id,
      .table_path = path,
      .created_time = description.created,
      .modified_time = description.modified,
      .primary_keys = table.schema.primary_key,
      .bucket_keys = table.bucket_key,
      .partition_keys = table.partition_key,
      .num_buckets = table.bucket_count.value_or(0),
      .has_primary_key = !table.schema.primary_key.empty(),
      .is_partitioned = !table.partition_key.empty(),
      .properties = {table.properties.begin(), table.properties.end()},
      .custom_properties = {table.custom_properties.begin(), table.custom_properties.end()},
      .comment = table.comment.value_or(""),
      .schema = {.primary_keys = table.schema.primary_key}};
  for (const Field& column : table.schema.columns) {
    info.schema.columns.emplace_back(column.name, Publish(column.type),
                                     column.comment.value_or(""));
  }
  return info;
}

}  // namespace freshet::client
