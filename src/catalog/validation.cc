#include "catalog/validation.h"

#include <algorithm>
#include <array>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/algorithm/string/trim.hpp>
#include <ranges>
#include <set>

#include "base/units.h"
#include "format/aggregation.h"

namespace freshet {
namespace {

using Names = std::vector<std::string>;

constexpr size_t kMaxNameSize = 200;
constexpr size_t kMaxKeyColumns = 256;
constexpr auto kSystemColumns =
    std::to_array<std::string_view>({kOffsetColumn, kDeleteSignColumn, "__timestamp", "__bucket",
                                     "_change_type", "_log_offset", "_commit_timestamp"});

Status CheckFieldNames(const std::vector<Field>& fields);

Status CheckNestedNames(const DataType& type) {
  if (type.kind == TypeKind::kRow) return CheckFieldNames(type.children);
  for (const Field& child : type.children) TRY(CheckNestedNames(child.type));
  return {};
}

Status CheckFieldNames(const std::vector<Field>& fields) {
  if (fields.empty()) return Fail(Errc::kInvalidTable, "a table or ROW needs at least one field");
  std::set<std::string_view> seen;
  for (const Field& field : fields) {
    if (boost::trim_copy(field.name).empty()) {
      return Fail(Errc::kInvalidTable, "a column or field has a blank name");
    }
    if (!seen.insert(field.name).second) {
      return Fail(Errc::kInvalidTable, "two columns or fields are named '{}'", field.name);
    }
    TRY(CheckNestedNames(field.type));
  }
  return {};
}

Result<Field*> FindColumn(Schema& schema, std::string_view role, std::string_view name) {
  if (const auto position = schema.Find(name)) return &schema.columns[*position];
  return Fail(Errc::kInvalidTable, "the {} names '{}', which is not a column", role, name);
}

Result<std::vector<Field*>> KeyColumns(Schema& schema, std::string_view role, const Names& key) {
  if (key.size() > kMaxKeyColumns) {
    return Fail(Errc::kInvalidTable, "the {} has more than {} columns", role, kMaxKeyColumns);
  }
  std::vector<Field*> columns;
  for (const std::string& name : key) {
    Field* column = TRY(FindColumn(schema, role, name));
    if (std::ranges::contains(columns, column)) {
      return Fail(Errc::kInvalidTable, "the {} names '{}' twice", role, name);
    }
    if (column->type.nested()) {
      return Fail(Errc::kInvalidTable, "column '{}' is a {}, which cannot be in a {}", name,
                  ToString(column->type), role);
    }
    columns.push_back(column);
  }
  return columns;
}

Status CheckWithinPrimaryKey(const Schema& schema, std::string_view role, const Names& key) {
  for (const std::string& name : key) {
    if (!schema.primary_key.empty() && !std::ranges::contains(schema.primary_key, name)) {
      return Fail(Errc::kInvalidTable, "the {} has '{}', which is not in the primary key", role,
                  name);
    }
  }
  return {};
}

Status CompleteKeys(TableDescriptor& table) {
  Schema& schema = table.schema;
  const auto primary = TRY(KeyColumns(schema, "primary key", schema.primary_key));
  for (Field* column : primary) column->type.nullable = false;

  const auto partition = TRY(KeyColumns(schema, "partition key", table.partition_key));
  for (const Field* column : partition) {
    if (column->type.kind == TypeKind::kDecimal) {
      return Fail(Errc::kInvalidTable,
                  "column '{}' is a DECIMAL, which cannot be in a partition key", column->name);
    }
  }
  TRY(CheckWithinPrimaryKey(schema, "partition key", table.partition_key));

  const auto partitions_by = [&](const std::string& name) {
    return std::ranges::contains(table.partition_key, name);
  };
  if (table.bucket_key.empty() && !primary.empty()) {
    table.bucket_key = StoredKeyNames(table);
    if (table.bucket_key.empty()) {
      return Fail(Errc::kInvalidTable, "the primary key needs a column outside the partition key");
    }
  }
  TRY(KeyColumns(schema, "bucket key", table.bucket_key));
  if (const auto both = std::ranges::find_if(table.bucket_key, partitions_by);
      both != table.bucket_key.end()) {
    return Fail(Errc::kInvalidTable, "'{}' cannot be in both the bucket key and the partition key",
                *both);
  }
  return CheckWithinPrimaryKey(schema, "bucket key", table.bucket_key);
}

Status CheckAutoIncrement(Schema& schema) {
  if (!schema.auto_increment_column) return {};
  const Field* column =
      TRY(FindColumn(schema, "auto-increment setting", *schema.auto_increment_column));
  if (schema.primary_key.empty() || std::ranges::contains(schema.primary_key, column->name)) {
    return Fail(Errc::kInvalidTable,
                "the auto-increment column '{}' must be a non-key column of a primary-key table",
                column->name);
  }
  if (column->type.kind != TypeKind::kInt && column->type.kind != TypeKind::kBigInt) {
    return Fail(Errc::kInvalidTable, "the auto-increment column '{}' must be INT or BIGINT, not {}",
                column->name, ToString(column->type));
  }
  return {};
}

Status CheckStatisticsColumns(const TableDescriptor& table) {
  const auto property = table.properties.find(kStatisticsProperty);
  if (property == table.properties.end() || boost::trim_copy(property->second) == "*") return {};
  std::set<std::string_view> usable;
  for (const auto& [name, type, id, comment, aggregate] : table.schema.columns) {
    if (!type.nested() && type.kind != TypeKind::kBinary && type.kind != TypeKind::kBytes) {
      usable.insert(name);
    }
  }
  for (const std::string& name : SplitList(property->second)) {
    if (!usable.contains(name)) {
      return Fail(Errc::kInvalidConfig,
                  "table.statistics.columns names '{}', which is not a column, or is binary or "
                  "nested",
                  name);
    }
  }
  return {};
}

Status CheckMergeEngine(const Schema& schema, const TableOptions& options) {
  const auto refuse = [](std::string_view why) { return Fail(Errc::kInvalidConfig, "{}", why); };
  const MergeEngine engine = options.merge_engine;
  for (const Field& column : schema.columns) {
    if (column.aggregate && engine != MergeEngine::kAggregation) {
      return refuse("column '" + column.name +
                    "' has an aggregation function, which needs the aggregation merge engine");
    }
    TRY(Aggregator::For(column));
  }
  if (engine == MergeEngine::kNone) return {};
  if (schema.primary_key.empty()) return refuse("a merge engine needs a primary key");
  if (engine == MergeEngine::kAggregation) {
    if (options.changelog_image == ChangelogImage::kFull) return {};
    return refuse("the aggregation merge engine needs table.changelog.image to be FULL");
  }
  if (options.delete_behavior == DeleteBehavior::kAllow) {
    return refuse(
        "the first_row and versioned merge engines need table.delete.behavior to be IGNORE or "
        "DISABLE");
  }
  if (engine == MergeEngine::kFirstRow) return {};
  if (const auto position = schema.Find(options.version_column)) {
    const DataType& type = schema.columns[*position].type;
    if (type.kind == TypeKind::kInt || type.kind == TypeKind::kBigInt || IsTimestamp(type))
      return {};
  }
  return refuse(
      "table.merge-engine.versioned.ver-column must name an INT, BIGINT or timestamp column, not "
      "'" +
      options.version_column + "'");
}

Status CheckSequence(const Schema& schema, const TableOptions& options) {
  using enum TypeKind;
  const std::string& name = options.sequence_column;
  if (name.empty()) return {};
  if (schema.primary_key.empty() || options.merge_engine != MergeEngine::kNone)
    return Fail(Errc::kInvalidConfig, "a sequence column needs a primary key and no merge engine");
  if (const auto position = schema.Find(name);
      position && !std::ranges::contains(schema.primary_key, name)) {
    const DataType& type = schema.columns[*position].type;
    if (IsInteger(type) || type.kind == kDate || IsTimestamp(type)) return {};
  }
  return Fail(Errc::kInvalidConfig,
              "the sequence column must be an integer, date or timestamp column outside the "
              "primary key, not '{}'",
              name);
}

}  // namespace

Status CheckName(std::string_view what, std::string_view name, Errc code) {
  if (name.empty() || name.size() > kMaxNameSize) {
    return Fail(code, "a {} must have 1 to {} characters, not {}", what, kMaxNameSize, name.size());
  }
  if (name.find_first_not_of("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-") !=
      std::string_view::npos) {
    return Fail(code, "the {} {:?} is invalid: only ASCII letters, digits, '_' and '-' are allowed",
                what, name);
  }
  if (name.starts_with("__")) {
    return Fail(code, "the {} '{}' is invalid: the prefix '__' is reserved", what, name);
  }
  return {};
}

Result<TableOptions> CompleteTable(TableDescriptor& table, const Settings& settings) {
  TRY(CheckFieldNames(table.schema.columns));
  for (const std::string_view name : kSystemColumns) {
    if (table.schema.Find(name)) {
      return Fail(Errc::kInvalidTable, "'{}' is reserved for a system column", name);
    }
  }
  TRY(CompleteKeys(table));
  TRY(CheckAutoIncrement(table.schema));
  TRY(CheckStatisticsColumns(table));

  table.bucket_count = table.bucket_count.value_or(settings.default_bucket_count);
  if (*table.bucket_count > settings.max_bucket_count) {
    return Fail(Errc::kTooManyBuckets, "{} buckets exceed max.bucket.num, which is {}",
                *table.bucket_count, settings.max_bucket_count);
  }

  const bool keyed = !table.schema.primary_key.empty();
  if (const int32_t factor = settings.default_replication_factor; factor > 0)
    table.properties.try_emplace(kReplicationProperty, fmt::to_string(factor));
  if (keyed) table.properties.try_emplace("table.kv.format-version", "2");
  if (keyed && table.properties.contains("table.merge-engine")) {
    table.properties.try_emplace("table.delete.behavior", "IGNORE");
  }
  if (table.partition_key.size() > 1 && table.properties.contains("table.auto-partition.enabled")) {
    table.properties.try_emplace("table.auto-partition.num-precreate", "0");
  }
  TableOptions options = TRY(ParseTableOptions(table.properties));
  TRY(CheckMergeEngine(table.schema, options));
  TRY(CheckSequence(table.schema, options));
  TRY(options.auto_partition.Check(table));
  // Java clients take the codec's name in any case, but the others only in capitals.
  if (const auto codec = table.properties.find("table.log.arrow.compression.type");
      codec != table.properties.end()) {
    boost::to_upper(codec->second, std::locale::classic());
  }
  if (keyed && options.kv_format == RowFormat::kCompacted &&
      options.log_format == LogFormat::kIndexed) {
    return Fail(Errc::kInvalidConfig,
                "a primary-key table whose KV format is COMPACTED needs an ARROW or COMPACTED log");
  }
  if (!keyed && table.properties.contains("table.delete.behavior")) {
    return Fail(Errc::kInvalidConfig, "table.delete.behavior applies only to primary-key tables");
  }
  // What is stored must read back. The reader knows the limits of a schema, and gives an id to each
  // field that lacks one.
  table.schema = TRY(ParseSchema(ToJson(table.schema)));
  return options;
}

Status CheckLakeHasFirstGenerations(const TableInfo& table) {
  const TieringOptions& tiering = table.options.tiering;
  if (table.generations.empty() || (!tiering.enabled && tiering.id.empty())) return {};
  return Fail(Errc::kInvalidAlteration,
              "table {} cannot both be tiered and have its buckets replaced", table.path);
}

}  // namespace freshet
