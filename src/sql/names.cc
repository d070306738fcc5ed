#include "sql/names.h"

#include <boost/algorithm/string/predicate.hpp>
#include <ranges>

#include "base/nearest_name.h"

namespace freshet {
namespace {

std::optional<size_t> Match(std::string_view name, std::span<const std::string_view> known) {
  if (const auto exact = std::ranges::find(known, name); exact != known.end())
    return exact - known.begin();
  const auto alike = [&](std::string_view other) { return boost::iequals(name, other); };
  if (std::ranges::count_if(known, alike) != 1) return std::nullopt;
  return std::ranges::find_if(known, alike) - known.begin();
}

std::string Hint(std::string_view name, std::span<const std::string_view> known) {
  return known.empty()
             ? ""
             : fmt::format("; the nearest is '{}'", NearestName(name.substr(0, 200), known));
}

}  // namespace

std::string SpellDatabase(const Backend& backend, const std::string& name) {
  if (backend.catalog.GetDatabase(name)) return name;
  const std::vector<DatabaseInfo> all = backend.catalog.ListDatabases();
  const std::vector<std::string_view> names(std::from_range,
                                            all | std::views::transform(&DatabaseInfo::name));
  const std::optional<size_t> found = Match(name, names);
  return found ? all[*found].name : name;
}

Result<std::shared_ptr<const TableInfo>> FindTable(const Backend& backend, const Identity& who,
                                                   Operation operation, const TablePath& path) {
  const auto allowed = [&](Operation wanted, const TablePath& table) {
    return backend.access.Check(who, wanted, Resource::Table(table), format_as(path));
  };
  if (auto table = backend.catalog.GetTable(path))
    return allowed(operation, path).and_then([&] { return table; });

  const std::string database = SpellDatabase(backend, path.database);
  Result<std::vector<std::string>> all = backend.catalog.ListTables(database);
  if (all)
    std::erase_if(*all, [&](const std::string& name) {
      return !allowed(Operation::kDescribe, {database, name});
    });
  const std::vector<std::string> visible = all.value_or(std::vector<std::string>());
  const std::vector<std::string_view> names(std::from_range, visible);
  const std::optional<size_t> found = Match(path.table, names);
  const TablePath spelled{database, found ? visible[*found] : path.table};
  TRY(allowed(operation, spelled));
  if (found) return backend.catalog.GetTable(spelled);
  TRY(all);
  return Fail(Errc::kTableMissing, "table {:.500} does not exist{}", format_as(spelled),
              Hint(path.table, names));
}

Status CheckTableBehind(const Backend& backend, const Identity& who, Operation operation,
                        const TablePath& given, const TablePath& table) {
  // A name that stands for itself may be in another case, which FindTable() mends.
  if (format_as(given) == format_as(table)) return {};
  return backend.access.Check(who, operation, Resource::Table(table),
                              fmt::format("behind {}", given));
}

Result<size_t> FindColumn(const TableInfo& table, std::string_view name) {
  const std::vector<std::string_view> names(
      std::from_range, table.descriptor.schema.columns | std::views::transform(&Field::name));
  if (const std::optional<size_t> found = Match(name, names)) return *found;
  return Fail(Errc::kMalformed, "table {} has no column {:.200?}{}", table.path, name,
              Hint(name, names));
}

}  // namespace freshet
