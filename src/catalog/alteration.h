#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/settings.h"
#include "catalog/entries.h"

namespace freshet {

// A property's new value, or none to remove it.
using PropertyChanges = std::vector<std::pair<std::string, std::optional<std::string>>>;

// What one ALTER TABLE changes: properties or columns, but not both.
struct Alteration {
  struct NewColumn {
    Field column;  // Without its type and id.
    std::string type_json;
  };

  [[nodiscard]] bool changes_columns() const {
    return !columns.empty() || !dropped.empty() || !renamed.empty() || !order.empty();
  }

  PropertyChanges properties;  // Those outside "table." are custom properties.
  // They are added at the end, after the drops and the renames.
  std::vector<NewColumn> columns;
  std::vector<std::string> dropped;
  std::vector<std::pair<std::string, std::string>> renamed;  // From and to, one after the other.
  // Unless it is empty, the names of all the resulting columns in their new order.
  std::vector<std::string> order;
};

// Fails if a name or value is not UTF-8.
Status Apply(const PropertyChanges& changes, Properties& properties);

// Changes and checks `table`. After a failure it is of no use.
Status Apply(const Alteration& alteration, const Settings& settings, TableInfo& table);

}  // namespace freshet
