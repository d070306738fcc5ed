#include <ranges>

#include "format/arrays.h"
#include "format/avro/binary.h"
#include "format/decimal.h"
#include "format/row.h"
#include "sql/text/text_values.h"
#include "sql/text/value_texts.h"
#include "stream/codec/avro_codec.h"
#include "stream/codec/avro_evolution.h"

namespace freshet::stream {
namespace {

using Kind = AvroType::Kind;

// A null or an empty record takes no bytes, so a few could stand for endless values.
constexpr int64_t kValuesEachByte = 16;
constexpr int64_t kFreeValues = 100'000;

class AvroDecoder final : public Decoder {
 public:
  AvroDecoder(const Content& content, SchemaFinder find, VersionsFinder versions)
      : fields_(content.fields),
        format_(content.nested_format),
        find_(std::move(find)),
        versions_(std::move(versions)) {}

  Status Decode(std::string_view bytes, std::span<Value> values, Arena& arena) override {
    const std::optional<int32_t> id = SchemaIdOf(bytes);
    if (!id)
      return Fail(
          Errc::kMalformed,
          "it does not start with a zero and a schema's id, as Avro from a schema registry does");
    if (id != id_) TRY(UseSchema(*id));
    in_ = ByteReader(bytes.substr(kFrameBytes));
    arena_ = &arena;
    values_left_ = kFreeValues + kValuesEachByte * std::ssize(bytes);
    const Status status = ReadRoot(values);
    if (!in_.ok()) return Fail(Errc::kMalformed, "it ends before all that Avro schema {} has", *id);
    TRY(auto(status));
    if (!in_.done())
      return Fail(Errc::kMalformed, "it has {} bytes more than Avro schema {} has",
                  in_.rest().size(), *id);
    return {};
  }

 private:
  static constexpr size_t kMaxSchemas = 4096;

  // How a record is read as some columns.
  struct Match {
    std::vector<std::optional<size_t>> places;                      // Of each of its fields.
    std::vector<std::pair<size_t, AvroHistory::Default>> defaults;  // For columns that it lacks.
  };

  Status UseSchema(int32_t id) {
    if (!schemas_.contains(id)) {
      AvroSchemaPtr schema = TRY(find_(id));
      if (schemas_.size() == kMaxSchemas) schemas_.clear();
      schemas_[id] = std::move(schema);
      // A schema that is new here may have come with new versions of the subject.
      matches_.clear();
      history_.reset();
    }
    schema_ = schemas_.at(id);
    id_ = id;
    return {};
  }

  Result<const Match*> MatchOf(const AvroType& record, std::span<const Field> fields) {
    const std::pair key(&record, fields.data());
    if (const auto found = matches_.find(key); found != matches_.end()) return &found->second;
    Match match{MatchAvroFields(record, fields)};
    const auto lacks = [&](size_t column) { return !std::ranges::contains(match.places, column); };
    const auto columns = std::views::iota(size_t{0}, fields.size());
    if (versions_ && std::ranges::any_of(columns, lacks)) {
      if (!history_) history_.emplace(TRY(versions_()), fields_);
      match.places = MatchAvroFields(record, fields, *history_);
      for (const size_t column : columns | std::views::filter(lacks)) {
        if (const auto fallback = history_->DefaultOf(fields[column]))
          match.defaults.emplace_back(column, *fallback);
      }
    }
    return &(matches_[key] = std::move(match));
  }

  Status ReadRoot(std::span<Value> values) {
    const AvroType& root = *TRY(Choose(schema_->root()));
    if (root.kind == Kind::kRecord) return ReadFields(root, fields_, values, 0);
    if (fields_.size() != 1)
      return Fail(Errc::kMalformed, "it is an Avro {}, not a record", root.kind_name());
    values[0] = TRY(Read(root, &fields_[0].type, 0));
    return {};
  }

  Result<size_t> Index(size_t count) {
    const int64_t index = GetAvroLong(in_);
    if (index >= 0 && std::cmp_less(index, count)) return index;
    return Fail(Errc::kMalformed, "it chooses number {} of {} in a union or an enum", index, count);
  }

  Result<const AvroType*> Choose(const AvroType& type) {
    return type.kind == Kind::kUnion ? type.children[TRY(Index(type.children.size()))] : &type;
  }

  Status ReadFields(const AvroType& record, std::span<const Field> fields, std::span<Value> values,
                    int depth) {
    const Match& match = *TRY(MatchOf(record, fields));
    for (const auto& [type, place] : std::views::zip(record.children, match.places)) {
      const Result<Value> value = Read(*type, place ? &fields[*place].type : nullptr, depth);
      if (!value)
        return place ? InColumn(fields[*place], value.error()) : std::unexpected(value.error());
      if (place) values[*place] = *value;
    }
    for (const auto& [column, fallback] : match.defaults) {
      // The values borrow from the bytes, which may not outlast the next record's schema.
      const ByteReader own = std::exchange(in_, ByteReader(arena_->Keep(fallback.bytes)));
      const Result<Value> value = Read(*fallback.type, &fields[column].type, depth);
      in_ = own;
      if (!value) return InColumn(fields[column], value.error());
      values[column] = *value;
    }
    return {};
  }

