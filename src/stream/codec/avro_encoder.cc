#include <ranges>

#include "format/avro/binary.h"
#include "format/row.h"
#include "format/slots.h"
#include "sql/text/value_texts.h"
#include "stream/codec/avro_codec.h"
#include "stream/codec/avro_evolution.h"

namespace freshet::stream {
namespace {

using Kind = AvroType::Kind;

bool Fits(const AvroType& type, const DataType& given);

// The branch of a union that takes such values, or nulls if no type is given.
std::optional<size_t> BranchOf(const AvroType& type, const DataType* given) {
  if (type.kind != Kind::kUnion) return std::nullopt;
  auto found = std::ranges::find_if(type.children, [&](const AvroType* branch) {
    return given ? branch->scalar() && branch->meaning.kind == given->kind && Fits(*branch, *given)
                 : branch->kind == Kind::kNull;
  });
  if (given != nullptr && found == type.children.end())
    found = std::ranges::find_if(type.children,
                                 [&](const AvroType* branch) { return Fits(*branch, *given); });
  return found == type.children.end() ? std::nullopt
                                      : std::optional<size_t>(found - type.children.begin());
}

bool FitsRecord(const AvroType& record, std::span<const Field> fields) {
  size_t placed = 0;
  for (const auto& [type, fallback, field] :
       std::views::zip(record.children, record.defaults, MatchAvroFields(record, fields))) {
    if (field ? !Fits(*type, fields[*field].type) : !fallback && !BranchOf(*type, nullptr))
      return false;
    if (field) ++placed;
  }
  return placed == fields.size();
}

bool Fits(const AvroType& type, const DataType& given) {
  const DataType& meaning = type.meaning;
  switch (type.kind) {
    case Kind::kNull:
      return false;
    case Kind::kUnion:
      return BranchOf(type, &given).has_value();
    case Kind::kRecord:
      return given.kind == TypeKind::kRow && FitsRecord(type, given.children);
    case Kind::kArray:
    case Kind::kMap:
      return given.kind == (type.kind == Kind::kMap ? TypeKind::kMap : TypeKind::kArray) &&
             Fits(*type.children[0], given.children.back().type);
    default:
      if (IsInteger(given))
        return type.kind == Kind::kLong ||
               (type.kind == Kind::kInt && given.kind != TypeKind::kBigInt);
      if (given.kind == TypeKind::kChar) return meaning.kind == TypeKind::kString;
      if (given.kind == TypeKind::kBinary) return meaning.kind == TypeKind::kBytes;
      if (IsTimestamp(given)) return IsTimestamp(meaning) && meaning.precision >= given.precision;
      return meaning.kind == given.kind &&
             (given.kind != TypeKind::kDecimal ||
              (meaning.scale == given.scale && meaning.precision >= given.precision));
  }
}

// Refuses the map keys and the names that Avro cannot have, at any depth.
Status CheckAvroAllows(const DataType& type) {
  if (type.kind == TypeKind::kMap && type.children[0].type.nested())
    return Fail(Errc::kInvalidConfig, "the keys of an Avro map are text, so it cannot be a {}",
                ToString(type));
  for (const Field& field : type.children) {
    if (type.kind == TypeKind::kRow && (!IsAvroName(field.name) || field.name.empty()))
      return Fail(
          Errc::kInvalidConfig,
          "{:.200?} is not an Avro name, which has letters, digits and '_', and no digit first",
          field.name);
    TRY(CheckAvroAllows(field.type));
  }
  return {};
}

class AvroEncoder final : public Encoder {
 public:
  AvroEncoder(const Content& content, int32_t id, AvroSchemaPtr schema)
      : fields_(content.fields),
        format_(content.nested_format),
        id_(id),
        schema_(std::move(schema)) {}

  Status Encode(std::span<const Value> values, std::string& out) override {
    out_ = &out;
    out += '\0';
    PutBigEndian<int32_t>(out, id_);
    const AvroType& root = schema_->root();
    return root.kind == Kind::kRecord ? WriteFields(root, fields_, values)
                                      : Write(root, fields_[0].type, values[0]);
  }

 private:
  Status WriteFields(const AvroType& record, std::span<const Field> fields,
                     std::span<const Value> values) {
    const auto [places, fresh] = places_.try_emplace({&record, fields.data()});
    if (fresh) places->second = MatchAvroFields(record, fields);
    for (const auto& [type, fallback, place] :
         std::views::zip(record.children, record.defaults, places->second)) {
      if (!place && fallback) {
        *out_ += *fallback;
      } else if (!place) {
        PutAvroLong(*out_, static_cast<int64_t>(*BranchOf(*type, nullptr)));
      } else if (const Status status = Write(*type, fields[*place].type, values[*place]); !status) {
        return InColumn(fields[*place], status.error());
      }
    }
    return {};
  }

