#include "format/table_descriptor.h"

#include <algorithm>
#include <array>
#include <limits>
#include <nlohmann/json.hpp>
#include <set>

namespace freshet {
namespace {

using Json = nlohmann::json;
using enum TypeKind;

constexpr int kJsonVersion = 1;
constexpr int kMaxTypeDepth = 32;
constexpr size_t kMaxFields = 10'000;
constexpr int32_t kMaxInt = std::numeric_limits<int32_t>::max();

constexpr auto kTypeNames = std::to_array<std::string_view>(
    {"BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE", "CHAR", "STRING",
     "BINARY", "BYTES", "DECIMAL", "DATE", "TIME_WITHOUT_TIME_ZONE", "TIMESTAMP_WITHOUT_TIME_ZONE",
     "TIMESTAMP_WITH_LOCAL_TIME_ZONE", "ARRAY", "MAP", "ROW"});

bool HasFractionalSeconds(TypeKind kind) {
  return kind == kTime || kind == kTimestamp || kind == kTimestampLtz;
}

// The readers below let the JSON library throw on a missing or mistyped member.

bool Has(const Json& object, const char* name) {
  return object.contains(name) && !object[name].is_null();
}

template <typename T>
std::optional<T> Optional(const Json& object, const char* name) {
  return Has(object, name) ? std::optional(object[name].get<T>()) : std::nullopt;
}

std::vector<std::string> Names(const Json& object, const char* name) {
  return Optional<std::vector<std::string>>(object, name).value_or(std::vector<std::string>());
}

Result<int32_t> Integer(const Json& object, const char* name, int32_t min, int32_t max) {
  const Json& member = object.at(name);
  if (member.is_number_integer() && member >= min && member <= max) return member.get<int32_t>();
  return Fail(Errc::kInvalidTable, "'{}' must be a whole number from {} to {}", name, min, max);
}

class SchemaReader {
 public:
  Result<Schema> Read(const Json& json) {
    Schema schema;
    for (const Json& column : json.at("columns").get_ref<const Json::array_t&>()) {
      schema.columns.push_back(TRY(ReadColumn(column)));
    }
    schema.primary_key = Names(json, "primary_key");
    const std::vector<std::string> automatic = Names(json, "auto_increment_column");
    if (automatic.size() > 1) {
      return Fail(Errc::kInvalidTable, "a table can have only one auto-increment column");
    }
    if (!automatic.empty()) schema.auto_increment_column = automatic.front();

    if (Has(json, "highest_field_id")) {
      highest_id_ = std::max(highest_id_, TRY(Integer(json, "highest_field_id", -1, kMaxId)));
    }
    for (Field& column : schema.columns) GiveId(column);
    for (Field& column : schema.columns) GiveNestedIds(column.type);
    schema.highest_field_id = highest_id_;
    return schema;
  }

  Status Extend(Schema& schema, Field column, const Json& type) {
    column.type = TRY(ReadType(type, 0));
    highest_id_ = schema.highest_field_id;
    ForgetIds(column);
    GiveId(column);
    GiveNestedIds(column.type);
    schema.columns.push_back(std::move(column));
    schema.highest_field_id = highest_id_;
    return {};
  }

 private:
  static constexpr int32_t kMaxId = 1 << 30;

  Result<Field> ReadColumn(const Json& json) {
    Field column{.name = json.at("name"), .comment = Optional<std::string>(json, "comment")};
    if (Has(json, "agg_function")) {
      const Json& function = json["agg_function"];
      column.aggregate = {function.at("type"),
                          Optional<Properties>(function, "parameters").value_or(Properties())};
    }
    column.id = TRY(ReadId(json, "id"));
    Result<DataType> type = ReadType(json.at("data_type"), 0);
    if (!type) return Fail(type.error().code, "column '{}': {}", column.name, type.error().message);
    column.type = *std::move(type);
    return column;
  }

  Result<int32_t> ReadId(const Json& json, const char* name) {
    const int32_t id = Has(json, name) ? TRY(Integer(json, name, -1, kMaxId)) : -1;
    if (id >= 0 && !ids_.insert(id).second) {
      return Fail(Errc::kInvalidTable, "two fields have the id {}", id);
    }
    highest_id_ = std::max(highest_id_, id);
    return id;
  }

