// Turns Arrow's record batches into a load's rows.

#include <arrow/array.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <arrow/util/byte_size.h>

#include <ranges>

#include "format/arrow_interface.h"
#include "load/input.h"
#include "load/record_batches.h"

namespace freshet {
namespace {

using arrow::Type;
using Batch = RecordBatches::Batch;
using enum TypeKind;

const arrow::DataType& Plain(const arrow::DataType& type) {
  const auto* dictionary = dynamic_cast<const arrow::DictionaryType*>(&type);
  return *(dictionary ? dictionary->value_type().get() : &type);
}

DataType NearestType(const arrow::DataType& given, int depth = 0) {
  const arrow::DataType& type = Plain(given);
  const Type::type id = type.id();
  if (id == Type::BOOL) return {kBoolean};
  if (id == Type::UINT64) return {.kind = kDecimal, .precision = 20};
  if (arrow::is_integer(id))
    return {static_cast<TypeKind>(std::bit_width<uint32_t>(type.byte_width()) +
                                  (arrow::is_unsigned_integer(id) ? 1 : 0))};
  if (arrow::is_floating(id)) return {id == Type::DOUBLE ? kDouble : kFloat};
  if (const auto* decimal = dynamic_cast<const arrow::DecimalType*>(&type);
      decimal && decimal->precision() <= 38 && decimal->scale() >= 0 &&
      decimal->scale() <= decimal->precision())
    return {.kind = kDecimal, .precision = decimal->precision(), .scale = decimal->scale()};
  if (arrow::is_date(id)) return {kDate};
  if (arrow::is_time(id)) return {.kind = kTime, .precision = 3};
  if (const auto* time = dynamic_cast<const arrow::TimestampType*>(&type))
    return {.kind = time->timezone().empty() ? kTimestamp : kTimestampLtz,
            .precision = 3 * time->unit()};
  if (arrow::is_binary(id) || id == Type::BINARY_VIEW || id == Type::FIXED_SIZE_BINARY)
    return {kBytes};
  if (depth > 32 || (id != Type::STRUCT && !arrow::is_list_like(id))) return {kString};
  DataType nested{id == Type::STRUCT ? kRow : kArray};
  if (id == Type::MAP) nested.kind = kMap;
  for (const auto& field : id == Type::MAP ? type.field(0)->type()->fields() : type.fields())
    nested.children.push_back(
        {id == Type::STRUCT ? field->name() : "", NearestType(*field->type(), depth + 1)});
  if (id == Type::MAP) nested.children[0].type.nullable = false;
  return nested;
}

std::vector<Field> NearestFields(const arrow::Schema& schema) {
  return {std::from_range, schema.fields() | std::views::transform([](const auto& field) {
                             return Field{field->name(), NearestType(*field->type())};
                           })};
}

// Whether Arrow's cast means what the text of the values would. Other values go by their text.
bool CastsFaithfully(const arrow::DataType& given, const arrow::DataType& to) {
  const arrow::DataType& from = Plain(given);
  const auto both = [&](auto is) { return is(from.id()) && is(to.id()); };
  const auto dated = [](Type::type id) { return arrow::is_date(id) || id == Type::TIMESTAMP; };
  return from.Equals(to) || from.id() == Type::NA || arrow::is_nested(from.id()) ||
         to.id() == Type::BINARY || (from.id() == Type::FLOAT && to.id() == Type::DOUBLE) ||
         both([](Type::type id) { return arrow::is_integer(id); }) || both(dated) ||
         both([](Type::type id) { return arrow::is_time(id); });
}

// One column of a batch, in its input's type or else as text.
class Column {
 public:
  Column() = default;
  Column(const Column&) = delete;
  Column& operator=(const Column&) = delete;
  ~Column() {
    if (array_.release) array_.release(&array_);
    if (schema_.release) schema_.release(&schema_);
  }

  Status Open(const Field& field, const arrow::Array& array, arrow::MemoryPool* pool) {
    const std::string what =
        fmt::format("column '{}', of the type {:.200}, cannot be read as {}", field.name,
                    array.type()->ToString(), ToString(field.type));
    const Status direct = RunOnInput(what, [&] { return Convert(field.type, array, pool, false); });
    as_text_ = !direct && !arrow::is_nested(array.type_id());
    // Bytes need not be UTF-8 to be refused row by row.
    const bool bytes =
        arrow::is_binary(Plain(*array.type()).id()) || array.type_id() == Type::FIXED_SIZE_BINARY;
    TRY(as_text_ ? RunOnInput(
                       what, [&] { return Convert({bytes ? kBytes : kString}, array, pool, true); })
                 : direct);
    view_ = TRY(ImportArrow(*layout_, schema_, array_));
    written_ = arrow::is_string(Plain(*array.type()).id()) || array.type_id() == Type::STRING_VIEW;
    return {};
  }

  [[nodiscard]] bool as_text() const { return as_text_; }
  [[nodiscard]] const ArrowView::Node& values() const { return view_.nodes[0]; }

  void Give(size_t input, size_t row, RowSink& sink) {
    const Value value = view_.Read(0, row, sink.plan().table->format.kv_format, space_);
    if (!as_text_ || value.null) {
      sink.Set(input, value);
    } else if (written_) {
      sink.SetText(input, value.bytes);
    } else {
      sink.SetJson(input, value.bytes);
    }
  }

