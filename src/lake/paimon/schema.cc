#include "lake/paimon/schema.h"

#include <fmt/ranges.h>

#include <boost/algorithm/string/predicate.hpp>

namespace freshet::paimon {
namespace {

using enum TypeKind;

Json FieldOf(const Field& field, int& next_id);

std::string NameOf(const DataType& type) {
  static constexpr auto kNames = std::to_array<std::string_view>(
      {"BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "FLOAT", "DOUBLE", "CHAR({0})", "STRING",
       "BINARY({0})", "BYTES", "DECIMAL({1}, {2})", "DATE", "TIME({1})", "TIMESTAMP({1})",
       "TIMESTAMP({1}) WITH LOCAL TIME ZONE", "ARRAY", "MAP", "ROW"});
  // Paimon's times hold milliseconds, whatever they are declared as.
  const int32_t precision = type.kind == kTime ? 3 : type.precision;
  return fmt::format(fmt::runtime(kNames[std::to_underlying(type.kind)]), type.length, precision,
                     type.scale) +
         (type.nullable ? "" : " NOT NULL");
}

Json TypeOf(const DataType& type, int& next_id) {
  if (!type.nested()) return NameOf(type);
  Json json{{"type", NameOf(type)}};
  if (type.kind == kArray) json["element"] = TypeOf(type.children[0].type, next_id);
  if (type.kind == kMap) {
    json["key"] = TypeOf(type.children[0].type, next_id);
    json["value"] = TypeOf(type.children[1].type, next_id);
  }
  if (type.kind == kRow) {
    for (const Field& member : type.children) json["fields"].push_back(FieldOf(member, next_id));
  }
  return json;
}

Json FieldOf(const Field& field, int& next_id) {
  Json json{{"id", next_id++}, {"name", field.name}};
  json["type"] = TypeOf(field.type, next_id);
  if (field.comment) json["description"] = *field.comment;
  return json;
}

Json WithoutIds(Json json) {
  if (json.is_object()) {
    for (const char* name : {"id", "description", "nullable"}) json.erase(name);
  }
  if (json.is_structured()) {
    for (Json& member : json) member = WithoutIds(member);
  }
  return json;
}

}  // namespace

Json NewSchema(const TableInfo& table, const Properties& options) {
  const TableDescriptor& descriptor = table.descriptor;
  Properties all = options;
  if (table.keyed()) all.emplace("changelog-producer", "input");
  all["file.format"] = "parquet";
  all["partition.legacy-name"] = "false";
  all["bucket"] = descriptor.bucket_key.empty() ? "-1" : fmt::to_string(*descriptor.bucket_count);
  all.erase("bucket-key");
  if (!descriptor.bucket_key.empty())
    all["bucket-key"] = fmt::to_string(fmt::join(descriptor.bucket_key, ","));

  Json schema{{"version", 3},
              {"id", 0},
              {"partitionKeys", descriptor.partition_key},
              {"primaryKeys", descriptor.schema.primary_key},
              {"options", all},
              {"timeMillis", NowMillis()}};
  if (descriptor.comment) schema["comment"] = *descriptor.comment;
  int next_id = 0;
  for (const Field& column : LakeColumns(table))
    schema["fields"].push_back(FieldOf(column, next_id));
  schema["highestFieldId"] = next_id - 1;
  return schema;
}

Json AddColumns(Json schema, const TableInfo& table, size_t known) {
  int next_id = schema.at("highestFieldId").get<int>() + 1;
  const std::vector<Field> columns = LakeColumns(table);
  Json& fields = schema.at("fields");
  for (size_t i = known; i + kAddedColumns < columns.size(); ++i)
    fields.insert(fields.end() - kAddedColumns, FieldOf(columns[i], next_id));
  schema["highestFieldId"] = next_id - 1;
  schema["id"] = schema.at("id").get<int64_t>() + 1;
  schema["timeMillis"] = NowMillis();
  return schema;
}

std::vector<std::pair<std::string, std::string>> DescribeColumns(const Json& schema) {
  std::vector<std::pair<std::string, std::string>> columns;
  for (const Json& field : schema.at("fields"))
    columns.emplace_back(field.at("name"), WithoutIds(field.at("type")).dump());
  return columns;
}

bool HaveSameLayout(const Json& schema, const Json& other) {
  const auto layout = [](const Json& one) {
    const Json& options = one.at("options");
    return std::tuple(one.at("partitionKeys"), one.at("primaryKeys"), options.value("bucket", "-1"),
                      options.value("bucket-key", ""), options.value("partition.legacy-name", ""));
  };
  return layout(schema) == layout(other);
}

Status CheckOptions(const Json& schema) {
  const Properties needed{{"deletion-vectors.enabled", "false"},
                          {"merge-engine", "deduplicate"},
                          {"sequence.field", ""},
                          {"rowkind.field", ""},
                          {"ignore-delete", "false"},
                          {"row-tracking.enabled", "false"},
                          {"data-evolution.enabled", "false"},
                          {"bucket-function.type", "default"},
                          {"data-file.path-directory", ""},
                          {"num-levels", "6"}};
  for (const auto& [name, value] : needed) {
    if (!boost::iequals(schema.at("options").value(name, value), value))
      return Fail(Errc::kInvalidConfig, "a tiered table cannot have Paimon's option '{}'", name);
  }
  return {};
}

}  // namespace freshet::paimon
