#include "format/avro/schema.h"

#include <cmath>
#include <ranges>

#include "format/avro/binary.h"
#include "format/json/member.h"

namespace freshet {
namespace {

using Kind = AvroType::Kind;
using enum TypeKind;

constexpr int kMaxColumnDepth = 32;
constexpr int kMaxColumnFields = 20'000;
constexpr auto kKindNames =
    std::to_array<std::string_view>({"null", "boolean", "int", "long", "float", "double", "bytes",
                                     "string", "fixed", "enum", "array", "map", "record", "union"});
// For the kinds from boolean to enum.
constexpr std::array kPlainMeanings{kBoolean, kInt,    kBigInt, kFloat, kDouble,
                                    kBytes,   kString, kBytes,  kString};

struct Logical {
  std::string_view name;
  Kind kind;
  TypeKind meaning;
  int32_t precision;
};
constexpr auto kLogicals =
    std::to_array<Logical>({{"date", Kind::kInt, kDate, 0},
                            {"time-millis", Kind::kInt, kTime, 3},
                            {"time-micros", Kind::kLong, kTime, 6},
                            {"timestamp-millis", Kind::kLong, kTimestampLtz, 3},
                            {"timestamp-micros", Kind::kLong, kTimestampLtz, 6},
                            {"timestamp-nanos", Kind::kLong, kTimestampLtz, 9},
                            {"local-timestamp-millis", Kind::kLong, kTimestamp, 3},
                            {"local-timestamp-micros", Kind::kLong, kTimestamp, 6},
                            {"local-timestamp-nanos", Kind::kLong, kTimestamp, 9}});

// A logical type that is unknown or misplaced counts for nothing.
void ReadMeaning(const Json& json, AvroType& type) {
  type.meaning = {kPlainMeanings[std::to_underlying(type.kind) - 1]};
  const Json& name = Member(json, "logicalType");
  for (const Logical& logical : kLogicals) {
    if (name != logical.name || type.kind != logical.kind) continue;
    type.meaning = {.kind = logical.meaning, .precision = logical.precision};
    if (logical.precision > 0)
      type.unit_nanos = std::array{1'000'000, 1000, 1}[logical.precision / 3 - 1];
  }
  if (name != "decimal" || type.meaning.kind != kBytes) return;
  const int32_t scale = json.value("scale", 0);
  const int32_t precision = std::min(json.value("precision", 0), 38);
  if (precision > 0 && scale >= 0 && scale <= precision)
    type.meaning = {.kind = kDecimal, .precision = precision, .scale = scale};
}

Result<DataType> ColumnType(const AvroType& type, int depth, int& count) {
  if (depth > kMaxColumnDepth || ++count > kMaxColumnFields)
    return Fail(Errc::kUnsupported, "its Avro type refers to itself, or is too large");
  if (type.scalar()) return type.meaning;
  if (type.kind == Kind::kNull) return DataType{kString};
  if (type.kind == Kind::kUnion) {
    auto others = type.children | std::views::filter([](const AvroType* branch) {
                    return branch->kind != Kind::kNull;
                  });
    if (std::ranges::distance(others) == 1) return ColumnType(*others.front(), depth, count);
    if (std::ranges::all_of(others, &AvroType::scalar)) return DataType{kString};
    return Fail(Errc::kUnsupported, "no column can hold its Avro union");
  }
  DataType nested{
      std::array{TypeKind::kArray, TypeKind::kMap,
                 kRow}[std::to_underlying(type.kind) - std::to_underlying(Kind::kArray)]};
  if (type.kind == Kind::kMap) nested.children.push_back({.type = {kString, false}});
  for (const auto& [i, child] : std::views::enumerate(type.children)) {
    const std::string name = type.kind == Kind::kRecord ? type.names[i] : "";
    Result<DataType> member = ColumnType(*child, depth + 1, count);
    if (!member && depth == 0)
      return Fail(member.error().code, "field '{}': {}; list the columns, without it", name,
                  member.error().message);
    nested.children.push_back({name, TRY(std::move(member))});
  }
  return nested;
}

Json ScalarSchema(const DataType& type, AvroDialect dialect, const std::string& space) {
  static constexpr auto kPlainNames =
      std::to_array<const char*>({"boolean", "int", "int", "int", "long", "float", "double",
                                  "string", "string", "bytes", "bytes"});
  if (type.kind < kDecimal) return kPlainNames[std::to_underlying(type.kind)];
  const bool hudi = dialect == AvroDialect::kHudi;
  if (type.kind == kDecimal) {
    Json decimal{{"type", hudi ? "fixed" : "bytes"},
                 {"logicalType", "decimal"},
                 {"precision", type.precision},
                 {"scale", type.scale}};
    // A fixed has the fewest bytes that hold the digits and a sign bit.
    const auto size = static_cast<int>(std::ceil((type.precision * std::log2(10) + 1) / 8));
    if (hudi) decimal.update(Json{{"name", "fixed"}, {"namespace", space}, {"size", size}});
    return decimal;
  }
  if (hudi && (type.kind == kTimestamp || type.kind == kTimestampLtz))
    return {{"type", "long"}, {"logicalType", "timestamp-micros"}};
  const Logical& logical = *std::ranges::find_if(kLogicals, [&](const Logical& each) {
    return each.meaning == type.kind && (each.precision >= type.precision || type.kind == kTime);
  });
  return Json{{"type", kKindNames[std::to_underlying(logical.kind)]},
              {"logicalType", logical.name}};
}

// It throws at what is no schema.
class AvroSchemaReader {
 public:
  explicit AvroSchemaReader(std::deque<AvroType>& types) : types_(types) {}

