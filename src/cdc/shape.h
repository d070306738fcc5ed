#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/clock.h"
#include "format/schema.h"
#include "format/value.h"

// A source's tables, and the changes to their rows.
namespace freshet::cdc {

// MySQL's database is the schema. Only table-id.include-database gives a name its first part.
struct TableName {
  auto operator<=>(const TableName&) const = default;

  std::string space;
  std::string schema;
  std::string table;
};

inline std::string format_as(const TableName& name) {
  return (name.space.empty() ? "" : name.space + ".") +
         (name.schema.empty() ? "" : name.schema + ".") + name.table;
}

// A column as its database has it.
struct Native {
  bool operator==(const Native&) const = default;

  std::string type;
  bool is_unsigned = false;
  bool required = false;
  std::string charset;
  std::vector<std::string> labels;  // Of an ENUM or a SET.
};

// One version of a source table.
struct Shape {
  TableName name;
  std::vector<Field> columns;  // All are nullable.
  std::vector<Native> natives;
  std::vector<size_t> key;
  // Whether an old row comes with its key alone, and a new one may lack a large value.
  bool partial = false;
  std::string detail;  // PostgreSQL's oid, or MySQL's default character set.
};
using ShapePtr = std::shared_ptr<const Shape>;

// A value that the source did not send. Whatever does not ask takes it for a null.
constexpr Value kAbsent{.null = true, .nanos = -1};
inline bool IsAbsent(const Value& value) { return value.null && value.nanos < 0; }

enum class Op : uint8_t { kInsert, kUpdate, kDelete };

struct Change {
  // The image that tells which row it is.
  [[nodiscard]] std::span<Value> row() const { return op == Op::kDelete ? before : after; }

  Op op = Op::kInsert;
  std::span<Value> before;  // Empty for an insert.
  std::span<Value> after;   // Empty for a delete.
  Timestamp time;           // Of its commit. 0 in a snapshot.
};

// Whether two rows agree in those columns, where both have them.
inline bool Agree(std::span<const size_t> columns, std::span<const Value> a,
                  std::span<const Value> b) {
  return std::ranges::all_of(
      columns, [&](size_t i) { return IsAbsent(a[i]) || IsAbsent(b[i]) || a[i] == b[i]; });
}

// The finalizer of SplitMix64.
inline uint64_t Mix(uint64_t bits) {
  bits = (bits ^ (bits >> 30)) * 0xBF58'476D'1CE4'E5B9;
  bits = (bits ^ (bits >> 27)) * 0x94D0'49BB'1331'11EB;
  return bits ^ (bits >> 31);
}

inline uint64_t HashOf(const TableName& name) {
  return Mix(std::hash<std::string>()(format_as(name)));
}

inline uint64_t HashOf(uint64_t seed, std::span<const size_t> columns, std::span<const Value> row) {
  for (const size_t i : columns) {
    const Value& value = row[i];
    seed = Mix(seed + (value.bytes.empty() ? static_cast<uint64_t>(value.number)
                                           : std::hash<std::string_view>()(value.bytes)));
    if (value.nanos > 0) seed = Mix(seed + value.nanos);
  }
  return seed;
}

}  // namespace freshet::cdc
