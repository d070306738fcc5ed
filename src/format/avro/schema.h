#pragma once

#include <deque>
#include <memory>
#include <optional>

#include "base/json.h"
#include "format/types.h"

namespace freshet {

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
  std::vector<int32_t> ids;  // Each field's "field-id", as Iceberg sets it, or -1.
  size_t size = 0;           // Of a fixed.
  DataType meaning;          // Of a scalar, by its logical type.
  int64_t unit_nanos = 0;    // Of a time or a timestamp.
};

class AvroSchema {
 public:
  // Deeper values are refused. A schema may refer to itself.
  static constexpr int kMaxDepth = 100;

  static Result<std::shared_ptr<const AvroSchema>> Parse(const std::string& json);
  // Throws if `json` is not a schema.
  explicit AvroSchema(const Json& json);
  AvroSchema(const AvroSchema&) = delete;
  AvroSchema& operator=(const AvroSchema&) = delete;

  [[nodiscard]] const AvroType& root() const { return *root_; }
  // The root and every type within it.
  [[nodiscard]] const std::deque<AvroType>& types() const { return types_; }
  // Those that hold a record's fields, or one named "value" for another type.
  [[nodiscard]] Result<std::vector<Field>> Columns() const;

 private:
  std::deque<AvroType> types_;
  const AvroType* root_ = nullptr;
};
using AvroSchemaPtr = std::shared_ptr<const AvroSchema>;

// Hudi's decimals are fixeds, its timestamps are all in microseconds of UTC, as not every reader
// knows the local ones, and its records give their namespace apart from their name.
enum class AvroDialect : uint8_t { kRegistry, kHudi };

// The schema that holds values of a column type. `space` and `name` are its namespace and name, if
// it needs them. It does not check that the type's names and map keys are ones that Avro allows.
Json AvroSchemaOf(const DataType& type, AvroDialect dialect, const std::string& space,
                  const std::string& name);
// A record's schema from pairs of a name and a type, and perhaps a field id as a third.
Json AvroRecord(const std::string& name, const std::vector<Json>& fields);
inline Json AvroOptional(const Json& type) { return Json::array({"null", type}); }
inline Json AvroArray(const Json& items) { return {{"type", "array"}, {"items", items}}; }
bool IsAvroName(std::string_view name);

}  // namespace freshet
