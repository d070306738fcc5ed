#include "lake/lake_table.h"

#include <boost/algorithm/string/case_conv.hpp>
#include <ranges>

#include "base/units.h"
#include "rowset/row_shape.h"

namespace freshet {
namespace {

using enum TypeKind;

std::string FindRefusal(const Field& field,
                        const std::function<std::string(const Field&)>& refuse) {
  std::string reason = refuse(field);
  for (const Field& member : field.type.children) {
    if (reason.empty()) reason = FindRefusal(member, refuse);
  }
  return reason;
}

// As Hive escapes a folder's name.
std::string EscapeFolder(std::string_view name) {
  std::string escaped;
  for (const char letter : name) {
    const bool special = static_cast<uint8_t>(letter) < ' ' ||
                         std::string_view("\"#%'*/:=?\\\x7f{}[]^").contains(letter);
    escaped += special ? fmt::format("%{:02X}", letter) : std::string(1, letter);
  }
  return escaped;
}

std::unique_ptr<LakeTable> MakeInItsFormat(LakeTable::Context context) {
  const std::string format = context.config.format;
  if (format == "paimon") return MakePaimonTable(std::move(context));
  if (format == "iceberg") return MakeIcebergTable(std::move(context));
  return format == "delta" ? MakeDeltaTable(std::move(context)) : MakeHudiTable(std::move(context));
}

}  // namespace

Result<std::unique_ptr<LakeTable>> LakeTable::Open(Context context) {
  for (const Field& column : PartitionColumns(*context.table)) {
    if (std::ranges::contains(
            std::array{kBoolean, kTinyInt, kSmallInt, kInt, kBigInt, kChar, kString, kDate},
            column.type.kind))
      continue;
    return Fail(Errc::kInvalidTable,
                "column '{}' is a {}, but a lake table is partitioned by text, integers, booleans "
                "and dates",
                column.name, ToString(column.type));
  }
  for (const std::string_view name : {kKindColumn, kSequenceNumberColumn}) {
    if (context.table->descriptor.schema.Find(name))
      return Fail(Errc::kInvalidTable, "column '{}' has a name that lake files use", name);
  }
  std::unique_ptr<LakeTable> lake = MakeInItsFormat(std::move(context));
  TRY(lake->Prepare());
  return lake;
}

Status LakeTable::Locate(std::string location) {
  while (location.ends_with('/')) location.pop_back();
  if (store_ && location == location_) return {};
  store_ = TRY(
      FileStore::For(location, context_.config.settings, context_.stop, StoreAccess::Operator()));
  location_ = std::move(location);
  return {};
}

std::unexpected<Error> LakeTable::Missing() const {
  return Fail(Errc::kFileMissing,
              "the {} table {} is missing from {}; to tier the table afresh, reset '{}'",
              context_.config.format, table().path,
              context_.config.uri.empty() ? context_.config.warehouse : context_.config.uri,
              kTieringIdProperty);
}

std::unexpected<Error> LakeTable::Differs(std::string_view what) const {
  return Fail(Errc::kLakeTableExists,
              "the lake already has a table {}, at {}, with {}; drop that one in the lake, or "
              "choose another name",
              table().path, location_, what);
}

Result<size_t> LakeTable::CompareColumns(const Described& lake, const Described& own) const {
  if (lake.size() <= kAddedColumns || lake.size() > own.size()) return Differs("other columns");
  const size_t count = lake.size() - kAddedColumns;
  for (size_t i = 0; i < lake.size(); ++i) {
    const auto& wanted = own[i < count ? i : i + own.size() - lake.size()];
    if (lake[i] != wanted)
      return Differs(fmt::format("something else in the place of column '{}'", wanted.first));
  }
  return count;
}

Result<std::string> LakeTable::CheckColumns(Described lake, Described own) {
  std::string later;
  lacks_columns_ = lake.size() < own.size() && lake.size() > kAddedColumns;
  if (lacks_columns_)
    own.erase(own.begin() + std::ssize(lake) - kAddedColumns, own.end() - kAddedColumns);
  if (lake.size() > own.size() && lake.back() == own.back()) {
    const auto first = lake.begin() + std::ssize(own) - kAddedColumns;
    later = first->first;
    lake.erase(first, lake.end() - kAddedColumns);
  }
  if (lake == own) return later;
  const auto [theirs, ours] = std::ranges::mismatch(lake, own);
  return Fail(Errc::kConflict, "the lake table at {} differs from table {} at column '{}'",
              location_, table().path, lake.size() > own.size() ? theirs->first : ours->first);
}

Properties LakeTable::FormatProperties() const {
  const std::string prefix = context_.config.format + ".";
  Properties properties;
  for (const auto& [name, value] : table().descriptor.custom_properties) {
    if (name.starts_with(prefix)) properties[name.substr(prefix.size())] = value;
  }
  return properties;
}

std::vector<Field> LakeColumns(const TableInfo& table) {
  const RowShape stored(table.descriptor.schema.columns);
  std::vector<Field> columns(stored.fields.begin() + RowShape::kFirstColumn, stored.fields.end());
  columns.push_back({std::string(kBucketColumn), {kInt}});
  columns.push_back({std::string(kOffsetColumn), {kBigInt}});
  columns.push_back({std::string(kTimestampColumn), {.kind = kTimestampLtz, .precision = 3}});
  const auto forget_id = [](this const auto& self, Field& field) -> void {
    field.id = -1;
    for (Field& member : field.type.children) self(member);
  };
  std::ranges::for_each(columns, forget_id);
  return columns;
}

std::vector<Field> PartitionColumns(const TableInfo& table) {
  const Schema& schema = table.descriptor.schema;
  return {std::from_range,
          table.descriptor.partition_key | std::views::transform([&](const std::string& name) {
            return schema.columns[*schema.Find(name)];
          })};
}

std::string PartitionFolders(const TableInfo& table, const PartitionValues& values) {
  std::string folders;
  for (const auto& [name, value] : std::views::zip(table.descriptor.partition_key, values))
    folders += fmt::format("{}={}/", EscapeFolder(name), EscapeFolder(value));
  return folders;
}

Status CheckTypes(const LakeTable::Context& context,
                  const std::function<std::string(const Field&)>& refuse) {
  for (const Field& column : context.table->descriptor.schema.columns) {
    if (const std::string reason = FindRefusal(column, refuse); !reason.empty())
      return Fail(Errc::kInvalidTable, "column '{}' cannot be tiered to {}: {}", column.name,
                  context.config.format, reason);
  }
  return {};
}

Status CheckDistinct(const LakeTable::Context& context) {
  std::set<std::string> seen;
  for (const Field& column : LakeColumns(*context.table)) {
    if (!seen.insert(boost::to_lower_copy(column.name)).second)
      return Fail(
          Errc::kInvalidTable,
          "column '{}' cannot be tiered to {}: another's name differs only in its letter case",
          column.name, context.config.format);
  }
  return {};
}

Timestamp RetainFor(std::string_view duration, Timestamp expiry) {
  const Result<Millis> time = ParseDuration(duration);
  if (!time) return {};
  return std::min(expiry, SystemClock().Now() - *time);
}

std::string RefuseNanos(const Field& field) {
  return IsTimestamp(field.type) && field.type.precision > 6
             ? "the format's timestamps have a precision of 6 at most"
             : "";
}

}  // namespace freshet