  Result<DataType> ReadType(const Json& json, int depth) {
    if (depth > kMaxTypeDepth) {
      return Fail(Errc::kInvalidTable, "types nest more than {} deep", kMaxTypeDepth);
    }
    if (++field_count_ > kMaxFields) {
      return Fail(Errc::kInvalidTable, "a schema can have {} fields, nested ones included",
                  kMaxFields);
    }
    const std::string name = json.at("type");
    const auto* const known = std::ranges::find(kTypeNames, name);
    if (known == kTypeNames.end()) return Fail(Errc::kInvalidTable, "unknown type '{}'", name);
    DataType type{.kind = static_cast<TypeKind>(known - kTypeNames.begin()),
                  .nullable = Optional<bool>(json, "nullable").value_or(true)};

    if (type.kind == kChar || type.kind == kBinary) {
      type.length = TRY(Integer(json, "length", 1, kMaxInt));
    } else if (type.kind == kDecimal) {
      type.precision = TRY(Integer(json, "precision", 1, 38));
      type.scale = TRY(Integer(json, "scale", 0, type.precision));
    } else if (HasFractionalSeconds(type.kind)) {
      type.precision = TRY(Integer(json, "precision", 0, 9));
    } else if (type.kind == kArray) {
      type.children.push_back({.type = TRY(ReadType(json.at("element_type"), depth + 1))});
    } else if (type.kind == kMap) {
      type.children.push_back({.type = TRY(ReadType(json.at("key_type"), depth + 1))});
      type.children.push_back({.type = TRY(ReadType(json.at("value_type"), depth + 1))});
      type.children.front().type.nullable = false;
    } else if (type.kind == kRow) {
      for (const Json& member : json.at("fields").get_ref<const Json::array_t&>()) {
        Field field{.name = member.at("name"),
                    .comment = Optional<std::string>(member, "description")};
        field.id = TRY(ReadId(member, "field_id"));
        field.type = TRY(ReadType(member.at("field_type"), depth + 1));
        type.children.push_back(std::move(field));
      }
    }
    return type;
  }

  static void ForgetIds(Field& field) {
    field.id = -1;
    std::ranges::for_each(field.type.children, ForgetIds);
  }

  void GiveId(Field& field) {
    if (field.id < 0) field.id = ++highest_id_;
  }

  void GiveNestedIds(DataType& type) {
    for (Field& child : type.children) {
      if (type.kind == kRow) GiveId(child);
      GiveNestedIds(child.type);
    }
  }

