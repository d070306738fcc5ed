#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <span>

#include "base/result.h"
#include "format/types.h"

namespace freshet::stream {

// A type within a schema, which owns those that it refers to.
struct AvroType {
  enum class Kind : uint8_t {
    kNull,
    kBoolean,
    kInt,
    kLong,
    kFloat,
    kDouble,
    kBytes,
    kString,
    kFixed,
    kEnum,
    kArray,
    kMap,
    kRecord,
    kUnion
  };

  [[nodiscard]] bool scalar() const { return kind != Kind::kNull && kind < Kind::kArray; }
  [[nodiscard]] std::string_view kind_name() const;

  Kind kind = Kind::kNull;
  // A record's fields, a union's branches, or the one type of an array's or a map's values.
  std::vector<const AvroType*> children;
  std::vector<std::string> names;                    // Of those fields, or an enum's symbols.
  std::vector<std::vector<std::string>> aliases;     // Of each field.
  std::vector<std::optional<std::string>> defaults;  // Of each field, in Avro's binary encoding.
  size_t size = 0;                                   // Of a fixed.
  DataType meaning;                                  // Of a scalar, by its logical type.
  int64_t unit_nanos = 0;                            // Of a time or a timestamp.
};

class AvroSchema {
 public:
  // Deeper values are refused. A schema may refer to itself.
  static constexpr int kMaxDepth = 100;

  static Result<std::shared_ptr<const AvroSchema>> Parse(const std::string& json);

  [[nodiscard]] const AvroType& root() const { return *root_; }
  // Those that hold a record's fields, or one named "value" for another type.
  [[nodiscard]] Result<std::vector<Field>> Columns() const;

 private:
  friend class AvroSchemaReader;

  std::deque<AvroType> types_;
  const AvroType* root_ = nullptr;
};
using AvroSchemaPtr = std::shared_ptr<const AvroSchema>;

// The JSON of a record with those fields.
Result<std::string> AvroSchemaFor(std::span<const Field> fields, std::string_view name);

}  // namespace freshet::stream
