#include "catalog/lake_choice.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <initializer_list>

#include "base/units.h"

namespace freshet {
namespace {

std::string Take(Properties& properties, const char* name) {
  auto node = properties.extract(name);
  return node ? std::move(node.mapped()) : "";
}

Result<std::string> ParseFormat(const std::string& text) {
  if (text.empty()) return "";
  std::vector<std::string_view> formats(std::from_range, kLakeFormats);
  formats.emplace_back("lance");
  const Result<size_t> index = ParseChoice(text, formats);
  if (index) return std::string(formats[*index]);
  return Fail(Errc::kInvalidConfig, "table property '{}': {}", kLakeFormatProperty,
              index.error().message);
}

// It may not have been filled in yet.
std::vector<std::string> BucketKeyOf(const TableDescriptor& table) {
  return table.bucket_key.empty() ? StoredKeyNames(table) : table.bucket_key;
}

bool IcebergCanBucket(const TableDescriptor& table) {
  using enum TypeKind;
  const std::vector<std::string> key = BucketKeyOf(table);
  if (key.size() != 1) return key.empty();
  const auto position = table.schema.Find(key.front());
  return position && std::ranges::contains(std::array{kInt, kBigInt, kChar, kString, kBinary,
                                                      kBytes, kDecimal, kDate, kTime, kTimestamp},
                                           table.schema.columns[*position].type.kind);
}

// `keys` is the format that clients are told, and `lake` the one that is tiered to. Either may be
// empty.
void SetFormats(const std::string& keys, const std::string& lake, TableDescriptor& table) {
  if (!keys.empty()) table.properties[kLakeFormatProperty] = keys;
  if (lake != keys) table.properties[kLakeTargetProperty] = lake.empty() ? kNoLakeTarget : lake;
}

// The format that the clients of a table without rows are told.
std::string KeyFormatFor(const std::string& lake, const TableDescriptor& table) {
  if (lake == "paimon" || lake == "lance" || (lake == "iceberg" && IcebergCanBucket(table)))
    return lake;
  const std::vector<std::string> key = BucketKeyOf(table);
  // KV format 1 has no prefix lookups of Paimon's keys.
  const auto version = table.properties.find("table.kv.format-version");
  const bool needs_own = version != table.properties.end() && key != StoredKeyNames(table) &&
                         ParseInteger(version->second, 1, 1).has_value();
  return key.empty() || needs_own ? "" : "paimon";
}

std::string NameOf(LakeFormat format) {
  switch (format) {
    case LakeFormat::kPaimon:
      return "paimon";
    case LakeFormat::kIceberg:
      return "iceberg";
    case LakeFormat::kLance:
      return "lance";
    default:
      return "";
  }
}

bool IsSecret(const std::string& name) {
  return std::ranges::any_of(
      std::array{"password", "secret", "key", "token", "credential", "header"},
      [&](const char* word) { return boost::icontains(name, word); });
}

}  // namespace

Status ChooseLakeFormat(const Settings& settings, TableDescriptor& table) {
  // These come back with the description of another table.
  table.properties.erase(kTieringIdProperty);
  table.properties.erase(kMovingKeysProperty);
  std::erase_if(table.properties, [](const auto& property) {
    return std::ranges::any_of(kLakeFormats, [&](std::string_view format) {
      return property.first.starts_with(fmt::format("table.datalake.{}.", format));
    });
  });
  const std::string target = TRY(ParseFormat(Take(table.properties, kLakeTargetProperty)));
  std::string format = TRY(ParseFormat(Take(table.properties, kLakeFormatProperty)));
  if (format.empty()) format = target.empty() ? settings.lake_format : target;
  SetFormats(KeyFormatFor(format, table), format, table);
  return {};
}

Status AlterLakeFormat(const TableOptions& before, const Settings& settings,
                       TableDescriptor& table) {
  const TieringOptions& was = before.tiering;
  const auto id = table.properties.find(kTieringIdProperty);
  const bool bound = id != table.properties.end();
  if (bound && id->second != was.id)
    return Fail(Errc::kInvalidAlteration, "'{}' can be reset, but not set", kTieringIdProperty);

  std::string format = TRY(ParseFormat(Take(table.properties, kLakeFormatProperty)));
  table.properties.erase(kLakeTargetProperty);
  if (format.empty()) format = was.format;
  if (const auto enabled = table.properties.find(kTieringProperty);
      format.empty() && enabled != table.properties.end() &&
      ParseBoolean(enabled->second).value_or(false))
    format = settings.lake_format;
  if (bound && format != was.format) {
    return Fail(
        Errc::kInvalidAlteration,
        "the table has been tiered to {}; to leave that lake table behind, reset '{}' first",
        was.format, kTieringIdProperty);
  }
  const std::string keys =
      table.bucket_key.empty() ? KeyFormatFor(format, table) : NameOf(before.lake);
  if (format == "paimon" && keys != format) {
    return Fail(
        Errc::kInvalidAlteration,
        "the table's rows are in buckets by {}'s hash, which does not suit paimon; create a "
        "table with '{}' = 'paimon', and copy the rows with INSERT INTO ... SELECT",
        keys.empty() ? "Fluss" : keys, kLakeFormatProperty);
  }
  SetFormats(keys, format, table);
  return {};
}

Properties DeclaredProperties(Properties stored) {
  if (const auto target = stored.find(kLakeTargetProperty); target != stored.end()) {
    stored.erase(kLakeFormatProperty);
    if (target->second == kNoLakeTarget) stored.erase(target);
  }
  return stored;
}

bool ClientsSeeLake(const TableInfo& table) {
  return table.options.lake != LakeFormat::kNone &&
         !table.descriptor.properties.contains(kLakeTargetProperty);
}

TableDescriptor ShownToClients(const TableInfo& table, const Settings& settings) {
  TableDescriptor shown = table.descriptor;
  shown.properties.erase(kTieringIdProperty);
  shown.properties.erase(kMovingKeysProperty);
  const std::string& format = table.options.tiering.format;
  if (shown.properties.erase(kLakeTargetProperty) > 0) {
    shown.properties.erase(kTieringProperty);
  } else if (const auto lake = settings.lakes.find(format); lake != settings.lakes.end()) {
    const std::string prefix = fmt::format("table.datalake.{}.", format);
    for (const auto& [name, value] : lake->second) {
      if (!IsSecret(name)) shown.properties[prefix + name] = value;
    }
    // Iceberg's library would take a catalog without a type for Hive's.
    if (format == "iceberg") {
      const std::string metastore = Take(shown.properties, "table.datalake.iceberg.metastore");
      shown.properties.try_emplace(
          prefix + "type", metastore.empty() || metastore == "filesystem" ? "hadoop" : metastore);
    }
  }
  return shown;
}

}  // namespace freshet
