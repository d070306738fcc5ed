#include "load/row_sink.h"

#include <boost/algorithm/string/predicate.hpp>
#include <ranges>

#include "format/row.h"
#include "load/encodings.h"

namespace freshet {

RowSink::RowSink(const LoadPlan& plan, Timestamp now)
    : plan_(plan),
      rules_(plan.options->rules),
      now_(now),
      values_(plan.inputs.size()),
      present_(plan.inputs.size()),
      spaces_(plan.inputs.size()),
      row_(plan.table->format.columns().size()) {
  rules_.nested_format = plan.table->format.kv_format;
  json_rules_ = rules_;
  json_rules_.decimal_separator = '.';
}

Result<std::unique_ptr<RowSink>> RowSink::Make(Sql& sql, const LoadPlan& plan) {
  std::unique_ptr<RowSink> sink(new RowSink(plan, sql.backend().storage.clock.Now()));
  TRY(sink->OpenRouter(plan.targets));
  if (plan.expressions.empty()) return sink;
  const std::vector<Field> fields(std::from_range,
                                  plan.inputs | std::views::transform(&LoadPlan::Input::field));
  sink->expressions_ = TRY(RowExpressions::Compile(
      sql, fields, plan.expressions, sink->rules_.nested_format, sink->rules_.zone_name));
  return sink;
}

Status RowSink::OpenRouter(std::vector<int32_t> targets) {
  RowRouter next = TRY(RowRouter::Make(plan_.table, targets, MergeMode::kEngine, now_));
  next.only_partitions = plan_.options->partitions;
  if (router_) std::ranges::move(router_->Take(), std::back_inserter(outcome_.parts));
  router_ = std::move(next);
  targets_ = std::move(targets);
  return {};
}

void RowSink::BeginRow(int64_t line, std::string_view raw) {
  origin_ = {line, raw};
  fault_.reset();
  std::ranges::fill(values_, Value());
  std::ranges::fill(present_, 0);
}

Status RowSink::SetText(size_t input, std::string_view text, const TextRules& rules) {
  const LoadPlan::Input& wanted = plan_.inputs[input];
  if (!wanted.used) return {};
  // The commonest field takes no call.
  if (wanted.field.type.kind == TypeKind::kString) {
    Set(input, Value::Bytes(text));
    return {};
  }
  const Result<Value> value = ConvertText(wanted.field.type, text, rules, spaces_[input]);
  if (value) {
    Set(input, *value);
  } else if (!wanted.sign) {
    Set(input, TRY(Excuse(wanted.field, text, value.error())));
  } else if (boost::iequals(text, "delete") || boost::iequals(text, "upsert")) {
    Set(input, Value::Number(boost::iequals(text, "delete") ? 1 : 0));
  } else {
    // A sign that is taken for null would turn a delete into a write.
    return Fail(Errc::kMalformed, "column '{}': {}", wanted.field.name, value.error().message);
  }
  return {};
}

Result<Value> RowSink::Excuse(const Field& field, std::string_view text, const Error& error) const {
  if (plan_.options->strict) return Fail(error.code, "column '{}': {}", field.name, error.message);
  return field.type.kind == TypeKind::kChar ? Value::Bytes(FirstCharacters(text, field.type.length))
                                            : Value();
}

void RowSink::Reject(std::string cause) {
  if (!fault_) fault_ = std::move(cause);
}

void RowSink::EndRow() {
  ++outcome_.counts.total;
  if (fault_) {
    Note(origin_, *fault_);
  } else if (const Status status = expressions_ ? Hold() : Route(values_, false); !status) {
    Note(origin_, status.error().message);
  }
}

bool RowSink::AddColumns(std::span<const ArrowView::Node> inputs, size_t rows) {
  if (expressions_ || !plan_.sign_inputs.empty()) return false;
  const ArrowLayout& layout = plan_.table->format.layout;
  ArrowView view{&layout, std::vector<ArrowView::Node>(layout.nodes.size())};
  for (const auto& [input, values] : std::views::zip(plan_.inputs, inputs)) {
    if (!input.column) continue;
    // A row holds less of a time than Arrow can.
    if (input.field.type.nested() || input.field.type.kind == TypeKind::kTime) return false;
    view.nodes[layout.column_nodes[*input.column]] = values;
  }
  if (!router_->AddColumns(view, rows)) return false;
  outcome_.counts.total += static_cast<int64_t>(rows);
  return true;
}

void RowSink::Note(const Origin& origin, const std::string& cause) {
  ++outcome_.counts.filtered;
  if (outcome_.bad.size() >= BadRow::kMaxKept) return;
  BadRow& row = outcome_.bad.emplace_back(origin.line, cause.substr(0, 1000),
                                          std::string(origin.raw.substr(0, 1000)));
  if (!LooksLikeUtf8(origin.raw)) row.cause += fmt::format("; {}", kEncodingAdvice);
}

Status RowSink::Route(std::span<const Value> inputs, bool remove) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (const std::optional<size_t>& column = plan_.inputs[i].column) row_[*column] = inputs[i];
  }
  remove = remove || plan_.options->merge_type == MergeType::kDelete ||
           std::ranges::any_of(plan_.sign_inputs, [&](size_t i) { return inputs[i].number != 0; });
  if (remove && !plan_.table->info->keyed())
    return Fail(Errc::kNoPrimaryKey, "it has the delete sign, but the table has no primary key");
  if (plan_.options->update_mode == UpdateMode::kFlexibleColumns) TRY(Retarget());
  return router_->Add(row_, remove);
}

