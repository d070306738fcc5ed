#include "lake/delta/actions.h"

#include <fmt/chrono.h>

#include <boost/algorithm/string.hpp>
#include <ranges>

#include "base/random.h"
#include "base/units.h"
#include "format/partition_name.h"
#include "http/http.h"

namespace freshet::delta {
namespace {

using enum TypeKind;

// An identifier is freshet/<this>/<owner>/ and then "commit", "schema" or <partition>/<bucket>.
constexpr int kIdentifierVersion = 1;
constexpr auto kLocalTimeFeature = "timestampNtz";
// Writer version 2 implies the first two, but version 7 has only what it lists. Spark refuses a
// table that has a NOT NULL column without "invariants".
constexpr std::array kWriterFeatures{"appendOnly", "invariants", kLocalTimeFeature};

Json TypeOf(const DataType& type) {
  static constexpr auto kNames = std::to_array<const char*>(
      {"boolean", "byte", "short", "integer", "long", "float", "double", "string", "string",
       "binary", "binary", "", "date", "", "timestamp_ntz", "timestamp"});
  if (type.kind == kDecimal) return fmt::format("decimal({},{})", type.precision, type.scale);
  if (type.kind == kArray)
    return {
        {"type", "array"}, {"elementType", TypeOf(type.children[0].type)}, {"containsNull", true}};
  if (type.kind == kMap)
    return {{"type", "map"},
            {"keyType", TypeOf(type.children[0].type)},
            {"valueType", TypeOf(type.children[1].type)},
            {"valueContainsNull", true}};
  if (type.kind != kRow) return kNames[std::to_underlying(type.kind)];
  Json row{{"type", "struct"}};
  for (const Field& field : type.children) {
    row["fields"].push_back(
        {{"name", field.name},
         {"type", TypeOf(field.type)},
         {"nullable", field.type.nullable},
         {"metadata", field.comment ? Json{{"comment", *field.comment}} : Json::object()}});
  }
  return row;
}

bool HasLocalTime(const Field& field) {
  return field.type.kind == kTimestamp || std::ranges::any_of(field.type.children, HasLocalTime);
}

// Delta's bounds of a timestamp are cut to milliseconds, and readers allow for that.
Json BoundOf(const DataType& type, const Scalar& bound) {
  if (type.kind == kDate) return PartitionText(type, bound.value());
  if (IsTimestamp(type))
    return fmt::format("{:%FT%T}{}", Timestamp(Millis(bound.number)),
                       type.kind == kTimestampLtz ? "Z" : "");
  return NumberWidth(type) == 0 ? Json(bound.bytes) : Json(bound.number);
}

bool IsOrdinaryTime(const DataType& type, const Scalar& bound) {
  constexpr int64_t kDaysToYear9999 = 2'932'000;
  const int64_t days = IsTimestamp(type) ? bound.number / 86'400'000 : bound.number;
  return (type.kind != kDate && !IsTimestamp(type)) || (days > -100'000 && days < kDaysToYear9999);
}

}  // namespace

std::string Refuse(const Field& field) {
  if (field.type.kind == kTime) return "the format has no TIME";
  if (field.name.find_first_of(" ,;{}()=\n\t") != std::string::npos)
    return "the format's names cannot have blanks or any of ,;{}()=";
  return RefuseNanos(field);
}

Json NextProtocol(const Json& current, const TableInfo& table) {
  if (std::ranges::none_of(table.descriptor.schema.columns, HasLocalTime)) {
    if (Member(current, "minWriterVersion") >= 2) return {};
    return {{"minReaderVersion", 1}, {"minWriterVersion", 2}};
  }
  const auto lists = [&](const char* feature) {
    return std::ranges::contains(Member(current, "writerFeatures"), Json(feature));
  };
  if (lists("invariants") && lists(kLocalTimeFeature)) return {};
  return {{"minReaderVersion", 3},
          {"minWriterVersion", 7},
          {"readerFeatures", Json::array({kLocalTimeFeature})},
          {"writerFeatures", kWriterFeatures}};
}

Status CheckProtocol(const Json& protocol, const std::string& location) {
  const int version = protocol.at("minWriterVersion");
  if (version > 2 && version != 7)
    return Fail(Errc::kUnsupported, "the Delta table at {} needs a writer of version {}", location,
                version);
  for (const std::string feature : Member(protocol, "writerFeatures")) {
    if (!std::ranges::contains(kWriterFeatures, feature))
      return Fail(Errc::kUnsupported,
                  "the Delta table at {} has the feature {}, which tiering lacks", location,
                  feature);
  }
  return {};
}

Json NewMetadata(const TableInfo& table, const Properties& configuration) {
  Json metadata{{"id", NewUuid()},
                {"name", table.path.table},
                {"format", {{"provider", "parquet"}, {"options", Json::object()}}},
                {"schemaString", TypeOf({.kind = kRow, .children = LakeColumns(table)}).dump()},
                {"partitionColumns", table.descriptor.partition_key},
                {"configuration", configuration},
                {"createdTime", NowMillis()}};
  if (table.descriptor.comment) metadata["description"] = *table.descriptor.comment;
  return metadata;
}

const Json& PropertyOf(const Json& metadata, const std::string& name) {
  return Member(Member(metadata, "configuration"), name);
}

Timestamp Retain(const Json& metadata, Timestamp expiry) {
  const Json& cleanup = PropertyOf(metadata, "delta.enableExpiredLogCleanup");
  if (cleanup.is_string() && !ParseBoolean(cleanup.get<std::string>()).value_or(false)) return {};
  for (const char* name : {"delta.logRetentionDuration", "delta.deletedFileRetentionDuration"}) {
    if (!PropertyOf(metadata, name).is_string()) continue;
    std::string time = boost::ierase_first_copy(PropertyOf(metadata, name).get<std::string>(),
                                                std::string_view("interval"));
    if (const size_t weeks = boost::to_lower_copy(time).find("week"); weeks != std::string::npos)
      time = fmt::format("{}d",
                         7 * ParseInteger(time.substr(0, weeks), 0, INT16_MAX).value_or(INT16_MAX));
    expiry = RetainFor(time, expiry);
  }
  return expiry;
}

std::vector<std::pair<std::string, std::string>> DescribeColumns(const Json& metadata) {
  std::vector<std::pair<std::string, std::string>> columns;
  for (const Json& field : Json::parse(metadata.at("schemaString").get<std::string>()).at("fields"))
    columns.emplace_back(field.at("name"), field.at("type").dump() + field.at("nullable").dump());
  return columns;
}

Json AddOf(const DataFile& file, const TableInfo& table, const std::string& location) {
  const Properties partition(std::from_range,
                             std::views::zip(table.descriptor.partition_key, file.partition));
  Json stats{{"numRecords", file.rows}};
  for (const Field& column : LakeColumns(table)) {
    const auto found = file.bounds.find(column.name);
    if (found == file.bounds.end() || partition.contains(column.name)) continue;
    const auto& [least, greatest, nulls] = found->second;
    if (!IsOrdinaryTime(column.type, least) || !IsOrdinaryTime(column.type, greatest)) continue;
    stats["minValues"][column.name] = BoundOf(column.type, least);
    stats["maxValues"][column.name] = BoundOf(column.type, greatest);
    stats["nullCount"][column.name] = nulls;
  }
  return {{"path", PercentEncode(file.path.substr(location.size() + 1), "/=")},
          {"partitionValues", partition},
          {"size", file.bytes},
          {"modificationTime", NowMillis()},
          {"stats", stats.dump()}};
}

DataFile FileOf(const Json& add, const TableInfo& table, const std::string& location) {
  const std::string path = PercentDecode(add.at("path").get<std::string>());
  DataFile file{.path = UriParts(path).scheme.empty() && !path.starts_with('/')
                            ? location + "/" + path
                            : path,
                .bytes = add.at("size"),
                .entry = Pack(add)};
  for (const std::string& name : table.descriptor.partition_key)
    file.partition.push_back(add.at("partitionValues").at(name));
  const Json stats = Member(add, "stats").is_string()
                         ? Json::parse(add.at("stats").get<std::string>())
                         : Json::object();
  file.rows = stats.value("numRecords", int64_t{0});
  for (const std::string& name : {std::string(kBucketColumn), std::string(kOffsetColumn)}) {
    const Json& least = Member(Member(stats, "minValues"), name);
    const Json& greatest = Member(Member(stats, "maxValues"), name);
    if (least.is_number() && greatest.is_number()) file.Locate(name, least, greatest);
  }
  return file;
}

Identifiers IdentifiersOf(const Progress& progress, int64_t version) {
  const std::string prefix =
      fmt::format("{}{}/{}/", kIdentifierPrefix, kIdentifierVersion, progress.owner);
  Identifiers identifiers{{prefix + "commit", version}, {prefix + "schema", progress.schema}};
  for (const auto& [owner, ends] : progress.ends) {
    for (const auto& [bucket, end] : std::views::enumerate(ends))
      identifiers[fmt::format("{}{}/{}", prefix, owner, bucket)] = std::to_underlying(end);
  }
  return identifiers;
}

Result<Progress> ProgressOf(const Identifiers& identifiers) {
  std::map<std::string, std::pair<int64_t, Progress>> owners;
  for (const auto& [name, number] : identifiers) {
    if (!name.starts_with(kIdentifierPrefix)) continue;
    const auto parts = name | std::views::split('/') | std::ranges::to<std::vector<std::string>>();
    TRY(CheckFormatVersion("a lake table's progress", std::stoll(parts.at(1)), kIdentifierVersion));
    auto& [commit, progress] = owners[parts.at(2)];
    progress.owner = parts[2];
    if (parts.at(3) == "commit") {
      commit = number;
    } else if (parts[3] == "schema") {
      progress.schema = static_cast<SchemaId>(number);
    } else if (number >= 0) {
      progress.Set({std::stoll(parts[3]), std::stoi(parts.at(4))}, Offset{number});
    }
  }
  if (owners.empty()) return Progress();
  return std::ranges::max(owners | std::views::values, {}, &std::pair<int64_t, Progress>::first)
      .second;
}

}  // namespace freshet::delta
