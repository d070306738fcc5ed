#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "job/backend.h"

namespace freshet {

// A table's rows, grouped. Its expressions are SQL in one spelling, so that equal ones have equal
// text. A companion has a column for each group and then for each measure.
struct Rollup {
  int64_t id = 0;
  TableId table{};
  SchemaId schema = 0;  // The version of the table's schema whose names it uses.
  std::string name;
  std::vector<std::string> groups;
  std::vector<std::string> measures;    // Calls of sum, count, min and max.
  std::vector<std::string> conditions;  // That a row meets to be counted.
  std::vector<std::string> types;       // Of the companion's columns.
  std::string query;                    // What selecting from it by name means.
};

// The rollups of all tables. Thread-safe.
class Rollups {
 public:
  // The node outlives it.
  explicit Rollups(const Backend& backend) : backend_(backend) {}
  Status Load();

  // In the order of their ids.
  [[nodiscard]] std::vector<std::shared_ptr<const Rollup>> Of(TableId table) const;
  // The one rollup in the database with that name, or null if there is none.
  [[nodiscard]] Result<std::shared_ptr<const Rollup>> Named(const TablePath& path) const;

  // Durably, all or none. They belong to one table, and get their ids here.
  Status Add(std::vector<Rollup> rollups);
  Status Remove(TableId table, std::span<const std::string> names);

 private:
  Status Absorb(std::span<const MetaStore::Change> changes);

  const Backend backend_;
  mutable Mutex mutex_;
  std::map<TableId, std::vector<std::shared_ptr<const Rollup>>> tables_ GUARDED_BY(mutex_);
  SharedStore::Following following_;
};

}  // namespace freshet
