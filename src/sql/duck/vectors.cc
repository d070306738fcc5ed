#include "sql/duck/vectors.h"

#include <bit>
#include <deque>
#include <duckdb/common/types/date.hpp>
#include <duckdb/common/types/timestamp.hpp>
#include <duckdb/common/vector_operations/vector_operations.hpp>
#include <ranges>

#include "format/arrow_interface.h"
#include "format/decimal.h"
#include "format/row.h"
#include "format/slots.h"

namespace freshet {
namespace {

using duckdb::FlatVector;
using duckdb::LogicalType;
using enum TypeKind;
using Id = duckdb::LogicalTypeId;

// For each kind that has no members, in order. A later one with the same type is the usual choice.
constexpr std::array kDuckIds{Id::BOOLEAN, Id::TINYINT, Id::SMALLINT,  Id::INTEGER,
                              Id::BIGINT,  Id::FLOAT,   Id::DOUBLE,    Id::VARCHAR,
                              Id::VARCHAR, Id::BLOB,    Id::BLOB,      Id::DECIMAL,
                              Id::DATE,    Id::TIME,    Id::TIMESTAMP, Id::TIMESTAMP_TZ};

std::string_view BytesAt(duckdb::Vector& vector, size_t row) {
  const size_t width = duckdb::GetTypeIdSize(vector.GetType().InternalType());
  return {reinterpret_cast<const char*>(FlatVector::GetData(vector)) + row * width, width};
}

Result<Value> ReadTime(const DataType& type, int64_t count) {
  if (!duckdb::Timestamp::IsFinite(duckdb::timestamp_t(count)))
    return Fail(Errc::kMalformed, "infinity does not fit {}", ToString(type));
  return TimeValue(type,
                   __int128{count} * (type.kind == kTimestamp && type.precision > 6 ? 1 : 1000));
}

Result<std::string> ReadArray(const DataType& element, duckdb::Vector& vector,
                              duckdb::list_entry_t entry, RowFormat format) {
  ArrayWriter array(element, entry.length);
  std::string space;
  for (size_t i = 0; i < entry.length; ++i)
    array.Add(TRY(ReadVector(element, vector, entry.offset + i, format, space)));
  return std::move(array).Finish();
}

Result<std::string> ReadNested(const DataType& type, duckdb::Vector& vector, size_t row,
                               RowFormat format) {
  if (type.kind != kRow) {
    const auto entry = FlatVector::GetData<duckdb::list_entry_t>(vector)[row];
    if (type.kind == kArray)
      return ReadArray(type.children[0].type, duckdb::ListVector::GetEntry(vector), entry, format);
    return EncodeMap(
        TRY(ReadArray(type.children[0].type, duckdb::MapVector::GetKeys(vector), entry, format)),
        TRY(ReadArray(type.children[1].type, duckdb::MapVector::GetValues(vector), entry, format)));
  }
  std::vector<Value> values;
  std::vector<std::string> spaces(type.children.size());
  values.reserve(spaces.size());
  for (size_t i = 0; i < spaces.size(); ++i)
    values.push_back(
        TRY(ReadVector(type.children[i].type, *duckdb::StructVector::GetEntries(vector)[i], row,
                       format, spaces[i])));
  std::string bytes;
  EncodeRow(format, type.children, values, bytes);
  return bytes;
}

// DuckDB casts a struct's members by their names, so they get those of DuckType(). `names` keeps
// the texts.
void NameMembers(const DataType& type, ArrowSchema& schema, std::deque<std::string>& names) {
  const ArrowSchema& parent = type.kind == kMap ? *schema.children[0] : schema;
  for (const auto& [i, name] : std::views::enumerate(DuckNames(type.children))) {
    if (type.kind == kRow) parent.children[i]->name = names.emplace_back(name).c_str();
    NameMembers(type.children[i].type, *parent.children[i], names);
  }
}

}  // namespace

LogicalType DuckType(const DataType& type) {
  if (type.kind == kDecimal) return LogicalType::DECIMAL(type.precision, type.scale);
  if (type.kind == kTimestamp && type.precision > 6) return LogicalType::TIMESTAMP_NS;
  if (type.kind == kArray) return LogicalType::LIST(DuckType(type.children[0].type));
  if (type.kind == kMap)
    return LogicalType::MAP(DuckType(type.children[0].type), DuckType(type.children[1].type));
  if (type.kind != kRow) return kDuckIds[std::to_underlying(type.kind)];
  duckdb::child_list_t<LogicalType> members;
  for (const auto& [name, member] : std::views::zip(DuckNames(type.children), type.children))
    members.emplace_back(name, DuckType(member.type));
  return LogicalType::STRUCT(members);
}

duckdb::vector<LogicalType> DuckTypes(std::span<const Field> fields) {
  duckdb::vector<LogicalType> types;
  for (const Field& field : fields) types.push_back(DuckType(field.type));
  return types;
}

Result<DataType> FromDuckType(const LogicalType& type) {
  switch (type.id()) {
    case Id::UTINYINT:
    case Id::USMALLINT:
    case Id::UINTEGER:
      return DataType{kBigInt};
    case Id::UBIGINT:
    case Id::HUGEINT:
      return DataType{.kind = kDecimal, .precision = 38};
    case Id::DECIMAL:
      return DataType{.kind = kDecimal,
                      .precision = duckdb::DecimalType::GetWidth(type),
                      .scale = duckdb::DecimalType::GetScale(type)};
    case Id::UUID:
    case Id::ENUM:
      return DataType{kString};
    case Id::TIME:
      return DataType{.kind = kTime, .precision = 3};
    case Id::TIMESTAMP_SEC:
    case Id::TIMESTAMP_MS:
    case Id::TIMESTAMP:
      return DataType{.kind = kTimestamp, .precision = 6};
    case Id::TIMESTAMP_NS:
      return DataType{.kind = kTimestamp, .precision = 9};
    case Id::TIMESTAMP_TZ:
      return DataType{.kind = kTimestampLtz, .precision = 6};
    case Id::LIST:
      return DataType{
          .kind = kArray,
          .children = {{.type = TRY(FromDuckType(duckdb::ListType::GetChildType(type)))}}};
    case Id::MAP: {
      DataType map{kMap};
      for (const auto& member : {duckdb::MapType::KeyType(type), duckdb::MapType::ValueType(type)})
        map.children.push_back({.type = TRY(FromDuckType(member))});
      return map;
    }
    case Id::STRUCT: {
      DataType row{kRow};
      for (const auto& [name, member] : duckdb::StructType::GetChildTypes(type))
        row.children.push_back({name, TRY(FromDuckType(member))});
      return row;
    }
    default:
      if (const auto found = std::ranges::find_last(kDuckIds, type.id()))
        return DataType{static_cast<TypeKind>(found.begin() - kDuckIds.begin())};
      return Fail(Errc::kUnsupported, "no column can hold a {}; cast it", type.ToString());
  }
}

duckdb::vector<std::string> DuckNames(std::span<const Field> fields) {
  duckdb::vector<std::string> names;
  for (const Field& field : fields) names.push_back(field.name);
  duckdb::QueryResult::DeduplicateColumns(names);
  return names;
}

Result<Value> ReadVector(const DataType& type, duckdb::Vector& vector, size_t row, RowFormat format,
                         std::string& space) {
  if (FlatVector::IsNull(vector, row)) return Value();
  if (type.nested()) return Value::Bytes(space = TRY(ReadNested(type, vector, row, format)));
  if (vector.GetType().InternalType() == duckdb::PhysicalType::VARCHAR) {
    const duckdb::string_t& text = FlatVector::GetData<duckdb::string_t>(vector)[row];
    return Value::Bytes({text.GetData(), text.GetSize()});
  }
  const std::string_view bytes = BytesAt(vector, row);
  if (IsWideDecimal(type)) return DecimalValue(type, Load<__int128>(bytes.begin()), space);
  const int64_t number = LoadNumber(bytes);
  if (type.kind == kDate && std::abs(number) == INT32_MAX)
    return Fail(Errc::kMalformed, "infinity does not fit DATE");
  return type.kind > kDate ? ReadTime(type, number) : Value::Number(number);
}

Status VisitRows(duckdb::ClientContext& context, duckdb::DataChunk& chunk,
                 std::span<const Field> fields, RowFormat format,
                 const std::function<Status(std::span<const Value>)>& visit) {
  const auto blame = [&](size_t i, const Error& error) {
    return Fail(error.code, "column '{}': {}", fields[i].name, error.message);
  };
  duckdb::DataChunk cast;
  cast.Initialize(context, DuckTypes(fields));
  cast.SetCardinality(chunk);
  for (size_t i = 0; i < fields.size(); ++i) {
    const Status status = Guard([&] {
      duckdb::VectorOperations::Cast(context, chunk.data[i], cast.data[i], chunk.size());
      return Status();
    });
    if (!status) return blame(i, status.error());
  }
  cast.Flatten();
  std::vector<Value> values(fields.size());
  std::vector<std::string> spaces(fields.size());
  for (size_t row = 0; row < chunk.size(); ++row) {
    for (size_t i = 0; i < fields.size(); ++i) {
      const Result<Value> value = ReadVector(fields[i].type, cast.data[i], row, format, spaces[i]);
      if (!value) return blame(i, value.error());
      values[i] = *value;
    }
    TRY(visit(values));
  }
  return {};
}

void ArrowFeed::Reset(const std::shared_ptr<const ArrowWriter>& rows) {
  const ArrowView view = rows->View();
  duckdb::ArrowSchemaWrapper schema;
  auto array = duckdb::make_uniq<duckdb::ArrowArrayWrapper>();
  ExportArrow(view, 0, rows->rows(), rows, schema.arrow_schema, array->arrow_array);
  if (!state_) {
    std::deque<std::string> names;
    for (const auto& [i, column] : std::views::enumerate(view.layout->columns))
      NameMembers(column.type, *schema.arrow_schema.children[i], names);
    duckdb::ArrowTableFunction::PopulateArrowTableSchema(context_, schema_, schema.arrow_schema);
    converted_.Initialize(context_, schema_.GetTypes());
    cast_.Initialize(context_, DuckTypes(view.layout->columns));
  }
  state_.emplace(std::move(array), context_);
}

duckdb::DataChunk* ArrowFeed::Next() {
  const idx_t count =
      state_ ? std::min<idx_t>(STANDARD_VECTOR_SIZE,
                               state_->chunk->arrow_array.length - state_->chunk_offset)
             : 0;
  if (count == 0) return nullptr;
  converted_.Reset();
  converted_.SetCardinality(count);
  duckdb::ArrowTableFunction::ArrowToDuckDB(*state_, schema_.GetColumns(), converted_);
  state_->chunk_offset += count;
  cast_.Reset();
  cast_.SetCardinality(count);
  for (size_t i = 0; i < cast_.ColumnCount(); ++i)
    duckdb::VectorOperations::Cast(context_, converted_.data[i], cast_.data[i], count);
  return &cast_;
}

}  // namespace freshet
