#include "catalog/alteration.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>

#include "base/units.h"
#include "catalog/lake_choice.h"
#include "catalog/validation.h"
#include "format/row.h"

namespace freshet {
namespace {

// The others decide how rows are stored, placed or merged.
constexpr auto kAlterable =
    std::to_array<std::string_view>({kKeepRowsProperty,
                                     kHistoryProperty,
                                     kSkipUndecodableProperty,
                                     "table.log.ttl",
                                     "table.log.local-ttl",
                                     "table.log.tiered.local-segments",
                                     "table.auto-partition.enabled",
                                     "table.auto-partition.num-retention",
                                     "table.auto-partition.num-precreate",
                                     kReplicationProperty,
                                     kStatisticsProperty,
                                     "table.kv.standby-replica.enabled",
                                     kTieringProperty,
                                     kLakeFormatProperty,
                                     kTieringIdProperty,
                                     "table.datalake.auto-expire-snapshot",
                                     "table.datalake.freshness",
                                     "table.datalake.auto-compaction",
                                     "table.datalake.historical-partition.enabled",
                                     kFreezeProperty});

Result<size_t> FindAltered(const TablePath& path, const Schema& schema, const std::string& name) {
  if (const std::optional<size_t> position = schema.Find(name)) return *position;
  return Fail(Errc::kInvalidAlteration, "table {} has no column '{}'", path, name);
}

Status CheckUnused(const TablePath& path, const Schema& schema, const std::string& name) {
  if (!schema.Find(name)) return {};
  return Fail(Errc::kInvalidAlteration, "table {} already has a column '{}'", path, name);
}

// Replaces the name wherever a key or a property has it. Returns whether any had.
bool ReplaceReferences(TableDescriptor& table, const std::string& from, const std::string& to) {
  bool any = false;
  const auto replace = [&](std::string& name) {
    if (name != from) return;
    name = to;
    any = true;
  };
  for (auto* key : {&table.schema.primary_key, &table.partition_key, &table.bucket_key})
    std::ranges::for_each(*key, replace);
  if (table.schema.auto_increment_column) replace(*table.schema.auto_increment_column);
  for (auto& [property, value] : table.properties) {
    if (property == kSequenceProperty || property == kVersionColumnProperty ||
        property == kTimeKeyProperty)
      replace(value);
    if (property != kStatisticsProperty) continue;
    std::vector<std::string> names = SplitList(value);
    std::ranges::for_each(names, replace);
    value = fmt::to_string(fmt::join(names, ","));
  }
  return any;
}

Status DropAndRename(const Alteration& alteration, const TablePath& path, TableDescriptor& table) {
  std::vector<Field>& columns = table.schema.columns;
  for (const std::string& name : alteration.dropped) {
    const auto position = static_cast<ptrdiff_t>(TRY(FindAltered(path, table.schema, name)));
    if (ReplaceReferences(table, name, name))
      return Fail(Errc::kInvalidAlteration,
                  "the column '{}' cannot be dropped, as a key or a property of table {} names it",
                  name, path);
    columns.erase(columns.begin() + position);
  }
  for (const auto& [from, to] : alteration.renamed) {
    TRY(CheckText(to));
    TRY(CheckUnused(path, table.schema, to));
    columns[TRY(FindAltered(path, table.schema, from))].name = to;
    ReplaceReferences(table, from, to);
  }
  return {};
}

Status Reorder(const std::vector<std::string>& order, const TablePath& path, Schema& schema) {
  if (!std::ranges::is_permutation(order, schema.columns | std::views::transform(&Field::name)))
    return Fail(Errc::kInvalidAlteration, "a new order must name each column of table {} once",
                path);
  std::vector<Field> columns;
  columns.reserve(order.size());
  for (const std::string& name : order) columns.push_back(schema.columns[*schema.Find(name)]);
  schema.columns = std::move(columns);
  return {};
}

Status AddColumns(const Alteration& alteration, const TablePath& path, Schema& schema) {
  for (const auto& [column, type_json] : alteration.columns) {
    TRY(CheckUnused(path, schema, column.name));
    std::string texts = column.name + ' ' + column.comment.value_or("");
    if (column.aggregate)
      texts += fmt::format(" {} {}", column.aggregate->function,
                           fmt::join(column.aggregate->parameters | std::views::values, " "));
    TRY(CheckText(texts));
    TRY(AddColumn(schema, column, type_json));
    if (!schema.columns.back().type.nullable) {
      return Fail(Errc::kInvalidAlteration,
                  "the new column '{}' must be nullable, as old rows have no value for it",
                  column.name);
    }
  }
  return {};
}

Status ChangeColumns(const Alteration& alteration, TableInfo& table) {
  if (table.schema_id() == std::numeric_limits<SchemaId>::max())
    return Fail(Errc::kInvalidAlteration, "table {} has had {} schemas, which is the limit",
                table.path, table.schema_id());
  TableDescriptor changed = table.descriptor;
  TRY(DropAndRename(alteration, table.path, changed));
  TRY(AddColumns(alteration, table.path, changed.schema));
  if (!alteration.order.empty()) TRY(Reorder(alteration.order, table.path, changed.schema));
  table.ReplaceSchema(changed.schema);
  table.descriptor = std::move(changed);
  return {};
}

}  // namespace

Status Apply(const PropertyChanges& changes, Properties& properties) {
  for (const auto& [name, value] : changes) {
    TRY(CheckText(name + '=' + value.value_or("")));
    if (value) {
      properties[name] = *value;
    } else {
      properties.erase(name);
    }
  }
  return {};
}

Status Apply(const Alteration& alteration, const Settings& settings, TableInfo& table) {
  TableDescriptor& descriptor = table.descriptor;
  if (alteration.changes_columns() && !alteration.properties.empty()) {
    return Fail(Errc::kInvalidAlteration,
                "one alteration may change columns or properties, but not both");
  }
  // Each lake format has its own way to change a column, and tiering knows only how to add one.
  if (!table.options.tiering.id.empty() &&
      !(alteration.dropped.empty() && alteration.renamed.empty() && alteration.order.empty())) {
    return Fail(Errc::kInvalidAlteration, "table {} has a lake table, so it can only gain columns",
                table.path);
  }
  if (alteration.changes_columns()) TRY(ChangeColumns(alteration, table));
  descriptor.properties = DeclaredProperties(std::move(descriptor.properties));
  for (const auto& change : alteration.properties) {
    const bool custom = !change.first.starts_with("table.");
    if (!custom && !std::ranges::contains(kAlterable, change.first)) {
      return Fail(Errc::kInvalidAlteration, "the table property '{}' cannot be altered",
                  change.first);
    }
    TRY(Apply({change}, custom ? descriptor.custom_properties : descriptor.properties));
  }
  TRY(AlterLakeFormat(table.options, settings, descriptor));
  // A table keeps its buckets whatever the limit has become.
  Settings limits = settings;
  limits.max_bucket_count = *descriptor.bucket_count;
  // The server's factor is for new tables, and for those whose own is being reset.
  if (!table.options.replication_factor) limits.default_replication_factor = 0;
  table.options = TRY(CompleteTable(descriptor, limits));
  return CheckLakeHasFirstGenerations(table);
}

}  // namespace freshet