  std::set<int32_t> ids_;
  int32_t highest_id_ = -1;
  size_t field_count_ = 0;
};

auto ParseJson(std::string_view text, Errc code, const auto& read) -> decltype(read(Json())) {
  try {
    const Json json = Json::parse(text);
    if (!json.is_object()) return Fail(code, "the descriptor is not a JSON object");
    if (Has(json, "version") && json["version"] != kJsonVersion) {
      return Fail(code, "the descriptor's version is not {}, which Freshet reads", kJsonVersion);
    }
    return read(json);
  } catch (const Json::exception& error) {
    return Fail(code, "the descriptor is not valid: {:.300}", error.what());
  }
}

Result<TableDescriptor> ReadTable(const Json& json) {
  TableDescriptor table;
  table.schema = TRY(SchemaReader().Read(json.at("schema")));
  table.comment = Optional<std::string>(json, "comment");
  table.partition_key = Names(json, "partition_key");
  table.bucket_key = Names(json, "bucket_key");
  if (Has(json, "bucket_count"))
    table.bucket_count = TRY(Integer(json, "bucket_count", 1, kMaxInt));
  table.properties = Optional<Properties>(json, "properties").value_or(Properties());
  table.custom_properties = Optional<Properties>(json, "custom_properties").value_or(Properties());
  return table;
}

Result<DatabaseDescriptor> ReadDatabase(const Json& json) {
  return DatabaseDescriptor{Optional<std::string>(json, "comment"),
                            Optional<Properties>(json, "custom_properties").value_or(Properties())};
}

Json TypeJson(const DataType& type) {
  Json json = {{"type", kTypeNames[std::to_underlying(type.kind)]}};
  if (!type.nullable) json["nullable"] = false;
  if (type.kind == kChar || type.kind == kBinary) json["length"] = type.length;
  if (type.kind == kDecimal || HasFractionalSeconds(type.kind)) json["precision"] = type.precision;
  if (type.kind == kDecimal) json["scale"] = type.scale;
  if (type.kind == kArray) json["element_type"] = TypeJson(type.children[0].type);
  if (type.kind == kMap) {
    json["key_type"] = TypeJson(type.children[0].type);
    json["value_type"] = TypeJson(type.children[1].type);
  }
  if (type.kind == kRow) {
    Json& fields = json["fields"] = Json::array();
    for (const Field& field : type.children) {
      fields.push_back(
          {{"name", field.name}, {"field_type", TypeJson(field.type)}, {"field_id", field.id}});
      if (field.comment) fields.back()["description"] = *field.comment;
    }
  }
  return json;
}

Json SchemaJson(const Schema& schema) {
  Json json = {{"version", kJsonVersion}, {"highest_field_id", schema.highest_field_id}};
  Json& columns = json["columns"] = Json::array();
  for (const Field& column : schema.columns) {
    columns.push_back(
        {{"name", column.name}, {"data_type", TypeJson(column.type)}, {"id", column.id}});
    if (column.comment) columns.back()["comment"] = *column.comment;
    if (!column.aggregate) continue;
    Json& function = columns.back()["agg_function"] = {{"type", column.aggregate->function}};
    if (!column.aggregate->parameters.empty()) {
      function["parameters"] = column.aggregate->parameters;
    }
  }
  if (!schema.primary_key.empty()) json["primary_key"] = schema.primary_key;
  if (schema.auto_increment_column) {
    json["auto_increment_column"] = Json::array({*schema.auto_increment_column});
  }
  return json;
}

}  // namespace

Result<TableDescriptor> ParseTableDescriptor(std::string_view json) {
  return ParseJson(json, Errc::kInvalidTable, ReadTable);
}

Result<DatabaseDescriptor> ParseDatabaseDescriptor(std::string_view json) {
  return ParseJson(json, Errc::kInvalidDatabase, ReadDatabase);
}

Result<Schema> ParseSchema(std::string_view json) {
  return ParseJson(json, Errc::kInvalidTable,
                   [](const Json& schema) { return SchemaReader().Read(schema); });
}

Status AddColumn(Schema& schema, Field column, std::string_view type_json) {
  return ParseJson(type_json, Errc::kInvalidTable, [&](const Json& type) {
    return SchemaReader().Extend(schema, std::move(column), type);
  });
}

std::string ToJson(const TableDescriptor& table) {
  // Java's reader needs the lists and maps to be there even when they are empty.
  Json json = {{"version", kJsonVersion},
               {"schema", SchemaJson(table.schema)},
               {"partition_key", table.partition_key},
               {"bucket_key", table.bucket_key},
               {"properties", table.properties},
               {"custom_properties", table.custom_properties}};
  if (table.comment) json["comment"] = *table.comment;
  if (table.bucket_count) json["bucket_count"] = *table.bucket_count;
  return json.dump();
}

std::string ToJson(const DatabaseDescriptor& database) {
  Json json = {{"version", kJsonVersion}, {"custom_properties", database.custom_properties}};
  if (database.comment) json["comment"] = *database.comment;
  return json.dump();
}

std::string ToJson(const Schema& schema) { return SchemaJson(schema).dump(); }
std::string ToJson(const DataType& type) { return TypeJson(type).dump(); }

std::vector<std::string> StoredKeyNames(const TableDescriptor& table) {
  std::vector<std::string> names = table.schema.primary_key;
  std::erase_if(names,
                [&](const auto& name) { return std::ranges::contains(table.partition_key, name); });
  return names;
}

}  // namespace freshet
