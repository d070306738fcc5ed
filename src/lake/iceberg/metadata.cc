#include "lake/iceberg/metadata.h"

#include <ranges>
#include "base/random.h"
#include "base/units.h"

namespace freshet::iceberg {
namespace {

using enum TypeKind;

// Every commit writes all snapshots out again.
constexpr size_t kMaxSnapshots = 60;
constexpr int kFirstPartitionId = 1000;

Json FieldOf(const Field& field, int id, int& last_id);

Json TypeOf(const DataType& type, int& last_id) {
  if (!type.nested()) return TypeName(type);
  const int first = last_id + 1;
  last_id += static_cast<int>(type.children.size());
  Json json{{"type", TypeName(type)}};
  for (const auto& [i, member] : std::views::enumerate(type.children)) {
    const int id = first + static_cast<int>(i);
    if (type.kind == kRow) {
      json["fields"].push_back(FieldOf(member, id, last_id));
      continue;
    }
    const std::string of_map = i == 0 ? "key" : "value";
    const std::string role = type.kind == kArray ? "element" : of_map;
    json[role + "-id"] = id;
    json[role] = TypeOf(member.type, last_id);
    if (role != "key") json[role + "-required"] = false;
  }
  return json;
}

Json FieldOf(const Field& field, int id, int& last_id) {
  Json json{{"id", id},
            {"name", field.name},
            {"required", !field.type.nullable},
            {"type", TypeOf(field.type, last_id)}};
  if (field.comment) json["doc"] = *field.comment;
  return json;
}

void TakeIds(const Json& type, DataType& own) {
  for (const auto& [i, member] : std::views::enumerate(own.children)) {
    if (own.kind == kRow) {
      member.id = type.at("fields").at(i).at("id");
      TakeIds(type.at("fields").at(i).at("type"), member.type);
      continue;
    }
    const std::string of_map = i == 0 ? "key" : "value";
    const std::string role = own.kind == kArray ? "element" : of_map;
    member.id = type.at(role + "-id");
    TakeIds(type.at(role), member.type);
  }
}

Json WithoutIds(Json json) {
  if (json.is_object()) {
    for (const char* name : {"id", "doc", "element-id", "key-id", "value-id"}) json.erase(name);
  }
  if (json.is_structured()) {
    for (Json& member : json) member = WithoutIds(member);
  }
  // Libraries differ over the blank in a decimal.
  if (json.is_string()) std::erase(json.get_ref<std::string&>(), ' ');
  return json;
}

const Json& FindBy(const Json& list, const char* name, const Json& value) {
  static const Json kNone;
  const auto found =
      std::ranges::find_if(list, [&](const Json& item) { return item.at(name) == value; });
  return found == list.end() ? kNone : *found;
}

void RemoveFrom(Json& list, const Json& ids) {
  std::erase_if(list.get_ref<Json::array_t&>(), [&](const Json& item) {
    return std::ranges::contains(ids, item.at("snapshot-id"));
  });
}

// A number that cannot be read counts as the largest, which retains all.
int64_t RetentionProperty(const Json& metadata, const char* name, int64_t otherwise) {
  const Json& text = Member(Member(metadata, "properties"), name);
  if (text.is_null()) return otherwise;
  return ParseInteger(text.get<std::string>(), 0, INT64_MAX).value_or(INT64_MAX);
}

// The snapshots that Iceberg's retention policy keeps. Its default age does not apply to the main
// branch, which has the server's retention instead.
std::set<int64_t> RetainedSnapshots(const Json& metadata) {
  constexpr int64_t kDefaultAge = Millis(std::chrono::days(5)).count();
  constexpr auto kAgeProperty = "history.expire.max-snapshot-age-ms";
  const int64_t now = NowMillis();
  std::set<int64_t> retained;
  std::map<Json, const Json*> by_id;
  for (const Json& snapshot : Member(metadata, "snapshots")) {
    by_id[snapshot.at("snapshot-id")] = &snapshot;
    // It is staged for an audit, and on no branch yet.
    if (Member(snapshot, "summary").contains("wap.id") &&
        now - snapshot.at("timestamp-ms").get<int64_t>() <=
            RetentionProperty(metadata, kAgeProperty, kDefaultAge))
      retained.insert(snapshot.at("snapshot-id").get<int64_t>());
  }
  for (const auto& entry : Member(metadata, "refs").items()) {
    const Json& ref = entry.value();
    retained.insert(ref.at("snapshot-id").get<int64_t>());
    if (ref.at("type") != "branch") continue;
    const auto own = [&](const char* name, int64_t otherwise) {
      return Member(ref, name).is_number() ? ref.at(name).get<int64_t>() : otherwise;
    };
    const int64_t age =
        own("max-snapshot-age-ms",
            RetentionProperty(metadata, kAgeProperty, entry.key() == "main" ? 0 : kDefaultAge));
    const int64_t least =
        own("min-snapshots-to-keep",
            RetentionProperty(metadata, "history.expire.min-snapshots-to-keep", 1));
    auto next = by_id.find(ref.at("snapshot-id"));
    for (int64_t count = 0; next != by_id.end() && count < std::ssize(by_id); ++count) {
      const Json& snapshot = *next->second;
      if (count >= least && now - snapshot.at("timestamp-ms").get<int64_t>() >= age) break;
      retained.insert(snapshot.at("snapshot-id").get<int64_t>());
      next = by_id.find(Member(snapshot, "parent-snapshot-id"));
    }
  }
  return retained;
}

}  // namespace

std::string TypeName(const DataType& type) {
  static constexpr auto kNames = std::to_array<const char*>(
      {"boolean", "int", "int", "int", "long", "float", "double", "string", "string", "binary",
       "binary", "", "date", "time", "timestamp", "timestamptz", "list", "map", "struct"});
  return type.kind == kDecimal ? fmt::format("decimal({}, {})", type.precision, type.scale)
                               : kNames[std::to_underlying(type.kind)];
}

Json NewMetadata(const TableInfo& table, const std::string& location, Properties properties) {
  const TableDescriptor& descriptor = table.descriptor;
  const std::vector<Field> columns = LakeColumns(table);
  const auto id_of = [&](std::string_view name) {
    return static_cast<int>(std::ranges::find(columns, name, &Field::name) - columns.begin()) + 1;
  };
  int last_id = static_cast<int>(columns.size());
  Json schema{{"type", "struct"}, {"schema-id", 0}, {"identifier-field-ids", Json::array()}};
  for (const Field& column : columns)
    schema["fields"].push_back(FieldOf(column, id_of(column.name), last_id));
  const auto is_float = [&](const std::string& name) {
    return std::ranges::contains(std::array{kFloat, kDouble}, columns[id_of(name) - 1].type.kind);
  };
  if (std::ranges::none_of(descriptor.schema.primary_key, is_float)) {
    for (const std::string& name : descriptor.schema.primary_key)
      schema["identifier-field-ids"].push_back(id_of(name));
  }

  Json fields = Json::array();
  const auto partition_by = [&](const std::string& column, const std::string& transform,
                                const std::string& name) {
    fields.push_back({{"source-id", id_of(column)},
                      {"field-id", kFirstPartitionId + fields.size()},
                      {"name", name},
                      {"transform", transform}});
  };
  for (const std::string& name : descriptor.partition_key) partition_by(name, "identity", name);
  if (table.options.lake == LakeFormat::kIceberg && !descriptor.bucket_key.empty()) {
    std::string name = descriptor.bucket_key.front() + "_bucket";
    while (descriptor.schema.Find(name)) name += '_';
    partition_by(descriptor.bucket_key.front(), fmt::format("bucket[{}]", *descriptor.bucket_count),
                 name);
  } else {
    partition_by(std::string(kBucketColumn), "identity", std::string(kBucketColumn));
  }

  for (const char* operation : {"delete", "update", "merge"})
    properties.emplace(fmt::format("write.{}.mode", operation), "merge-on-read");
  properties.emplace("write.metadata.delete-after-commit.enabled", "true");
  properties.emplace("write.metadata.previous-versions-max", "10");
  if (descriptor.comment) properties.emplace("comment", *descriptor.comment);
  const Json none = Json::array();
  return {{"format-version", 2},
          {"table-uuid", NewUuid()},
          {"location", location},
          {"last-sequence-number", 0},
          {"last-updated-ms", NowMillis()},
          {"last-column-id", last_id},
          {"current-schema-id", 0},
          {"schemas", Json::array({schema})},
          {"default-spec-id", 0},
          {"partition-specs", Json::array({{{"spec-id", 0}, {"fields", fields}}})},
          {"last-partition-id", fields.back().at("field-id")},
          {"default-sort-order-id", 0},
          {"sort-orders", Json::array({{{"order-id", 0}, {"fields", none}}})},
          {"properties", properties},
          {"current-snapshot-id", -1},
          {"refs", Json::object()},
          {"snapshots", none},
          {"snapshot-log", none},
          {"metadata-log", none}};
}

Json Apply(Json metadata, const Json& updates) {
  const int64_t now = std::max(NowMillis(), metadata.at("last-updated-ms").get<int64_t>());
  metadata["last-updated-ms"] = now;
  for (const Json& update : updates) {
    const Json& action = update.at("action");
    if (action == "add-schema") {
      metadata["schemas"].push_back(update.at("schema"));
      metadata["last-column-id"] = update.at("last-column-id");
    } else if (action == "set-current-schema") {
      metadata["current-schema-id"] = metadata.at("schemas").back().at("schema-id");
    } else if (action == "add-snapshot") {
      metadata["snapshots"].push_back(update.at("snapshot"));
      metadata["last-sequence-number"] = update.at("snapshot").at("sequence-number");
    } else if (action == "set-snapshot-ref") {
      const Json& id = update.at("snapshot-id");
      metadata["current-snapshot-id"] = id;
      metadata["refs"]["main"].update({{"snapshot-id", id}, {"type", "branch"}});
      metadata["snapshot-log"].push_back({{"snapshot-id", id}, {"timestamp-ms", now}});
    } else if (action == "set-properties") {
      metadata["properties"].update(update.at("updates"));
    } else if (action == "remove-snapshots") {
      for (const char* list : {"snapshots", "snapshot-log", "statistics", "partition-statistics"}) {
        if (metadata.contains(list)) RemoveFrom(metadata[list], update.at("snapshot-ids"));
      }
    }
  }
  return metadata;
}

const Json& CurrentSchema(const Json& metadata) {
  return FindBy(metadata.at("schemas"), "schema-id", metadata.at("current-schema-id"));
}
const Json& DefaultSpec(const Json& metadata) {
  return FindBy(metadata.at("partition-specs"), "spec-id", metadata.at("default-spec-id"));
}
const Json& CurrentSnapshot(const Json& metadata) {
  return FindBy(Member(metadata, "snapshots"), "snapshot-id",
                Member(metadata, "current-snapshot-id"));
}

std::vector<std::pair<std::string, std::string>> DescribeColumns(const Json& metadata) {
  std::vector<std::pair<std::string, std::string>> columns;
  for (const Json& field : CurrentSchema(metadata).at("fields"))
    columns.emplace_back(field.at("name"), WithoutIds(field).dump());
  return columns;
}

std::string DescribeLayout(const Json& metadata) {
  const Json& schema = CurrentSchema(metadata);
  const auto name_of = [&](const Json& id) {
    return Member(FindBy(schema.at("fields"), "id", id), "name");
  };
  Json layout = Json::array({metadata.at("format-version")});
  for (const Json& field : DefaultSpec(metadata).at("fields"))
    layout.push_back({field.at("transform"), name_of(field.at("source-id"))});
  std::set<Json> key;
  for (const Json& id : Member(schema, "identifier-field-ids")) key.insert(name_of(id));
  return layout.dump() + Json(key).dump();
}

Json AddColumns(const Json& metadata, const TableInfo& table, size_t known) {
  Json schema = CurrentSchema(metadata);
  for (const Json& other : metadata.at("schemas"))
    schema["schema-id"] =
        std::max(schema.at("schema-id").get<int>(), other.at("schema-id").get<int>() + 1);
  int last_id = metadata.at("last-column-id");
  const std::vector<Field> columns = LakeColumns(table);
  for (size_t i = known; i + kAddedColumns < columns.size(); ++i) {
    const int id = ++last_id;
    schema["fields"].insert(schema["fields"].end() - kAddedColumns,
                            FieldOf(columns[i], id, last_id));
  }
  return Json::array({{{"action", "add-schema"}, {"schema", schema}, {"last-column-id", last_id}},
                      {{"action", "set-current-schema"}, {"schema-id", -1}}});
}

std::vector<Field> ColumnsWithIds(const Json& metadata, const TableInfo& table) {
  DataType row{.kind = kRow, .children = LakeColumns(table)};
  Json schema = CurrentSchema(metadata);
  Json& fields = schema.at("fields");
  // Either of the two may have the newest columns alone.
  const auto shared = std::min(std::ssize(fields), std::ssize(row.children)) - kAddedColumns;
  fields.erase(fields.begin() + static_cast<ptrdiff_t>(shared), fields.end() - kAddedColumns);
  row.children.erase(row.children.begin() + static_cast<ptrdiff_t>(shared),
                     row.children.end() - kAddedColumns);
  TakeIds(schema, row);
  return row.children;
}

bool MayCollectGarbage(const Json& metadata) {
  const Json& enabled = Member(Member(metadata, "properties"), "gc.enabled");
  return enabled.is_null() || ParseBoolean(enabled.get<std::string>()).value_or(false);
}

std::vector<int64_t> ExpiredSnapshots(const Json& metadata, Timestamp expiry) {
  if (!MayCollectGarbage(metadata)) return {};
  const std::set<int64_t> retained = RetainedSnapshots(metadata);
  std::vector<const Json*> snapshots;
  for (const Json& snapshot : Member(metadata, "snapshots")) snapshots.push_back(&snapshot);
  std::ranges::sort(snapshots, {}, [](const Json* snapshot) {
    return snapshot->value("sequence-number", int64_t{0});
  });
  std::vector<int64_t> expired;
  for (size_t i = 0; i + 2 < snapshots.size(); ++i) {
    const Json& id = snapshots[i]->at("snapshot-id");
    const bool old = expiry != Timestamp() &&
                     (snapshots.size() - i > kMaxSnapshots ||
                      snapshots[i + 1]->at("timestamp-ms") < expiry.time_since_epoch().count());
    if (old && id != metadata.at("current-snapshot-id") && !retained.contains(id.get<int64_t>()))
      expired.push_back(id);
  }
  return expired;
}

}  // namespace freshet::iceberg