Status RowSink::Retarget() {
  std::vector<int32_t> targets;
  for (const auto& [input, present] : std::views::zip(plan_.inputs, present_)) {
    if (input.column && present != 0) targets.push_back(static_cast<int32_t>(*input.column));
  }
  return targets == targets_ ? Status() : OpenRouter(std::move(targets));
}

Status RowSink::Hold() {
  for (const auto& [input, value] : std::views::zip(plan_.inputs, values_))
    TRY(CheckValues(rules_.nested_format, {&input.field, 1}, {&value, 1}));
  if (status_) status_ = expressions_->Add(values_);
  held_origins_.push_back(origin_);
  for (Value value : values_) {
    if (!value.bytes.empty()) value.bytes = held_bytes_.emplace_back(value.bytes);
    held_values_.push_back(value);
  }
  if (held_origins_.size() == RowExpressions::kMaxRows) Evaluate();
  return {};
}

void RowSink::Evaluate() {
  if (status_) status_ = expressions_->Evaluate();
  for (size_t row = 0; status_ && row < held_origins_.size(); ++row) {
    const Result<bool> selected = Finish(row);
    if (!selected) Note(held_origins_[row], selected.error().message);
    if (selected == false) ++outcome_.counts.unselected;
  }
  held_origins_.clear();
  held_values_.clear();
  held_bytes_.clear();
}

// Returns whether the row passed the filters.
Result<bool> RowSink::Finish(size_t row) {
  std::deque<std::string> spaces;
  const auto holds = [&](size_t condition) -> Result<bool> {
    std::string none;
    const Result<Value> value = expressions_->Get(condition, row, none);
    if (value) return !value->null && value->number != 0;
    return Fail(value.error().code, "the condition {:.200?} fails: {}",
                plan_.expressions[condition].sql, value.error().message);
  };
  for (const size_t filter : plan_.filters) {
    if (!TRY(holds(filter))) return false;
  }
  bool remove = false;
  for (const size_t condition : plan_.delete_conditions) remove = TRY(holds(condition)) || remove;
  for (const auto& [expression, column] : plan_.computed) {
    const Field& field = plan_.table->format.columns()[column];
    Result<Value> value = expressions_->Get(expression, row, spaces.emplace_back());
    const bool text = value && !value->null && expressions_->GivesText(expression);
    const std::string_view given = text ? value->bytes : "";
    if (text) value = ConvertText(field.type, given, rules_, spaces.emplace_back());
    row_[column] = value ? *value : TRY(Excuse(field, given, value.error()));
  }
  TRY(Route(std::span(held_values_).subspan(row * values_.size(), values_.size()), remove));
  return true;
}

Result<RowSink::Outcome> RowSink::Take() {
  if (expressions_) Evaluate();
  TRY(status_);
  std::ranges::move(router_->Take(), std::back_inserter(outcome_.parts));
  std::ranges::sort(outcome_.bad, {}, &BadRow::line);
  return std::exchange(outcome_, {});
}

}  // namespace freshet
