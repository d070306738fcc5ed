#include "cdc/flow/transform.h"

#include <boost/algorithm/string.hpp>

#include "base/units.h"
#include "cdc/flow/dialect.h"

namespace freshet::cdc {
namespace {

// The first pseudo-columns, counted from the end of the table's own.
constexpr size_t kEventType = 0;
constexpr size_t kTime = 1;

}  // namespace

Result<Transform> Transform::Make(Sql& sql, const Spec& spec, ShapePtr shape) {
  Transform transform;
  transform.shape_ = std::move(shape);
  const Shape& source = *transform.shape_;
  transform.layout_.columns = source.columns;
  transform.read_.assign(source.columns.size(), true);
  const Spec::Transform* rule = spec.TransformOf(source.name);
  const Options options = rule ? rule->options : Options();
  if (rule) transform.table_options_ = rule->table_options;
  transform.soft_deletes_ = options.Has("converter-after-transform");
  const bool computes = !options.Text("projection").empty() || !options.Text("filter").empty();
  const Status made = (computes ? transform.Bind(sql, spec, options) : Status()).and_then([&] {
    return transform.ChooseKeys(options);
  });
  if (made) return transform;
  return Fail(made.error().code, "the transform of {}: {}", source.name, made.error().message);
}

Status Transform::Bind(Sql& sql, const Spec& spec, const Options& rule) {
  const TableName& name = shape_->name;
  const size_t width = shape_->columns.size();
  std::vector<Field> inputs = shape_->columns;
  extended_.resize(width);
  // One that is not asked for, or that a real column hides, gets a name that nobody writes.
  const auto add = [&](const std::string& column, TypeKind kind, std::string_view text) {
    const bool shown = (column.starts_with("__") || std::ranges::contains(spec.metadata, column)) &&
                       !std::ranges::contains(inputs, column, &Field::name);
    inputs.push_back({shown ? column : column + "\x01", {kind}});
    extended_.push_back(Value::Bytes(text));
  };
  add("__data_event_type__", TypeKind::kString, "");
  add("op_ts", TypeKind::kBigInt, "");
  add("__namespace_name__", TypeKind::kString, name.space);
  add("__schema_name__", TypeKind::kString, name.schema);
  add("__table_name__", TypeKind::kString, name.table);
  add("database_name", TypeKind::kString, spec.database);
  add("schema_name", TypeKind::kString, name.schema);
  add("table_name", TypeKind::kString, name.table);

  const auto binder = TRY(SelectBinder::Open(sql, inputs, width, name.table));
  const auto bind = [&](const std::string& key, const std::string& text) {
    return rule.At(key, FromFlinkSql(text).and_then(
                            [&](const std::string& duck) { return binder->Bind(duck); }));
  };
  const std::string projection = rule.Text("projection");
  layout_.columns.clear();
  for (BoundExpression& bound : TRY(bind("projection", projection.empty() ? "*" : projection))) {
    if (bound.field.name.empty())
      return rule.Refuse("projection", fmt::format("{:.100} needs AS and a name", bound.sql));
    bound.field.type.nullable = true;
    // A later column of the same name replaces the earlier, as after a star.
    const size_t place = std::ranges::find(layout_.columns, bound.field.name, &Field::name) -
                         layout_.columns.begin();
    layout_.columns.resize(std::max(place + 1, layout_.columns.size()));
    outputs_.resize(layout_.columns.size());
    layout_.columns[place] = bound.field;
    outputs_[place] = {std::move(bound)};
  }
  if (const std::string text = rule.Text("filter"); !text.empty()) {
    std::vector<BoundExpression> bound = TRY(bind("filter", text));
    if (bound.size() != 1 || bound[0].field.type.kind != TypeKind::kBoolean)
      return rule.Refuse("filter", "it is not one condition");
    filter_.emplace(std::move(bound[0]));
  }

  read_.assign(inputs.size(), false);
  std::set<size_t> needed;
  std::vector<RowExpressions::Expression> expressions;
  const auto compile = [&](Output& output) {
    for (const size_t i : output.bound.inputs) read_[i] = true;
    if (output.bound.copy) return;
    needed.insert_range(output.bound.inputs);
    output.expression = expressions.size();
    expressions.push_back(
        {.sql = output.bound.sql, .type = output.bound.field.type, .strict = true});
  };
  std::ranges::for_each(outputs_, compile);
  if (filter_) compile(*filter_);
  if (expressions.empty()) return {};
  // There must be a column for there to be rows.
  needed.insert(width + kTime);
  inputs_.assign_range(needed);
  std::vector<Field> fields;
  fields.reserve(inputs_.size());
  for (const size_t i : inputs_) fields.push_back(inputs[i]);
  expressions_ = TRY(RowExpressions::Compile(sql, std::move(fields), expressions,
                                             RowFormat::kCompacted, spec.zone));
  return {};
}

Status Transform::ChooseKeys(const Options& rule) {
  for (const auto& [key, names] :
       {std::pair("primary-keys", &layout_.key), {"partition-keys", &layout_.partition}}) {
    for (const std::string& given : SplitList(boost::erase_all_copy(rule.Text(key), "`"))) {
      const std::optional<size_t> found = FindField(layout_.columns, given);
      if (!found || layout_.columns[*found].type.nested())
        return rule.Refuse(key, fmt::format("the projection has no plain column {:.100?}", given));
      names->push_back(layout_.columns[*found].name);
    }
  }
  if (!layout_.key.empty()) return {};
  for (const size_t i : shape_->key) {
    const std::string& name = shape_->columns[i].name;
    const auto all = std::views::iota(size_t{0}, layout_.columns.size());
    const auto copy = std::ranges::find(all, i, [&](size_t output) { return CopyOf(output); });
    if (layout_.Find(name) == nullptr && copy == all.end())
      return rule.Refuse("projection",
                         fmt::format("it leaves out {:?} of the primary key; keep that, or give "
                                     "primary-keys",
                                     name));
    layout_.key.push_back(layout_.Find(name) ? name : layout_.columns[*copy].name);
  }
  return {};
}

std::optional<size_t> Transform::CopyOf(size_t output) const {
  if (outputs_.empty()) return output;
  const std::optional<size_t> input = outputs_[output].bound.copy;
  return input < shape_->columns.size() ? input : std::nullopt;
}

bool Transform::KeyFollowsSourceKey() const {
  const auto known = [&](size_t input) {
    return input >= shape_->columns.size() || std::ranges::contains(shape_->key, input);
  };
  return std::ranges::all_of(layout_.key, [&](const std::string& name) {
    const size_t output = layout_.Find(name) - layout_.columns.data();
    if (std::ranges::contains(layout_.partition, name)) return true;
    return outputs_.empty() ? known(output)
                            : std::ranges::all_of(outputs_[output].bound.inputs, known);
  });
}

std::span<const Value> Transform::Extend(const Change& change, bool old) {
  const std::span<const Value> row = old ? change.before : change.after;
  std::ranges::copy(row, extended_.begin());
  const bool update = change.op == Op::kUpdate;
  const auto [of_old, of_new] = update ? std::pair("-U", "+U") : std::pair("-D", "+I");
  extended_[row.size() + kEventType] = Value::Bytes(old ? of_old : of_new);
  extended_[row.size() + kTime] = Value::Number(change.time.time_since_epoch().count());
  return extended_;
}

Status Transform::Add(const Change& change) {
  if (!expressions_) return {};
  added_ = true;
  for (const bool old : {true, false}) {
    if ((old ? change.before : change.after).empty()) continue;
    const std::span<const Value> row = Extend(change, old);
    gathered_.clear();
    for (const size_t i : inputs_) gathered_.push_back(row[i]);
    TRY(expressions_->Add(gathered_));
  }
  return {};
}

Status Transform::Evaluate(Timestamp now) {
  if (!std::exchange(added_, false)) return {};
  next_row_ = 0;
  expressions_->SetNow(now);
  return expressions_->Evaluate();
}

Result<std::span<Value>> Transform::Project(const Change& change, bool old, Arena& arena) {
  const std::span<Value> own = old ? change.before : change.after;
  if (own.empty() || outputs_.empty()) return own;
  const std::span<const Value> row = Extend(change, old);
  const size_t number = next_row_++;
  std::string space;
  const auto value_of = [&](const Output& output) -> Result<Value> {
    if (output.bound.copy) return row[*output.bound.copy];
    if (std::ranges::any_of(output.bound.inputs, [&](size_t i) { return IsAbsent(row[i]); }))
      return kAbsent;
    const Result<Value> value = expressions_->Get(output.expression, number, space);
    if (value) return arena.Keep(*value);
    return Fail(Errc::kMalformed, "the transform of {} fails at {:.100}: {}", shape_->name,
                output.bound.sql, value.error().message);
  };
  if (filter_) {
    const Value passes = TRY(value_of(*filter_));
    if (!IsAbsent(passes) && (passes.null || passes.number == 0)) return std::span<Value>();
  }
  const std::span<Value> projected = arena.Nulls(outputs_.size());
  for (size_t i = 0; i < outputs_.size(); ++i) projected[i] = TRY(value_of(outputs_[i]));
  return projected;
}

Result<std::optional<Change>> Transform::Take(const Change& change, Arena& arena) {
  Change out{.before = TRY(Project(change, true, arena)), .time = change.time};
  out.after = TRY(Project(change, false, arena));
  if (out.after.empty() && out.before.empty()) return std::nullopt;
  if (out.after.empty() && soft_deletes_) std::swap(out.before, out.after);
  if (!out.before.empty()) out.op = out.after.empty() ? Op::kDelete : Op::kUpdate;
  return out;
}

}  // namespace freshet::cdc
