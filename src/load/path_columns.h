#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"

// The columns that Hive, Spark and their kin put into folders' names, as in dt=2026-01-01/part-0.
namespace freshet {

struct PathColumn {
  std::string name;
  std::optional<std::string> value;  // None for NULL.
};

// Those of the folders above a file, without their percent escapes. Of two with one name, the
// inner counts.
Result<std::vector<PathColumn>> ColumnsOfPath(std::string_view path);
// Folders that name these columns, with a slash at the end.
std::string PathOfColumns(std::span<const PathColumn> columns);

}  // namespace freshet
