#include "lake/hudi/description.h"

#include <arrow/util/crc32.h>
#include <fmt/chrono.h>
#include <fmt/ranges.h>

#include <boost/algorithm/string/replace.hpp>

#include "format/avro/schema.h"

namespace freshet::hudi {

std::string Refuse(const Field& field) {
  using enum TypeKind;
  if (!field.name.empty() && (!IsAvroName(field.name) || field.name.starts_with("_hoodie_")))
    return "the format's names have only letters, digits and '_', and start with neither a digit "
           "nor _hoodie_";
  if (field.type.kind == kMap && field.type.children[0].type.kind != kString &&
      field.type.children[0].type.kind != kChar)
    return "the format's maps have text for keys";
  return RefuseNanos(field);
}

Json AvroSchema(const TableInfo& table) {
  return AvroSchemaOf({.kind = TypeKind::kRow, .children = LakeColumns(table)}, AvroDialect::kHudi,
                      "hoodie", "row");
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
