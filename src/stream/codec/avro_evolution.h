#pragma once

#include <map>
#include <optional>
#include <set>
#include <span>

#include "format/avro/schema.h"

// How the fields of one Avro schema are matched with columns that may follow another.
namespace freshet::stream {

// What the versions of a subject say of some columns, to any depth: their other names, and the
// values that they have in a record without them. It stands in for Avro's reader's schema.
class AvroHistory {
 public:
  struct Default {
    const AvroType* type = nullptr;
    std::string_view bytes;  // In Avro's binary encoding.
  };

  AvroHistory() = default;
  // `versions` has the newest first, and the newest that has a column decides its default. The
  // columns outlive it, and are known by their addresses.
  AvroHistory(std::vector<AvroSchemaPtr> versions, std::span<const Field> columns);

  [[nodiscard]] bool IsOtherName(const Field& column, const std::string& name) const;
  [[nodiscard]] std::optional<Default> DefaultOf(const Field& column) const;

 private:
  struct Column {
    std::set<std::string> names;
    bool seen = false;
    std::optional<Default> fallback;
  };

  void Learn(const AvroType& type, const DataType& column);
  void LearnRecord(const AvroType& record, std::span<const Field> columns);

  std::vector<AvroSchemaPtr> versions_;
  std::map<const Field*, Column> columns_;
  std::set<std::pair<const AvroType*, const DataType*>> learnt_;
};

// For each field of the record, the column that it is, if any. No column is given twice. The exact
// name comes first, then an alias, and then the name in another letter case.
std::vector<std::optional<size_t>> MatchAvroFields(const AvroType& record,
                                                   std::span<const Field> columns,
                                                   const AvroHistory& history = {});

}  // namespace freshet::stream
