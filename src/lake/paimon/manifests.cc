#include "lake/paimon/manifests.h"

#include <ranges>

#include "base/bytes.h"
#include "format/avro/schema.h"
#include "format/partition_name.h"
#include "format/slots.h"

namespace freshet::paimon {
namespace {

constexpr int kRecordVersion = 2;

// Paimon's BinaryRow, behind its number of fields.
class RowBuilder {
 public:
  void Add(const DataType& type, Scalar value) { fields_.emplace_back(&type, std::move(value)); }

  [[nodiscard]] Json Finish() const {
    AlignedRowWriter row(fields_.size());
    for (const auto& [type, value] : fields_) row.Add(*type, value.value());
    std::string bytes;
    PutBigEndian<uint32_t>(bytes, fields_.size());
    return Binary(bytes + std::move(row).Finish());
  }

 private:
  std::vector<std::pair<const DataType*, Scalar>> fields_;
};

Result<Scalar> FieldOf(const Json& row, const DataType& type, size_t index) {
  const std::string bytes = BytesOf(row);
  ByteReader in(bytes);
  const size_t count = std::byteswap(in.Get<uint32_t>());
  if (index >= count) return Scalar();
  return Scalar(TRY(ReadAlignedField(type, in.rest(), count, index)));
}

class StatsBuilder {
 public:
  void Add(const DataType& type, const ColumnBounds* bounds) {
    least_.Add(type, bounds ? bounds->least : Scalar());
    greatest_.Add(type, bounds ? bounds->greatest : Scalar());
    nulls_.push_back(bounds ? bounds->nulls : 0);
  }
  [[nodiscard]] Json Finish() const {
    return {{"_MIN_VALUES", least_.Finish()},
            {"_MAX_VALUES", greatest_.Finish()},
            {"_NULL_COUNTS", nulls_}};
  }