  // Without a `wanted` type, it is passed over.
  Result<Value> Read(const AvroType& given, const DataType* wanted, int depth) {
    if (++depth > AvroSchema::kMaxDepth || --values_left_ < 0 || !in_.ok())
      return Fail(Errc::kMalformed, "it nests more than {} deep, or has far more values than bytes",
                  AvroSchema::kMaxDepth);
    const AvroType& type = *TRY(Choose(given));
    if (type.kind == Kind::kNull) return Value();
    TypeKind shape = type.kind == Kind::kMap ? TypeKind::kMap : TypeKind::kArray;
    if (type.kind == Kind::kRecord) shape = TypeKind::kRow;
    if (wanted && (type.scalar() ? wanted->nested() : wanted->kind != shape))
      return Fail(Errc::kMalformed, "an Avro {} is not a {}", type.kind_name(), ToString(*wanted));
    if (type.scalar()) {
      const Value plain = TRY(ReadPlain(type));
      return wanted ? Convert(type, plain, *wanted) : Value();
    }
    if (type.kind != Kind::kRecord) return ReadList(type, wanted, depth);
    const auto fields = wanted ? std::span(wanted->children) : std::span<const Field>();
    std::vector<Value> values(fields.size());
    TRY(ReadFields(type, fields, values, depth));
    std::string bytes;
    EncodeRow(format_, fields, values, bytes);
    return Value::Bytes(arena_->Keep(bytes));
  }

  Result<Value> ReadList(const AvroType& type, const DataType* wanted, int depth) {
    static const AvroType kKey{.kind = Kind::kString, .meaning = {TypeKind::kString}};
    std::vector<Value> keys;
    std::vector<Value> values;
    while (const uint64_t count = GetAvroBlockCount(in_)) {
      for (uint64_t i = 0; i < count; ++i) {
        if (type.kind == Kind::kMap)
          keys.push_back(TRY(Read(kKey, wanted ? &wanted->children[0].type : nullptr, depth)));
        values.push_back(
            TRY(Read(*type.children[0], wanted ? &wanted->children.back().type : nullptr, depth)));
      }
    }
    if (!wanted) return Value();
    const std::string array = EncodeArray(wanted->children.back().type, values);
    return Value::Bytes(arena_->Keep(
        type.kind == Kind::kMap ? EncodeMap(EncodeArray(wanted->children[0].type, keys), array)
                                : array));
  }

  // Without regard to its logical type.
  Result<Value> ReadPlain(const AvroType& type) {
    switch (type.kind) {
      case Kind::kBoolean:
        return Value::Number(in_.Get<uint8_t>() != 0 ? 1 : 0);
      case Kind::kInt:
        if (const int64_t number = GetAvroLong(in_); std::in_range<int32_t>(number))
          return Value::Number(number);
        return Fail(Errc::kMalformed, "an Avro int has more than 32 bits");
      case Kind::kLong:
        return Value::Number(GetAvroLong(in_));
      case Kind::kFloat:
        return Value::Number(in_.Get<int32_t>());
      case Kind::kDouble:
        return Value::Number(in_.Get<int64_t>());
      case Kind::kEnum:
        return Value::Bytes(arena_->Keep(type.names[TRY(Index(type.names.size()))]));
      default:
        return Value::Bytes(type.kind == Kind::kFixed ? in_.Take(type.size) : GetAvroBytes(in_));
    }
  }

  Result<Value> Convert(const AvroType& type, Value value, const DataType& wanted) {
    const DataType& meaning = type.meaning;
    const bool whole = type.kind == Kind::kInt || type.kind == Kind::kLong;
    if ((whole && wanted.kind == TypeKind::kBigInt) ||
        (meaning.kind == wanted.kind && meaning.precision == 0))
      return value;
    std::string text;
    std::string space;
    if (whole && IsInteger(wanted)) {
      text = fmt::to_string(value.number);
    } else if (type.unit_nanos > 0) {
      const bool alike =
          IsTimestamp(meaning) ? IsTimestamp(wanted) : wanted.kind == TypeKind::kTime;
      value = TRY(TimeValue(alike ? wanted : meaning, __int128{value.number} * type.unit_nanos));
      if (alike) return value;
      AppendText(meaning, value, {}, text);
    } else if (meaning.kind == TypeKind::kDecimal) {
      text = FormatDecimal(TRY(Unscale(value.bytes)), meaning.scale);
    } else if (HasBytes(meaning)) {
      text = value.bytes;
    } else {
      AppendText(meaning, value, {}, text);
    }
    return arena_->Keep(TRY(ConvertText(wanted, text, {.decimal_separator = '.'}, space)));
  }

  static Result<__int128> Unscale(std::string_view bytes) {
    while (bytes.size() > 1 && bytes[0] == (bytes[1] < 0 ? -1 : 0)) bytes.remove_prefix(1);
    static const DataType kWidest{.kind = TypeKind::kDecimal, .precision = 38};
    if (!bytes.empty() && bytes.size() <= sizeof(__int128)) {
      if (const __int128 unscaled = Unscaled(kWidest, Value::Bytes(bytes));
          FitsPrecision(kWidest, unscaled))
        return unscaled;
    }
    return Fail(Errc::kMalformed, "a decimal has no digits, or more than 38");
  }

  const std::vector<Field> fields_;
  const RowFormat format_;
  const SchemaFinder find_;
  const VersionsFinder versions_;
  std::map<int32_t, AvroSchemaPtr> schemas_;
  std::optional<AvroHistory> history_;
  std::optional<int32_t> id_;
  AvroSchemaPtr schema_;
  std::map<std::pair<const AvroType*, const Field*>, Match> matches_;
  ByteReader in_{{}};
  Arena* arena_ = nullptr;
  int64_t values_left_ = 0;
};

}  // namespace

std::unique_ptr<Decoder> NewAvroDecoder(const Content& content, SchemaFinder find,
                                        VersionsFinder versions) {
  return std::make_unique<AvroDecoder>(content, std::move(find), std::move(versions));
}

}  // namespace freshet::stream