  const AvroType* Read(const Json& json, std::string space, int depth = 0) {
    if (++depth > AvroSchema::kMaxDepth) throw std::invalid_argument("it nests too deeply");
    if (json.is_array()) {
      AvroType& type = types_.emplace_back(Kind::kUnion);
      for (const Json& branch : json) {
        if (type.children.emplace_back(Read(branch, space, depth))->kind == Kind::kUnion)
          throw std::invalid_argument("a union holds a union");
      }
      return &type;
    }
    const Json& kind = json.is_object() ? json.at("type") : json;
    if (kind.is_structured()) return Read(kind, space, depth);
    const std::string name = kind == "error" ? "record" : kind.get<std::string>();
    const size_t number = std::ranges::find(kKindNames, name) - kKindNames.begin();
    if (number >=
        (json.is_object() ? std::to_underlying(Kind::kUnion) : std::to_underlying(Kind::kFixed))) {
      for (const std::string& full : {Qualify(name, space), name}) {
        if (named_.contains(full)) return named_.at(full);
      }
      throw std::invalid_argument(fmt::format("the type {:.80?} is not defined", name));
    }
    AvroType& type = types_.emplace_back(static_cast<Kind>(number));
    if (type.scalar()) ReadMeaning(json, type);
    if (type.kind == Kind::kFixed || type.kind == Kind::kEnum || type.kind == Kind::kRecord) {
      const Json& own = Member(json, "namespace");
      const std::string full =
          Qualify(json.at("name"), own.is_string() ? own.get<std::string>() : space);
      named_[full] = &type;
      space = full.contains('.') ? full.substr(0, full.rfind('.')) : "";
    }
    if (type.kind == Kind::kFixed) type.size = json.at("size");
    if (type.kind == Kind::kEnum) type.names = json.at("symbols");
    if (type.kind == Kind::kArray || type.kind == Kind::kMap)
      type.children.push_back(
          Read(json.at(type.kind == Kind::kArray ? "items" : "values"), space, depth));
    if (type.kind != Kind::kRecord) return &type;
    for (const Json& field : json.at("fields")) ReadField(field, type, space, depth);
    return &type;
  }

