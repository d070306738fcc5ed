#include "load/path_columns.h"

#include <arrow/util/uri.h>

#include <ranges>

#include "format/row.h"

namespace freshet {
namespace {

constexpr std::string_view kHiveNull = "__HIVE_DEFAULT_PARTITION__";

}  // namespace

Result<std::vector<PathColumn>> ColumnsOfPath(std::string_view path) {
  std::vector<PathColumn> columns;
  for (const auto part : std::views::split(path.substr(0, path.rfind('/') + 1), '/')) {
    const std::string_view folder(part);
    const size_t equals = folder.find('=');
    if (equals == 0 || equals == std::string_view::npos) continue;
    const std::string name = arrow::util::UriUnescape(folder.substr(0, equals));
    const std::string value = arrow::util::UriUnescape(folder.substr(equals + 1));
    if (!CheckText(name) || !CheckText(value) || folder.contains("%00"))
      return Fail(Errc::kMalformed, "the name of the folder {:.200?} is not UTF-8 text", folder);
    std::erase_if(columns, [&](const PathColumn& outer) { return outer.name == name; });
    columns.push_back({name, value == kHiveNull ? std::nullopt : std::optional(value)});
  }
  return columns;
}

std::string PathOfColumns(std::span<const PathColumn> columns) {
  std::string path;
  for (const auto& [name, value] : columns)
    path += fmt::format("{}={}/", arrow::util::UriEscape(name),
                        arrow::util::UriEscape(value.value_or(std::string(kHiveNull))));
  return path;
}

}  // namespace freshet
