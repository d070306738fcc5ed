// Turns Arrow's record batches into a load's rows.

#include <arrow/array.h>
#include <arrow/c/abi.h>
#include <arrow/c/bridge.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <arrow/util/byte_size.h>

#include <ranges>

#include "format/arrow_interface.h"
#include "load/arrow_types.h"
#include "load/input.h"
#include "load/record_batches.h"
#include "sql/text/value_texts.h"

namespace freshet {
namespace {

using arrow::Type;
using Batch = RecordBatches::Batch;
using enum TypeKind;

bool HasBytes(const DataType& type) {
  return type.kind == kBytes || std::ranges::any_of(type.children, [](const Field& child) {
           return HasBytes(child.type);
         });
}

void KeepNanos(DataType& type) {
  if (IsTimestamp(type)) type.precision = 9;
  for (Field& child : type.children) KeepNanos(child.type);
}

// One column of a batch, in its input's type. Where Arrow's cast would give other values than their
// texts do, or fails for some row, the values go by their texts.
class Column {
 public:
  Column() = default;
  Column(const Column&) = delete;
  Column& operator=(const Column&) = delete;
  ~Column() {
    if (array_.release) array_.release(&array_);
    if (schema_.release) schema_.release(&schema_);
  }

  Status Open(const Field& field, const arrow::Array& array, const TextRules& rules,
              arrow::MemoryPool* pool) {
    const std::string what =
        fmt::format("column '{}', of the type {:.200}, cannot be read as {}", field.name,
                    array.type()->ToString(), ToString(field.type));
    const Type::type id = Plain(*array.type()).id();
    const DataType nearest = NearestType(*array.type());
    const Status direct =
        RunOnInput(what, [&] { return Convert(field.type, array, pool, &rules); });
    // The text of a long integer would be rounded, and JSON has no bytes.
    const bool textless = (arrow::is_integer(id) && field.type.kind == kDouble) ||
                          (nearest.nested() && HasBytes(nearest));
    as_text_ = !direct && !textless;
    spelled_here_ = nearest.nested() || (IsTimestamp(nearest) && IsTemporal(field.type));
    // Bytes need not be UTF-8 to be refused row by row.
    const DataType carrier = spelled_here_ || nearest.kind == kBytes ? nearest : DataType{kString};
    TRY(as_text_ ? RunOnInput(what, [&] { return Convert(carrier, array, pool, nullptr); })
                 : direct);
    view_ = TRY(ImportArrow(*layout_, schema_, array_));
    written_ = arrow::is_string(id) || id == Type::STRING_VIEW;
    return {};
  }

  [[nodiscard]] bool as_text() const { return as_text_; }
  [[nodiscard]] const ArrowView::Node& values() const { return view_.nodes[0]; }

  void Give(size_t input, size_t row, RowSink& sink) {
    const TextStyle style{sink.plan().table->format.kv_format};
    const Value value = view_.Read(0, row, style.nested_format, space_);
    if (!as_text_ || value.null) {
      sink.Set(input, value);
    } else if (spelled_here_) {
      text_.clear();
      if (!field_.type.nested()) {
        AppendText(field_.type, value, style, text_);
      } else if (const Status status = AppendJson(field_.type, value, style, text_); !status) {
        sink.Reject(status.error().message);
      }
      sink.RejectUnless(sink.SetJson(input, text_));
    } else if (written_) {
      sink.RejectUnless(sink.SetText(input, value.bytes));
    } else {
      sink.RejectUnless(sink.SetJson(input, value.bytes));
    }
  }

 private:
  static bool IsTemporal(const DataType& type) { return type.kind == kDate || IsTimestamp(type); }

  // With `rules`, it fails unless the cast gives what the texts would under them.
  arrow::Status Convert(const DataType& type, const arrow::Array& array, arrow::MemoryPool* pool,
                        const TextRules* rules) {
    field_ = {"value", type};
    layout_.emplace(std::span(&field_, 1));
    ExportArrow({&*layout_, std::vector<ArrowView::Node>(layout_->nodes.size())}, 0, 0, nullptr,
                schema_, array_);
    ARROW_ASSIGN_OR_RAISE(const Batch empty, arrow::ImportRecordBatch(&array_, &schema_));
    const auto& wanted = empty->schema()->field(0)->type();
    if (rules &&
        (type.kind == kChar || !CastsFaithfully(*array.type(), *wanted, rules->zone_name == "UTC")))
      return arrow::Status::Invalid("no cast keeps its names and values");
    arrow::compute::CastOptions options;
    options.allow_time_truncate =
        rules == nullptr || array.type()->Equals(wanted) || !HasTimesBefore1970(*array.data());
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
  bool spelled_here_ = false;  // Whether the view has the file's values, which Give() spells.
  bool written_ = false;       // Whether the text is the user's, and not Arrow's.
  std::string space_;
  std::string text_;
};

class ColumnarInput final : public Input {
 public:
  ColumnarInput(const Context& context, InputFile input)
      : batches_(context.options.format, std::move(input), context.max_record_bytes * 4) {
    unit = "row";
  }

  Status Open(const Context& context) {
    TRY(batches_.Open());
    if (LegacyParquet* legacy = batches_.legacy())
      legacy->zoned = context.options.rules.zone_name != "UTC";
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
      TRY(columns[i].Open(plan.inputs[i].field, *rows.column(positions_[i]), plan.options->rules,
                          batches_.pool()));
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

Result<std::vector<Field>> ReadColumnarSchema(InputFormat format, InputFile input, bool whole) {
  RecordBatches batches(format, std::move(input), 1 << 30);
  TRY(batches.Open());
  if (!batches.schema()) return std::vector<Field>();
  std::vector<Field> fields = NearestFields(*batches.schema());
  if (!whole || !batches.legacy()) return fields;
  while (TRY(batches.Next(1 << 20))) {
  }
  for (size_t i = 0; i < fields.size(); ++i) {
    if (batches.legacy()->has_nanos[i]) KeepNanos(fields[i].type);
  }
  return fields;
}

}  // namespace freshet
