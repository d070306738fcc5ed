#include "load/legacy_parquet.h"

#include <arrow/array.h>
#include <arrow/array/builder_binary.h>
#include <arrow/array/builder_primitive.h>
#include <parquet/arrow/schema.h>
#include <parquet/schema.h>

#include "base/bytes.h"
#include "sql/text/value_texts.h"

namespace freshet {
namespace {

using parquet::schema::GroupNode;
using parquet::schema::PrimitiveNode;
using ParquetNode = parquet::schema::Node;

constexpr int kInt96Bytes = 12;

bool IsMapWithOptionalKey(const ParquetNode& node) {
  if (!node.is_group() || !node.logical_type()->is_map()) return false;
  const auto& map = static_cast<const GroupNode&>(node);
  if (map.field_count() != 1 || !map.field(0)->is_group() || !map.field(0)->is_repeated())
    return false;
  const auto& entries = static_cast<const GroupNode&>(*map.field(0));
  return entries.field_count() == 2 && entries.field(0)->is_optional();
}

bool HasLegacyForm(const ParquetNode& node) {
  if (node.is_primitive())
    return static_cast<const PrimitiveNode&>(node).physical_type() == parquet::Type::INT96;
  const auto& group = static_cast<const GroupNode&>(node);
  for (int i = 0; i < group.field_count(); ++i) {
    if (HasLegacyForm(*group.field(i))) return true;
  }
  return IsMapWithOptionalKey(node);
}

// The schema that Arrow reads the pages with, or else the one that says what they mean.
enum class SchemaUse : uint8_t { kReading, kMeaning };

parquet::schema::NodePtr CopyNode(const ParquetNode& node, SchemaUse use) {
  const bool reading = use == SchemaUse::kReading;
  const ParquetNode* parent = node.parent();
  const bool entries = parent != nullptr && IsMapWithOptionalKey(*parent);
  const bool key = parent != nullptr && parent->parent() != nullptr &&
                   IsMapWithOptionalKey(*parent->parent()) &&
                   static_cast<const GroupNode*>(parent)->field(0).get() == &node;
  const auto repetition = key && !reading ? parquet::Repetition::REQUIRED : node.repetition();
  if (node.is_primitive()) {
    const auto& leaf = static_cast<const PrimitiveNode&>(node);
    const bool raw = reading && leaf.physical_type() == parquet::Type::INT96;
    return PrimitiveNode::Make(node.name(), repetition, node.logical_type(),
                               raw ? parquet::Type::FIXED_LEN_BYTE_ARRAY : leaf.physical_type(),
                               raw ? kInt96Bytes : leaf.type_length());
  }
  const auto& group = static_cast<const GroupNode&>(node);
  parquet::schema::NodeVector fields(group.field_count());
  for (int i = 0; i < group.field_count(); ++i) fields[i] = CopyNode(*group.field(i), use);
  if (entries || node.logical_type()->is_none())
    return GroupNode::Make(node.name(), repetition, fields);
  const bool as_list = reading && IsMapWithOptionalKey(node);
  return GroupNode::Make(node.name(), repetition, fields,
                         as_list ? parquet::LogicalType::List() : node.logical_type());
}

// The nanoseconds of a day, and then the day's Julian number.
__int128 NanosOfInt96(std::string_view bytes) {
  const int64_t days =
      int64_t{Load<int32_t>(bytes.begin() + sizeof(int64_t))} - parquet::kJulianToUnixEpochDays;
  return __int128{days} * parquet::kNanosecondsPerDay + Load<int64_t>(bytes.begin());
}

bool FitsInt64(__int128 number) { return number == static_cast<int64_t>(number); }

}  // namespace

bool LegacyParquet::IsNeeded(const parquet::FileMetaData& file) {
  return HasLegacyForm(*file.schema()->group_node());
}

arrow::Result<std::shared_ptr<arrow::Schema>> LegacyParquet::Adapt(parquet::FileMetaData& file) {
  parquet::SchemaDescriptor meaning;
  meaning.Init(CopyNode(*file.schema()->group_node(), SchemaUse::kMeaning));
  parquet::ArrowReaderProperties properties;
  properties.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
  ARROW_RETURN_NOT_OK(
      parquet::arrow::FromParquetSchema(&meaning, properties, file.key_value_metadata(), &schema_));
  has_nanos.resize(schema_->num_fields());

  parquet::SchemaDescriptor reading;
  reading.Init(CopyNode(*file.schema()->group_node(), SchemaUse::kReading));
  // The library has no setter for it. Both schemas have the same leaves, with the same levels.
  *const_cast<parquet::SchemaDescriptor*>(file.schema()) = reading;
  return schema_;
}

arrow::Result<std::shared_ptr<arrow::RecordBatch>> LegacyParquet::Restore(
    const arrow::RecordBatch& batch, arrow::MemoryPool* pool) {
  arrow::FieldVector fields;
  arrow::ArrayDataVector columns;
  for (int i = 0; i < batch.num_columns(); ++i) {
    ARROW_ASSIGN_OR_RAISE(const Data column,
                          Restore(batch.column_data(i), *schema_->field(i)->type(), i, pool));
    fields.push_back(schema_->field(i)->WithType(column->type));
    columns.push_back(column);
  }
  return arrow::RecordBatch::Make(arrow::schema(fields), batch.num_rows(), std::move(columns));
}

arrow::Result<LegacyParquet::Data> LegacyParquet::Restore(const Data& read,
                                                          const arrow::DataType& declared,
                                                          int column, arrow::MemoryPool* pool) {
  using Id = arrow::Type;
  if (declared.id() == Id::TIMESTAMP && read->type->id() == Id::FIXED_SIZE_BINARY)
    return DecodeInt96(read, column, pool);
  if (read->child_data.empty() ||
      std::cmp_not_equal(read->child_data.size(), declared.num_fields()))
    return read;
  Data data = read->Copy();
  arrow::FieldVector fields;
  for (int i = 0; i < declared.num_fields(); ++i) {
    Data& child = data->child_data[i];
    ARROW_ASSIGN_OR_RAISE(child, Restore(child, *declared.field(i)->type(), column, pool));
    fields.push_back(declared.field(i)->WithType(child->type));
  }
  if (declared.id() == Id::MAP) {
    if (data->child_data[0]->child_data[0]->GetNullCount() > 0)
      return arrow::Status::NotImplemented("a map in column '", schema_->field(column)->name(),
                                           "' has a null key");
    ARROW_ASSIGN_OR_RAISE(data->type, arrow::MapType::Make(fields[0]));
  } else if (read->type->id() == Id::STRUCT) {
    data->type = arrow::struct_(fields);
  } else if (const auto* fixed = dynamic_cast<const arrow::FixedSizeListType*>(read->type.get())) {
    data->type = arrow::fixed_size_list(fields[0], fixed->list_size());
  } else {
    data->type =
        read->type->id() == Id::LIST ? arrow::list(fields[0]) : arrow::large_list(fields[0]);
  }
  return data;
}

arrow::Result<LegacyParquet::Data> LegacyParquet::DecodeInt96(const Data& read, int column,
                                                              arrow::MemoryPool* pool) {
  const arrow::FixedSizeBinaryArray values(read);
  bool fine = false;
  bool distant = false;
  for (const std::optional<std::string_view> bytes : values) {
    if (!bytes) continue;
    const __int128 nanos = NanosOfInt96(*bytes);
    fine = fine || Load<int64_t>(bytes->begin()) % 1000 != 0;
    distant = distant || !FitsInt64(nanos);
    if (!FitsInt64(nanos) && !FitsInt64(nanos / 1000))
      return arrow::Status::NotImplemented("an INT96 in column '", schema_->field(column)->name(),
                                           "' is more than 292,000 years from 1970");
  }
  if (fine) has_nanos[column] = true;

  const auto build = [&](auto builder, const auto& convert) -> arrow::Result<Data> {
    for (const std::optional<std::string_view> bytes : values)
      ARROW_RETURN_NOT_OK(bytes ? builder.Append(convert(NanosOfInt96(*bytes)))
                                : builder.AppendNull());
    ARROW_ASSIGN_OR_RAISE(const auto array, builder.Finish());
    return array->data();
  };
  if (!fine || !distant) {
    const auto unit = fine ? arrow::TimeUnit::NANO : arrow::TimeUnit::MICRO;
    return build(arrow::TimestampBuilder(arrow::timestamp(unit, zoned ? "UTC" : ""), pool),
                 [&](__int128 nanos) { return static_cast<int64_t>(fine ? nanos : nanos / 1000); });
  }
  return build(arrow::StringBuilder(pool), [&](__int128 nanos) {
    const auto rest =
        static_cast<int32_t>((nanos % kNanosPerMilli + kNanosPerMilli) % kNanosPerMilli);
    const auto millis = static_cast<int64_t>((nanos - rest) / kNanosPerMilli);
    std::string text;
    AppendText({zoned ? TypeKind::kTimestampLtz : TypeKind::kTimestamp},
               {.null = false, .nanos = rest, .number = millis}, {}, text);
    return text;
  });
}

}  // namespace freshet
