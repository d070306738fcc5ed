#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lake/reading/lake_scan.h"

namespace freshet {

struct Statement;

// Rows that are in no table, for one query.
struct OutsideRows {
  std::vector<Field> columns;
  LakePiece piece;
  // The SQL to put around a query of all of those rows.
  std::string before;
  std::string after;
};

// Names that a query may use beside those of the catalog. Thread-safe.
class OutsideTables {
 public:
  virtual ~OutsideTables() = default;

  [[nodiscard]] virtual bool Has(const TablePath& path) const = 0;
  // None unless the name is of rows that are in no table. It checks that the user may read them.
  // The statement outlives them.
  virtual Result<std::optional<OutsideRows>> Find(Statement& statement, const TablePath& path) = 0;
  // The table that it is another name for, or else itself.
  [[nodiscard]] virtual TablePath TableBehind(const TablePath& path) const = 0;
};

}  // namespace freshet
