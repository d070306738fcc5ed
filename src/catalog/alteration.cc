#include "catalog/alteration.h"

#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <ranges>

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
                                     "table.statistics.columns",
                                     "table.kv.standby-replica.enabled",
                                     kTieringProperty,
                                     kLakeFormatProperty,
                                     kTieringIdProperty,
                                     "table.datalake.auto-expire-snapshot",
                                     "table.datalake.freshness",
                                     "table.datalake.auto-compaction",
                                     "table.datalake.historical-partition.enabled",
                                     kFreezeProperty});

Status AddColumns(const Alteration& alteration, TableInfo& table) {
  Schema& schema = table.descriptor.schema;
  table.earlier_widths.push_back(static_cast<int32_t>(schema.columns.size()));
  for (const auto& [column, type_json] : alteration.columns) {
    if (schema.Find(column.name)) {
      return Fail(Errc::kInvalidAlteration, "table {} already has a column '{}'", table.path,
                  column.name);
    }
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
  if (!alteration.columns.empty() && !alteration.properties.empty()) {
    return Fail(Errc::kInvalidAlteration,
                "one alteration may change columns or properties, but not both");
  }
  if (!alteration.columns.empty()) TRY(AddColumns(alteration, table));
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
  // What is stored must read back, and the reader knows the limits of a schema.
  TRY(ParseSchema(ToJson(descriptor.schema)));
  return {};
}

}  // namespace freshet