  // Call it once all types are whole, while their JSON exists.
  void EncodeDefaults() {
    size_t bytes = 0;
    for (const auto& [record, field, value] : defaults_) {
      auto& encoded = record->defaults[field] = EncodeAvroDefault(*record->children[field], *value);
      bytes += encoded ? encoded->size() : 0;
      if (bytes > kMaxDefaultBytes) throw std::invalid_argument("its defaults are too large");
    }
  }

 private:
  static constexpr size_t kMaxDefaultBytes = 4 << 20;

  void ReadField(const Json& field, AvroType& record, const std::string& space, int depth) {
    record.names.push_back(field.at("name"));
    record.children.push_back(Read(field.at("type"), space, depth));
    const Json& id = Member(field, "field-id");
    record.ids.push_back(id.is_number_integer() ? id.get<int32_t>() : -1);
    std::vector<std::string>& aliases = record.aliases.emplace_back();
    for (const Json& alias : Member(field, "aliases")) {
      if (alias.is_string()) aliases.push_back(alias.get<std::string>());
    }
    if (field.contains("default"))
      defaults_.emplace_back(&record, record.defaults.size(), &field.at("default"));
    record.defaults.emplace_back();
  }

  static std::string Qualify(const std::string& name, const std::string& space) {
    return name.contains('.') || space.empty() ? name : space + "." + name;
  }

  std::deque<AvroType>& types_;
  std::map<std::string, const AvroType*> named_;
  // A record's inner types come before it, so their defaults are there for its own to use.
  std::vector<std::tuple<AvroType*, size_t, const Json*>> defaults_;
};

}  // namespace

std::string_view AvroType::kind_name() const { return kKindNames[std::to_underlying(kind)]; }

AvroSchema::AvroSchema(const Json& json) {
  AvroSchemaReader reader(types_);
  root_ = reader.Read(json, "");
  reader.EncodeDefaults();
}

Result<AvroSchemaPtr> AvroSchema::Parse(const std::string& json) try {
  return std::make_shared<const AvroSchema>(Json::parse(json));
} catch (const std::exception& error) {
  return Fail(Errc::kMalformed, "it is not an Avro schema: {:.300}", error.what());
}

Result<std::vector<Field>> AvroSchema::Columns() const {
  int count = 0;
  const DataType type = TRY(ColumnType(root(), 0, count));
  return type.kind == kRow ? type.children : std::vector<Field>{{"value", type}};
}

Json AvroSchemaOf(const DataType& type, AvroDialect dialect, const std::string& space,
                  const std::string& name) {
  const bool hudi = dialect == AvroDialect::kHudi;
  const std::string full_name = space + "." + name;
  if (!type.nested()) return ScalarSchema(type, dialect, full_name);
  const auto member = [&](const DataType& child, const std::string& in, const std::string& as) {
    const Json json = AvroSchemaOf(child, dialect, in, as);
    return child.nullable ? AvroOptional(json) : json;
  };
  if (type.kind == kArray) return AvroArray(member(type.children[0].type, space, name));
  if (type.kind == kMap)
    return {{"type", "map"}, {"values", member(type.children[1].type, space, name)}};
  std::vector<Json> fields;
  fields.reserve(type.children.size());
  for (const Field& field : type.children)
    fields.push_back(Json::array({field.name, member(field.type, full_name, field.name)}));
  Json record = AvroRecord(hudi ? name : full_name, fields);
  if (hudi) record["namespace"] = space;
  return record;
}

Json AvroRecord(const std::string& name, const std::vector<Json>& fields) {
  Json record{{"type", "record"}, {"name", name}, {"fields", Json::array()}};
  for (const Json& given : fields) {
    Json& field = record["fields"].emplace_back(Json{{"name", given.at(0)}, {"type", given.at(1)}});
    if (given.at(1).is_array()) field["default"] = nullptr;
    if (given.size() > 2) field["field-id"] = given.at(2);
  }
  return record;
}

bool IsAvroName(std::string_view name) {
  return name.find_first_not_of(
             "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_") ==
             std::string_view::npos &&
         name.find_first_of("0123456789") != 0;
}

}  // namespace freshet