  Status Write(const AvroType& type, const DataType& given, const Value& value) {
    if (value.null || type.kind == Kind::kUnion) {
      const DataType* wanted = value.null ? nullptr : &given;
      const auto [branch, fresh] = branches_.try_emplace({&type, wanted});
      if (fresh) branch->second = BranchOf(type, wanted);
      if (!branch->second)
        return Fail(Errc::kMalformed, "Avro schema {} does not let it be null", id_);
      PutAvroLong(*out_, static_cast<int64_t>(*branch->second));
      return value.null ? Status() : Write(*type.children[*branch->second], given, value);
    }
    if (type.scalar()) return WriteScalar(type, given, value);
    if (type.kind != Kind::kRecord) return WriteList(type, given, value.bytes);
    std::vector<Value> members(given.children.size());
    TRY(DecodeRow(format_, given.children, value.bytes, members));
    return WriteFields(type, given.children, members);
  }

  Status WriteList(const AvroType& type, const DataType& given, std::string_view bytes) {
    const DataType& element = given.children.back().type;
    std::optional<MapReader> map;
    if (type.kind == Kind::kMap) map = TRY(MapReader::Open(given, bytes));
    ArrayReader values = map ? map->values : TRY(ArrayReader::Open(element, bytes));
    if (values.size() > 0) PutAvroLong(*out_, static_cast<int64_t>(values.size()));
    for (size_t i = 0; i < values.size(); ++i) {
      if (std::string key; map) {
        AppendText(given.children[0].type, TRY(map->keys.Next()), {}, key);
        PutAvroBytes(*out_, key);
      }
      TRY(Write(*type.children[0], element, TRY(values.Next())));
    }
    PutAvroLong(*out_, 0);
    return {};
  }

  Status WriteScalar(const AvroType& type, const DataType& given, const Value& value) {
    if (type.kind == Kind::kInt || type.kind == Kind::kLong) {
      __int128 number = value.number;
      if (type.unit_nanos > 0 && !IsInteger(given))
        number = (number * kNanosPerMilli + value.nanos) / type.unit_nanos;
      if (number != static_cast<int64_t>(number))
        return Fail(Errc::kMalformed, "the time is beyond what Avro schema {} holds", id_);
      PutAvroLong(*out_, static_cast<int64_t>(number));
    } else if (type.kind == Kind::kEnum) {
      const auto symbol = std::ranges::find(type.names, value.bytes);
      if (symbol == type.names.end())
        return Fail(Errc::kMalformed, "{:.80?} is not a symbol of its Avro enum", value.bytes);
      PutAvroLong(*out_, symbol - type.names.begin());
    } else if (type.kind < Kind::kBytes) {
      PutNumber(*out_, value.number, NumberWidth(given));
    } else if (given.kind != TypeKind::kDecimal && type.kind != Kind::kFixed) {
      PutAvroBytes(*out_, value.bytes);
    } else {
      const bool decimal = given.kind == TypeKind::kDecimal;
      std::string bytes =
          decimal ? WideDecimalBytes(Unscaled(given, value)) : std::string(value.bytes);
      if (type.kind != Kind::kFixed) return PutAvroBytes(*out_, bytes), Status();
      if (decimal && bytes.size() < type.size && type.size <= kMaxDecimalBytes)
        bytes.insert(0, type.size - bytes.size(), bytes[0] < 0 ? '\xff' : '\0');
      if (bytes.size() != type.size)
        return Fail(Errc::kMalformed, "it has {} bytes, but its Avro fixed has {}", bytes.size(),
                    type.size);
      *out_ += bytes;
    }
    return {};
  }

  static constexpr size_t kMaxDecimalBytes = 256;

  const std::vector<Field> fields_;
  const RowFormat format_;
  const int32_t id_;
  const AvroSchemaPtr schema_;
  // What matching by names and types has come to.
  std::map<std::pair<const AvroType*, const Field*>, std::vector<std::optional<size_t>>> places_;
  std::map<std::pair<const AvroType*, const DataType*>, std::optional<size_t>> branches_;
  std::string* out_ = nullptr;
};

}  // namespace

Result<std::string> AvroSchemaFor(std::span<const Field> fields, std::string_view name) {
  const DataType row{.kind = TypeKind::kRow, .children = {fields.begin(), fields.end()}};
  TRY(CheckAvroAllows(row));
  return AvroSchemaOf(row, AvroDialect::kRegistry, "freshet", std::string(name)).dump();
}

bool AvroFits(const AvroSchema& schema, std::span<const Field> fields) {
  const AvroType& root = schema.root();
  return root.kind == Kind::kRecord ? FitsRecord(root, fields)
                                    : fields.size() == 1 && Fits(root, fields[0].type);
}

std::unique_ptr<Encoder> NewAvroEncoder(const Content& content, int32_t id, AvroSchemaPtr schema) {
  return std::make_unique<AvroEncoder>(content, id, std::move(schema));
}

}  // namespace freshet::stream
