#include "lake/hudi/description.h"

#include <arrow/type.h>
#include <arrow/util/crc32.h>
#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>

#include "lake/avro.h"

namespace freshet::hudi {
namespace {

using enum TypeKind;

// `space` keeps the names of records and decimals apart.
Json TypeOf(const DataType& type, const std::string& name, const std::string& space);

Json MemberOf(const DataType& type, const std::string& name, const std::string& space) {
  const Json json = TypeOf(type, name, space);
  return type.nullable ? AvroOptional(json) : json;
}

Json TypeOf(const DataType& type, const std::string& name, const std::string& space) {
  static constexpr auto kNames =
      std::to_array<const char*>({"boolean", "int", "int", "int", "long", "float", "double",
                                  "string", "string", "bytes", "bytes"});
  const auto logical = [](const char* plain, const char* meaning) {
    return Json{{"type", plain}, {"logicalType", meaning}};
  };
  const std::string inner = space + "." + name;
  switch (type.kind) {
    case kDecimal:
      return {{"type", "fixed"},          {"name", "fixed"},
              {"namespace", inner},       {"size", arrow::DecimalType::DecimalSize(type.precision)},
              {"logicalType", "decimal"}, {"precision", type.precision},
              {"scale", type.scale}};
    case kDate:
      return logical("int", "date");
    case kTime:
      return logical("int", "time-millis");
    // Not every reader knows Avro's local timestamps.
    case kTimestamp:
    case kTimestampLtz:
      return logical("long", "timestamp-micros");
    case kArray:
      return AvroArray(MemberOf(type.children[0].type, name, space));
    case kMap:
      return {{"type", "map"}, {"values", MemberOf(type.children[1].type, name, space)}};
    case kRow: {
      std::vector<Json> fields;
      fields.reserve(type.children.size());
      for (const Field& field : type.children)
        fields.push_back(Json::array({field.name, MemberOf(field.type, field.name, inner)}));
      Json record = AvroRecord(name, fields);
      record["namespace"] = space;
      return record;
    }
    default:
      return kNames[std::to_underlying(type.kind)];
  }
}

}  // namespace

std::string Refuse(const Field& field) {
  if (!field.name.empty() && (!IsAvroName(field.name) || field.name.starts_with("_hoodie_")))
    return "the format's names have only letters, digits and '_', and start with neither a digit "
           "nor _hoodie_";
  if (field.type.kind == kMap && field.type.children[0].type.kind != kString &&
      field.type.children[0].type.kind != kChar)
    return "the format's maps have text for keys";
  return RefuseNanos(field);
}

Json AvroSchema(const TableInfo& table) {
  return TypeOf({.kind = kRow, .children = LakeColumns(table)}, "row", "hoodie");
}

std::vector<std::pair<std::string, std::string>> DescribeColumns(const Json& schema) {
  std::vector<std::pair<std::string, std::string>> columns;
  for (const Json& field : schema.at("fields"))
    columns.emplace_back(field.at("name"), field.at("type").dump());
  return columns;
}

std::string TableProperties(const TableInfo& table) {
  const TableDescriptor& descriptor = table.descriptor;
  const std::string name = format_as(table.path);
  const std::vector<std::string> key =
      table.keyed() ? descriptor.schema.primary_key
                    : std::vector{std::string(kBucketColumn), std::string(kOffsetColumn)};
  const char* generator =
      key.size() == 1 && descriptor.partition_key.size() == 1 ? "Simple" : "Complex";
  Properties properties{
      {"database.name", table.path.database},
      {"table.name", table.path.table},
      {"table.checksum", fmt::to_string(arrow::internal::crc32(0, name.data(), name.size()))},
      {"table.type", "COPY_ON_WRITE"},
      {"table.version", "6"},
      {"table.base.file.format", "PARQUET"},
      {"table.timeline.timezone", "UTC"},
      {"table.recordkey.fields", fmt::to_string(fmt::join(key, ","))},
      {"table.precombine.field", std::string(kOffsetColumn)},
      {"table.keygenerator.class", fmt::format("org.apache.hudi.keygen.{}KeyGenerator",
                                               table.partitioned() ? generator : "Nonpartitioned")},
      {"table.create.schema", boost::replace_all_copy(AvroSchema(table).dump(), ":", "\\:")},
      {"timeline.layout.version", "1"},
      {"archivelog.folder", "archived"},
      {"populate.meta.fields", "false"},
      {"datasource.write.drop.partition.columns", "false"},
      {"datasource.write.hive_style_partitioning", "true"},
      {"datasource.write.partitionpath.urlencode", "false"}};
  if (table.partitioned())
    properties["table.partition.fields"] = fmt::to_string(fmt::join(descriptor.partition_key, ","));
  std::string text;
  for (const auto& [property, value] : properties)
    text += fmt::format("hoodie.{}={}\n", property, value);
  return text;
}

std::string InstantAt(Timestamp time) {
  std::string instant = fmt::format("{:%Y%m%d%H%M%S}", time);
  std::erase(instant, '.');
  return instant;
}

Timestamp TimeOf(const std::string& instant) {
  constexpr size_t kSecondsSize = 14;
  std::tm time{};
  strptime(instant.substr(0, kSecondsSize).c_str(), "%Y%m%d%H%M%S", &time);
  return Timestamp(std::chrono::seconds(timegm(&time))) +
         Millis(std::stoi("0" + instant.substr(kSecondsSize, 3)));
}

}  // namespace freshet::hudi