 private:
  arrow::Status Convert(const DataType& type, const arrow::Array& array, arrow::MemoryPool* pool,
                        bool any) {
    field_ = {"value", type};
    layout_.emplace(std::span(&field_, 1));
    ExportArrow({&*layout_, std::vector<ArrowView::Node>(layout_->nodes.size())}, 0, 0, nullptr,
                schema_, array_);
    ARROW_ASSIGN_OR_RAISE(const Batch empty, arrow::ImportRecordBatch(&array_, &schema_));
    const auto& wanted = empty->schema()->field(0)->type();
    if (!any && (type.kind == kChar || !CastsFaithfully(*array.type(), *wanted)))
      return arrow::Status::Invalid("no cast fits");
    arrow::compute::CastOptions options;
    options.allow_time_truncate = true;
    arrow::compute::ExecContext context(pool);
    ARROW_ASSIGN_OR_RAISE(const auto cast, arrow::compute::Cast(array, wanted, options, &context));
    return arrow::ExportRecordBatch(
        *arrow::RecordBatch::Make(empty->schema(), array.length(), {cast}), &array_, &schema_);
  }

  Field field_;
  std::optional<ArrowLayout> layout_;
  ArrowSchema schema_{};
  ArrowArray array_{};
  ArrowView view_;
  bool as_text_ = false;
  bool written_ = false;  // Whether the text is the user's, and not Arrow's.
  std::string space_;
};

class ColumnarInput final : public Input {
 public:
  ColumnarInput(const Context& context, InputFile input)
      : batches_(context.options.format, std::move(input), context.max_record_bytes * 4) {
    unit = "row";
  }

  Status Open(const Context& context) {
    TRY(batches_.Open());
    const std::vector<Field> all =
        batches_.schema() ? NearestFields(*batches_.schema())
                          : LoadPlan::ExpectedInputs(*context.table->info, context.options);
    std::vector<Field> inputs;
    for (const std::string& name : context.options.columns) {
      const std::optional<size_t> found = FindLoosely(all, name);
      if (!found) return Fail(Errc::kMalformed, "the file has no column {:.200?}", name);
      positions_.push_back(static_cast<int>(*found));
      inputs.push_back({name, all[*found].type});
    }
    if (inputs.empty()) positions_.assign_range(std::views::iota(0, static_cast<int>(all.size())));
    plan = TRY(LoadPlan::Make(context.table, context.options, inputs.empty() ? all : inputs));
    return Advance(1 << 20);
  }

  Result<Block> Next(size_t bytes) override {
    const int64_t each = std::max<int64_t>(held_bytes_ / std::max<int64_t>(held_->num_rows(), 1),
                                           int64_t{8} * held_->num_columns());
    Batch rows = held_->Slice(taken_, static_cast<int64_t>(bytes) * 2 / each + 1);
    taken_ += rows->num_rows();
    if (taken_ == held_->num_rows()) TRY(Advance(bytes));
    return [this, rows = std::move(rows)](RowSink& sink) { return Parse(*rows, sink); };
  }
  [[nodiscard]] bool done() const override { return !held_; }

 private:
  Status Advance(size_t bytes) {
    held_ = TRY(batches_.Next(bytes));
    held_bytes_ = held_ ? arrow::util::TotalBufferSize(*held_) : 0;
    taken_ = 0;
    return {};
  }

  Result<int64_t> Parse(const arrow::RecordBatch& rows, RowSink& sink) {
    std::vector<Column> columns(plan.inputs.size());
    std::vector<size_t> used;
    std::vector<ArrowView::Node> values(columns.size());
    for (size_t i = 0; i < columns.size(); ++i) {
      if (!plan.inputs[i].used) continue;
      TRY(columns[i].Open(plan.inputs[i].field, *rows.column(positions_[i]), batches_.pool()));
      used.push_back(i);
      values[i] = columns[i].values();
    }
    if (std::ranges::none_of(columns, &Column::as_text) && sink.AddColumns(values, rows.num_rows()))
      return rows.num_rows();
    for (int64_t row = 0; row < rows.num_rows(); ++row) {
      sink.BeginRow(row, {});
      for (const size_t i : used) columns[i].Give(i, row, sink);
      sink.EndRow();
    }
    return rows.num_rows();
  }

  RecordBatches batches_;
  std::vector<int> positions_;  // Of each input in the file.
  Batch held_;
  int64_t held_bytes_ = 0;
  int64_t taken_ = 0;
};

}  // namespace

Result<std::unique_ptr<Input>> OpenColumnar(const Input::Context& context, InputFile input) {
  auto columnar = std::make_unique<ColumnarInput>(context, std::move(input));
  TRY(columnar->Open(context));
  return columnar;
}

Result<std::vector<Field>> ReadColumnarSchema(InputFormat format, InputFile input) {
  RecordBatches batches(format, std::move(input), 1 << 30);
  TRY(batches.Open());
  return batches.schema() ? NearestFields(*batches.schema()) : std::vector<Field>();
}

}  // namespace freshet