 private:
  RowBuilder least_;
  RowBuilder greatest_;
  std::vector<int64_t> nulls_;
};

Json StatsSchema(const std::string& name) {
  return AvroRecord(name, {{"_MIN_VALUES", "bytes"},
                           {"_MAX_VALUES", "bytes"},
                           {"_NULL_COUNTS", AvroOptional(AvroArray(AvroOptional("long")))}});
}

}  // namespace

const Json& ManifestSchema() {
  static const Json kFile = AvroRecord(
      "file",
      {{"_FILE_NAME", "string"},
       {"_FILE_SIZE", "long"},
       {"_ROW_COUNT", "long"},
       {"_MIN_KEY", "bytes"},
       {"_MAX_KEY", "bytes"},
       {"_KEY_STATS", StatsSchema("key_stats")},
       {"_VALUE_STATS", StatsSchema("value_stats")},
       {"_MIN_SEQUENCE_NUMBER", "long"},
       {"_MAX_SEQUENCE_NUMBER", "long"},
       {"_SCHEMA_ID", "long"},
       {"_LEVEL", "int"},
       {"_EXTRA_FILES", AvroArray("string")},
       {"_CREATION_TIME", AvroOptional({{"type", "long"}, {"logicalType", "timestamp-millis"}})},
       {"_DELETE_ROW_COUNT", AvroOptional("long")},
       {"_EMBEDDED_FILE_INDEX", AvroOptional("bytes")},
       {"_FILE_SOURCE", AvroOptional("int")},
       {"_VALUE_STATS_COLS", AvroOptional(AvroArray("string"))},
       {"_EXTERNAL_PATH", AvroOptional("string")}});
  static const Json kEntry = AvroRecord("entry", {{"_VERSION", "int"},
                                                  {"_KIND", "int"},
                                                  {"_PARTITION", "bytes"},
                                                  {"_BUCKET", "int"},
                                                  {"_TOTAL_BUCKETS", "int"},
                                                  {"_FILE", kFile}});
  return kEntry;
}

const Json& ListSchema() {
  static const Json kList =
      AvroRecord("manifest", {{"_VERSION", "int"},
                              {"_FILE_NAME", "string"},
                              {"_FILE_SIZE", "long"},
                              {"_NUM_ADDED_FILES", "long"},
                              {"_NUM_DELETED_FILES", "long"},
                              {"_PARTITION_STATS", StatsSchema("partition_stats")},
                              {"_SCHEMA_ID", "long"}});
  return kList;
}

Result<Json> EntryOf(const DataFile& file, const TableInfo& table, const FileLayout& layout,
                     int64_t schema_id) {
  const auto bounds_of = [&](const std::string& name) {
    return file.bounds.contains(name) ? &file.bounds.at(name) : nullptr;
  };
  const std::vector<Field> partition_columns = PartitionColumns(table);
  RowBuilder partition;
  for (const auto& [column, text] : std::views::zip(partition_columns, file.partition)) {
    std::string space;
    partition.Add(column.type, Scalar(TRY(ParsePartitionText(column.type, text, space))));
  }
  RowBuilder first;
  RowBuilder last;
  StatsBuilder key_stats;
  for (const auto& [i, name] : std::views::enumerate(layout.key)) {
    const DataType& type = std::ranges::find(layout.columns, name, &Field::name)->type;
    first.Add(type, file.first_key[i]);
    last.Add(type, file.last_key[i]);
    key_stats.Add(type, bounds_of(name));
  }
  StatsBuilder value_stats;
  std::vector<std::string> bounded;
  for (const Field& column : layout.columns) {
    if (!bounds_of(column.name) || column.name == kKindColumn ||
        column.name == kSequenceNumberColumn)
      continue;
    value_stats.Add(column.type, bounds_of(column.name));
    bounded.push_back(column.name);
  }

  const bool bucketed = !table.descriptor.bucket_key.empty();
  const Json meta{{"_FILE_NAME", BaseName(file.path)},
                  {"_FILE_SIZE", file.bytes},
                  {"_ROW_COUNT", file.rows},
                  {"_MIN_KEY", first.Finish()},
                  {"_MAX_KEY", last.Finish()},
                  {"_KEY_STATS", key_stats.Finish()},
                  {"_VALUE_STATS", value_stats.Finish()},
                  {"_MIN_SEQUENCE_NUMBER", file.offsets.begin},
                  {"_MAX_SEQUENCE_NUMBER", file.offsets.end + -1},
                  {"_SCHEMA_ID", schema_id},
                  {"_LEVEL", file.level},
                  {"_CREATION_TIME", NowMillis()},
                  {"_DELETE_ROW_COUNT", file.delete_rows},
                  {"_FILE_SOURCE", file.level > 0 ? 1 : 0},
                  {"_VALUE_STATS_COLS", bounded}};
  return Json{{"_VERSION", kRecordVersion},
              {"_KIND", kAdd},
              {"_PARTITION", partition.Finish()},
              {"_BUCKET", bucketed ? *file.bucket : 0},
              {"_TOTAL_BUCKETS", bucketed ? *table.descriptor.bucket_count : -1},
              {"_FILE", meta}};
}

Result<DataFile> FileOf(const Json& entry, const TableInfo& table,
                        const std::vector<std::string>& columns) {
  const Json& meta = entry.at("_FILE");
  DataFile file{.level = meta.at("_LEVEL"),
                .rows = meta.at("_ROW_COUNT"),
                .bytes = meta.at("_FILE_SIZE"),
                .entry = Pack(entry)};
  const std::vector<Field> partition_columns = PartitionColumns(table);
  for (const auto& [i, column] : std::views::enumerate(partition_columns))
    file.partition.push_back(
        PartitionText(column.type, TRY(FieldOf(entry.at("_PARTITION"), column.type, i)).value()));
  const Json& listed = Member(meta, "_VALUE_STATS_COLS");
  const auto bounded = listed.is_null() ? columns : listed.get<std::vector<std::string>>();
  for (const auto& [i, name] : std::views::enumerate(bounded)) {
    if (name != kBucketColumn && name != kOffsetColumn) continue;
    const DataType type{name == kBucketColumn ? TypeKind::kInt : TypeKind::kBigInt};
    const Scalar least = TRY(FieldOf(meta.at("_VALUE_STATS").at("_MIN_VALUES"), type, i));
    const Scalar greatest = TRY(FieldOf(meta.at("_VALUE_STATS").at("_MAX_VALUES"), type, i));
    if (!least.null && !greatest.null) file.Locate(name, least.number, greatest.number);
  }
  if (!table.descriptor.bucket_key.empty()) file.bucket = entry.at("_BUCKET");
  if (table.keyed())
    file.offsets = {meta.at("_MIN_SEQUENCE_NUMBER"),
                    meta.at("_MAX_SEQUENCE_NUMBER").get<Offset>() + 1};
  return file;
}

Result<Json> Summarize(const std::string& name, int64_t bytes, const std::vector<Json>& entries,
                       const TableInfo& table, int64_t schema_id) {
  const std::vector<Field> columns = PartitionColumns(table);
  StatsBuilder stats;
  for (const auto& [i, column] : std::views::enumerate(columns)) {
    std::vector<Scalar> values;
    values.reserve(entries.size());
    for (const Json& entry : entries)
      values.push_back(TRY(FieldOf(entry.at("_PARTITION"), column.type, i)));
    const auto [least, greatest] = std::ranges::minmax(
        values, {}, [](const Scalar& value) { return std::tie(value.number, value.bytes); });
    const ColumnBounds bounds{least, greatest};
    stats.Add(column.type, &bounds);
  }
  const auto added =
      std::ranges::count_if(entries, [](const Json& entry) { return entry.at("_KIND") == kAdd; });
  return Json{{"_VERSION", kRecordVersion},
              {"_FILE_NAME", name},
              {"_FILE_SIZE", bytes},
              {"_NUM_ADDED_FILES", added},
              {"_NUM_DELETED_FILES", std::ssize(entries) - added},
              {"_PARTITION_STATS", stats.Finish()},
              {"_SCHEMA_ID", schema_id}};
}

}  // namespace freshet::paimon
