#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "table/node.h"

namespace freshet {

// Who sends statements, and what USE and SET have chosen.
struct SqlSession {
  // As SET does it.
  Status Set(std::string_view name, std::string_view value);
  // What Set() needs to make another session like this one.
  [[nodiscard]] std::map<std::string, std::string> Variables() const;

  Identity who;
  std::string database = "fluss";
  std::string store;  // Of new streams. Empty for none.
  bool show_hidden_columns = false;
  bool use_rollups = true;
  bool guard_formulas = true;
  std::optional<Millis> timeout;  // It can only shorten sql.timeout.
};

// These take a name in another letter case where only one fits, and otherwise suggest the nearest.

Result<std::shared_ptr<const TableInfo>> FindTable(Node& node, const Identity& who,
                                                   Operation operation, const TablePath& path);
Result<size_t> FindColumn(const TableInfo& table, std::string_view name);
// Returns the name as it is if there is no such database.
std::string SpellDatabase(Node& node, const std::string& name);

// The column that function_column.sequence_type adds. `*` leaves it out.
constexpr std::string_view kSequenceColumn = "__DORIS_SEQUENCE_COL__";

}  // namespace freshet
