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

  PropertyChanges properties;  // Those outside "table." are custom properties.
  std::vector<NewColumn> columns;
};

// Fails if a name or value is not UTF-8.
Status Apply(const PropertyChanges& changes, Properties& properties);

// Changes and checks `table`. After a failure it is of no use.
Status Apply(const Alteration& alteration, const Settings& settings, TableInfo& table);

}  // namespace freshet
