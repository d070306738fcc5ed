#pragma once

#include <optional>
#include <span>
#include <vector>

#include "format/arrow_view.h"

namespace freshet {

// How rows that were stored with one list of columns are read with another, such as two versions of
// a table's schema. Columns are matched by id, so their names and their order may differ. A column
// that the stored rows lack reads as null. It borrows nothing.
class SchemaMapping {
 public:
  SchemaMapping(std::span<const Field> from, std::span<const Field> to);
  // `from` has the ids of the stored columns.
  SchemaMapping(std::span<const int32_t> from, std::span<const Field> to);

  // The position in `from` of a column of `to`. None if it has been added since.
  [[nodiscard]] std::optional<size_t> SourceOf(size_t column) const { return sources_[column]; }
  // The position in `to` of a column of `from`. None if it has been dropped since.
  [[nodiscard]] std::optional<size_t> DestinationOf(size_t stored) const {
    return destinations_[stored];
  }
  // Whether `to` starts with all of `from`, so that every stored column keeps its position.
  [[nodiscard]] bool only_appends() const { return only_appends_; }

  // These two give each column of `to` its values, which borrow from `stored`. They alone decide
  // what an added column reads, and how a stored value becomes one of the type in `to`.
  void Map(std::span<const Value> stored, std::span<Value> row) const;
  // `rows` has the layout of `to`. An added column has no rows in it, which stands for nulls.
  void Map(const ArrowView& stored, ArrowView& rows) const;

 private:
  std::vector<std::optional<size_t>> sources_;
  std::vector<std::optional<size_t>> destinations_;
  bool only_appends_ = true;
};

std::vector<int32_t> IdsOfColumns(std::span<const Field> columns);

}  // namespace freshet
