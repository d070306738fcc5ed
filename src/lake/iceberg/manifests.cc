#include "lake/iceberg/manifests.h"

#include <ranges>

#include "format/partition_name.h"
#include "lake/avro.h"
#include "lake/iceberg/metadata.h"

namespace freshet::iceberg {
namespace {

using enum TypeKind;

bool IsText(const DataType& type) { return type.kind == kChar || type.kind == kString; }

// Iceberg's form of a single value.
Json Serialize(const DataType& type, const Value& value) {
  std::string bytes(value.bytes);
  if (IsTimestamp(type)) {
    PutNumber(bytes, value.number * 1000 + value.nanos / 1000, 8);
  } else if (!IsText(type)) {
    PutNumber(bytes, value.number,
              type.kind == kBoolean || type.kind == kBigInt ? NumberWidth(type) : 4);
  }
  return Binary(bytes);
}

Json ToAvro(const DataType& type, const Value& value) {
  if (IsText(type)) return value.bytes;
  return type.kind == kBoolean ? Json(value.number != 0) : Json(value.number);
}

// It borrows from `json`.
Value FromAvro(const Json& json) {
  if (json.is_null()) return {};
  return json.is_string() ? Value::Bytes(json.get_ref<const std::string&>())
                          : Value::Number(json.is_boolean() ? int64_t{json.get<bool>() ? 1 : 0}
                                                            : json.get<int64_t>());
}

Json ListOf(const Json& items, int id) {
  return AvroOptional({{"type", "array"}, {"items", items}, {"element-id", id}});
}

Json MapById(int key_id, const char* value) {
  Json map = AvroArray(AvroRecord(fmt::format("k{}_v{}", key_id, key_id + 1),
                                  {{"key", "int", key_id}, {"value", value, key_id + 1}}));
  map["logicalType"] = "map";
  return AvroOptional(map);
}

Json EntrySchema(std::span<const Field> partition) {
  std::vector<Json> fields;
  for (const Field& field : partition) {
    const Json type = field.type.kind == kDate ? Json{{"type", "int"}, {"logicalType", "date"}}
                                               : Json(TypeName(field.type));
    fields.push_back({field.name, AvroOptional(type), field.id});
  }
  const Json file = AvroRecord("r2", {{"content", "int", 134},
                                      {"file_path", "string", 100},
                                      {"file_format", "string", 101},
                                      {"partition", AvroRecord("r102", fields), 102},
                                      {"record_count", "long", 103},
                                      {"file_size_in_bytes", "long", 104},
                                      {"value_counts", MapById(119, "long"), 109},
                                      {"null_value_counts", MapById(121, "long"), 110},
                                      {"lower_bounds", MapById(126, "bytes"), 125},
                                      {"upper_bounds", MapById(129, "bytes"), 128},
                                      {"split_offsets", ListOf("long", 133), 132},
                                      {"sort_order_id", AvroOptional("int"), 140}});
  return AvroRecord("manifest_entry", {{"status", "int", 0},
                                       {"snapshot_id", AvroOptional("long"), 1},
                                       {"sequence_number", AvroOptional("long"), 3},
                                       {"file_sequence_number", AvroOptional("long"), 4},
                                       {"data_file", file, 2}});
}

std::optional<int64_t> BoundOf(const Json& bounds, int32_t id) {
  for (const Json& bound : bounds) {
    if (bound.at("key") == id && bound.at("value").get_binary().size() == sizeof(int64_t))
      return LoadNumber(BytesOf(bound.at("value")));
  }
  return std::nullopt;
}

}  // namespace

const Json& ListSchema() {
  static const Json kSummary = AvroRecord("r508", {{"contains_null", "boolean", 509},
                                                   {"contains_nan", AvroOptional("boolean"), 518},
                                                   {"lower_bound", AvroOptional("bytes"), 510},
                                                   {"upper_bound", AvroOptional("bytes"), 511}});
  static const Json kList =
      AvroRecord("manifest_file", {{"manifest_path", "string", 500},
                                   {"manifest_length", "long", 501},
                                   {"partition_spec_id", "int", 502},
                                   {"content", "int", 517},
                                   {"sequence_number", "long", 515},
                                   {"min_sequence_number", "long", 516},
                                   {"added_snapshot_id", "long", 503},
                                   {"added_files_count", "int", 504},
                                   {"existing_files_count", "int", 505},
                                   {"deleted_files_count", "int", 506},
                                   {"added_rows_count", "long", 512},
                                   {"existing_rows_count", "long", 513},
                                   {"deleted_rows_count", "long", 514},
                                   {"partitions", ListOf(kSummary, 508), 507}});
  return kList;
}

ManifestFormat::ManifestFormat(const Json& metadata, const TableInfo& table,
                               std::vector<Field> columns)
    : table_(table), columns_(std::move(columns)), partition_(PartitionColumns(table)) {
  const Json& spec = DefaultSpec(metadata);
  partition_.push_back({"", {kInt}});
  for (const auto& [i, field] : std::views::enumerate(partition_)) {
    field.id = spec.at("fields").at(i).at("field-id");
    field.name = spec.at("fields").at(i).at("name");
    if (!IsAvroName(field.name)) field.name = fmt::format("field_{}", field.id);
  }
  schema_ = EntrySchema(partition_);
  header_ = {{"schema", CurrentSchema(metadata).dump()},
             {"schema-id", metadata.at("current-schema-id").dump()},
             {"partition-spec", spec.at("fields").dump()},
             {"partition-spec-id", spec.at("spec-id").dump()},
             {"format-version", "2"}};
}

Result<Json> ManifestFormat::EntryOf(const DataFile& file) const {
  Json record{{"content", file.content == DataFile::Content::kRows ? 0 : 1},
              {"file_path", file.path},
              {"file_format", "PARQUET"},
              {"partition", {{partition_.back().name, *file.bucket}}},
              {"record_count", file.rows},
              {"file_size_in_bytes", file.bytes}};
  for (const auto& [field, text] : std::views::zip(partition_, file.partition)) {
    std::string space;
    record["partition"][field.name] =
        ToAvro(field.type, TRY(ParsePartitionText(field.type, text, space)));
  }
  for (const Field& column : columns_) {
    const auto bounds = file.bounds.find(column.name);
    if (bounds == file.bounds.end() || file.content != DataFile::Content::kRows) continue;
    const auto add = [&](const char* map, const Json& value) {
      record[map].push_back({{"key", column.id}, {"value", value}});
    };
    add("value_counts", file.rows);
    add("null_value_counts", bounds->second.nulls);
    add("lower_bounds", Serialize(column.type, bounds->second.least.value()));
    add("upper_bounds", Serialize(column.type, bounds->second.greatest.value()));
  }
  return Json{{"status", kAdded}, {"data_file", record}};
}

Result<Files> ManifestFormat::Read(std::string_view bytes, const Json& listed) const {
  if (listed.at("partition_spec_id").dump() != header_.at("partition-spec-id"))
    return Fail(Errc::kUnsupported, "the Iceberg table {} has files of another partition spec",
                table_.path);
  const int32_t offset_id = std::ranges::find(columns_, kOffsetColumn, &Field::name)->id;
  Files files;
  for (Json& entry : TRY(ReadAvro(bytes, schema_))) {
    if (entry.at("status") == kDeleted) continue;
    if (entry["snapshot_id"].is_null()) entry["snapshot_id"] = listed.at("added_snapshot_id");
    for (const char* name : {"sequence_number", "file_sequence_number"}) {
      if (entry[name].is_null()) entry[name] = listed.at("sequence_number");
    }
    const Json& record = entry.at("data_file");
    if (record.at("content") > 1 || record.at("file_format") != "PARQUET")
      return Fail(Errc::kUnsupported,
                  "the Iceberg table {} has equality deletes, or files that are not Parquet; "
                  "rewrite its data files",
                  table_.path);
    DataFile file{.content = record.at("content") == 0 ? DataFile::Content::kRows
                                                       : DataFile::Content::kPositionDeletes,
                  .bucket = FromAvro(record.at("partition").at(partition_.back().name)).number,
                  .path = record.at("file_path"),
                  .rows = record.at("record_count"),
                  .bytes = record.at("file_size_in_bytes"),
                  .entry = Pack(entry)};
    for (const Field& field : std::span(partition_).first(partition_.size() - 1))
      file.partition.push_back(
          PartitionText(field.type, FromAvro(record.at("partition").at(field.name))));
    const auto least = BoundOf(Member(record, "lower_bounds"), offset_id);
    const auto greatest = BoundOf(Member(record, "upper_bounds"), offset_id);
    if (least && greatest) file.Locate(std::string(kOffsetColumn), *least, *greatest);
    files.push_back(std::make_shared<DataFile>(std::move(file)));
  }
  return files;
}

std::string ManifestFormat::Write(const std::vector<Json>& entries, Json& listed) const {
  listed["content"] = entries.front().at("data_file").at("content");
  listed["partition_spec_id"] = std::stoi(header_.at("partition-spec-id"));
  listed["min_sequence_number"] = listed.at("sequence_number");
  for (const auto& [status, word] :
       {std::pair(kExisting, "existing"), {kAdded, "added"}, {kDeleted, "deleted"}}) {
    int64_t files = 0;
    int64_t rows = 0;
    for (const Json& entry : entries) {
      if (entry.at("status") != status) continue;
      ++files;
      rows += entry.at("data_file").at("record_count").get<int64_t>();
      if (status == kExisting)
        listed["min_sequence_number"] =
            std::min(listed.at("min_sequence_number"), entry.at("sequence_number"));
    }
    listed[fmt::format("{}_files_count", word)] = files;
    listed[fmt::format("{}_rows_count", word)] = rows;
  }
  for (const Field& field : partition_) {
    std::set<Json> values;
    for (const Json& entry : entries)
      values.insert(entry.at("data_file").at("partition").at(field.name));
    Json& summary = listed["partitions"].emplace_back(
        Json{{"contains_null", values.erase(Json()) > 0}, {"contains_nan", false}});
    if (values.empty()) continue;
    summary["lower_bound"] = Serialize(field.type, FromAvro(*values.begin()));
    summary["upper_bound"] = Serialize(field.type, FromAvro(*values.rbegin()));
  }
  Properties header = header_;
  header["content"] = listed.at("content") == 0 ? "data" : "deletes";
  std::string bytes = WriteAvro(schema_, entries, header);
  listed["manifest_length"] = bytes.size();
  return bytes;
}

}  // namespace freshet::iceberg
