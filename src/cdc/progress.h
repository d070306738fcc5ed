#pragma once

#include "cdc/source.h"
#include "transaction/transactions.h"

namespace freshet::cdc {

// The columns and keys of a sink's table, or those that a source table gives it.
struct Layout {
  [[nodiscard]] const Field* Find(std::string_view name) const {
    const auto found = std::ranges::find(columns, name, &Field::name);
    return found == columns.end() ? nullptr : &*found;
  }

  std::vector<Field> columns;
  std::vector<std::string> key;
  std::vector<std::string> partition;
};

// A key range that starts where the one before it ends.
struct Piece {
  std::optional<std::string> upper;
  std::optional<Position> copied_at;
  bool claimed = false;  // By a reader. It is not stored.
};

struct Captured {
  [[nodiscard]] bool copied() const {
    return std::ranges::all_of(pieces,
                               [](const Piece& piece) { return piece.copied_at.has_value(); });
  }

  ShapePtr shape;  // As the log has it at the pipeline's position, or at `since`.
  Layout output;   // As the sink last heard of it.
  Position since;  // If not empty, earlier DDL is already in `shape`.
  // A change counts only if it comes after its piece was copied. Empty once the log is past all.
  std::vector<Piece> pieces;
  int64_t copied_rows = 0;
};

// How far a pipeline has come. It is stored as markers, with the rows that it stands for. Not
// thread-safe.
class Progress {
 public:
  static Result<Progress> Load(Transactions& transactions, const std::string& id);

  [[nodiscard]] const std::map<TableName, Captured>& tables() const { return tables_; }
  // Adds it if it is missing.
  Captured& Edit(const TableName& table);
  void Forget(const TableName& table);
  // Of a sink that keeps none itself.
  [[nodiscard]] std::optional<Layout> LayoutOf(const TableName& sink_table) const;
  void SetLayout(const TableName& sink_table, std::optional<Layout> layout);

  // Whether more than the position has changed.
  [[nodiscard]] bool dirty() const { return !changed_.empty(); }
  // What stores the changes since the last call.
  std::vector<Marker> TakeMarkers();
  // What removes it all.
  [[nodiscard]] std::vector<Marker> Removals() const;

  std::optional<Position> position;

 private:
  enum class Part : uint8_t { kIndex, kTable, kLayout };

  [[nodiscard]] std::string KeyOf(Part part, const TableName& name) const;

  std::string key_;
  std::map<TableName, Captured> tables_;
  std::map<TableName, Layout> layouts_;
  std::set<std::pair<Part, TableName>> changed_;
};

}  // namespace freshet::cdc
