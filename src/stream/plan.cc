#include "stream/plan.h"

#include <fmt/ranges.h>

#include <ranges>

#include "catalog/retraction.h"
#include "stream/source.h"

namespace freshet::stream {
namespace {

BoundExpression As(BoundExpression expression, const Field& wanted) {
  if (!HoldsAlike(expression.field.type, wanted.type)) expression.copy.reset();
  expression.field = wanted;
  return expression;
}

Result<size_t> FindColumn(const Relation& relation, const std::string& name) {
  if (const std::optional<size_t> found = FindField(relation.schema.columns, name)) return *found;
  return Fail(Errc::kMalformed, "{} has no column {:.200?}", relation.path, name);
}

Result<std::vector<BoundExpression>> ValuesOf(const Plan& plan, const Relation& sink,
                                              std::span<const std::string> names) {
  std::vector<BoundExpression> values;
  for (const std::string& name : names) {
    const std::optional<BoundExpression>& value = plan.values[*sink.schema.Find(name)];
    if (!value)
      return Fail(Errc::kMalformed, "column '{}' is in the key of {}, and so needs a value", name,
                  sink.path);
    values.push_back(*value);
  }
  return values;
}

// A table or a changelog has its key already.
Status CheckPartitioning(const BoundSelect& select, const Plan& plan, const Relation& sink) {
  const auto agrees = [&](std::span<const std::string> names) {
    const auto values = ValuesOf(plan, sink, names);
    return values && std::ranges::is_permutation(*values, select.partition_by, {},
                                                 &BoundExpression::sql, &BoundExpression::sql);
  };
  if (select.partition_by.empty() || agrees(sink.bucket_key) || agrees(sink.schema.primary_key))
    return {};
  const auto& key = sink.in_topic() ? sink.schema.primary_key : sink.bucket_key;
  return Fail(
      Errc::kMalformed,
      "PARTITION BY cannot change the key of {}, which {}; make another with CREATE STREAM ... AS",
      sink.path, key.empty() ? "has none" : fmt::format("is ({})", fmt::join(key, ", ")));
}

// Whether a part of the sink's key is that input, in a type that keeps its values distinct.
bool KeepsInput(const BoundSelect& select, const Plan& plan, size_t input) {
  const DataType& from = plan.inputs.fields[input].type;
  return std::ranges::any_of(plan.key, [&](const BoundExpression& part) {
    const std::optional<size_t> item = select.ItemOf(part);
    const DataType& to = part.field.type;
    return item && select.items[*item].copy == input &&
           (HoldsAlike(from, to) || (IsInteger(from) && IsInteger(to)) ||
            (to.kind == TypeKind::kString && (IsInteger(from) || from.kind == TypeKind::kChar)));
  });
}

// None if each source row has a sink key of its own for life, so that no state is needed.
std::vector<size_t> IdentityOf(const BoundSelect& select, const Plan& plan,
                               const Relation& source) {
  if (!plan.retracts || plan.keeps_key) return {};
  std::vector<size_t> identity;
  identity.reserve(source.schema.primary_key.size());
  for (const std::string& name : source.schema.primary_key)
    identity.push_back(*source.schema.Find(name));
  if (!plan.key_follows) return identity;
  const auto kept = [&](size_t input) { return KeepsInput(select, plan, input); };
  const bool steady = std::ranges::none_of(plan.key, &BoundExpression::varies);
  if (steady && std::ranges::all_of(identity, kept)) return {};
  // A tombstone has its record's key, but need not have the columns of the primary key.
  if (const std::optional<size_t> rowkey = plan.inputs.rowkey;
      rowkey && std::ranges::any_of(
                    plan.key, [&](const auto& part) { return part.inputs.contains(*rowkey); }))
    return steady && kept(*rowkey) ? std::vector<size_t>() : std::vector{*rowkey};
  return identity;
}

}  // namespace

bool HoldsAlike(const DataType& a, const DataType& b) {
  return std::tie(a.kind, a.length, a.precision, a.scale) ==
             std::tie(b.kind, b.length, b.precision, b.scale) &&
         std::ranges::equal(a.children, b.children, [](const Field& x, const Field& y) {
           return x.name == y.name && HoldsAlike(x.type, y.type);
         });
}

Status CheckSinkFollows(const Catalog& catalog, const QueryDefinition& query, const Plan& plan) {
  if (!plan.retracts || query.sink.in_topic()) return {};
  const auto table = TRY(TableOf(catalog, query.sink));
  std::vector<size_t> written;
  for (const auto& [position, value] : std::views::enumerate(plan.values)) {
    if (value) written.push_back(position);
  }
  if (const Status retracts = CheckRetracts(*table, written); !retracts)
    return Fail(retracts.error().code,
                "{}; write to a keyed table without a merge engine, which a rollup can aggregate, "
                "or read __change to get each change as a row",
                retracts.error().message);
  if (!plan.needs_state() || table->options.sequence_column.empty()) return {};
  return Fail(Errc::kInvalidConfig,
              "table {} cannot follow a source that has another key, as its sequence column '{}' "
              "would refuse a row that takes over the key of a later one",
              table->path, table->options.sequence_column);
}

Result<std::vector<size_t>> TargetsOf(const Relation& sink, std::span<const std::string> targets) {
  std::vector<size_t> positions;
  for (const std::string& name : targets) {
    const size_t position = TRY(FindColumn(sink, name));
    if (std::ranges::contains(positions, position))
      return Fail(Errc::kMalformed, "column '{}' is given twice", name);
    positions.push_back(position);
  }
  for (const auto& [position, column] : std::views::enumerate(sink.schema.columns)) {
    if (targets.empty() && column.name != sink.schema.auto_increment_column)
      positions.push_back(position);
  }
  return positions;
}

Result<std::optional<size_t>> TimeColumnOf(const Schema& schema, const Properties& options) {
  if (!options.contains("timestamp")) return std::nullopt;
  const std::optional<size_t> column = FindField(schema.columns, options.at("timestamp"));
  if (column && (schema.columns[*column].type.kind == TypeKind::kBigInt ||
                 IsTimestamp(schema.columns[*column].type)))
    return column;
  return Fail(Errc::kInvalidConfig,
              "'timestamp': {:.200?} is not a column of timestamps, or a BIGINT of milliseconds",
              options.at("timestamp"));
}

std::vector<BoundExpression> KeyOf(const BoundSelect& select, const Relation& source) {
  if (!select.partition_by.empty() || select.drops_key) return select.partition_by;
  std::vector<BoundExpression> key;
  for (const std::string& name : source.keyed() ? source.schema.primary_key : source.bucket_key) {
    const size_t column = *source.schema.Find(name);
    const auto item =
        std::ranges::find(select.items, std::optional(column), &BoundExpression::copy);
    key.push_back(
        item != select.items.end()
            ? *item
            : BoundExpression{source.schema.columns[column], QuoteName(name), column, {column}});
  }
  return key;
}

Result<Plan> Plan::Make(Sql& sql, const QueryDefinition& query) {
  Parser parser(query.select);
  return Make(TRY(BoundSelect::Bind(sql, query.source, TRY(ParseSelect(parser, "")))), query);
}

Result<Plan> Plan::Make(BoundSelect select, const QueryDefinition& query) {
  const Relation& source = query.source;
  const Relation& sink = query.sink;
  const bool key_is_columns = sink.keyed() || !sink.in_topic();
  if (query.made_sink && key_is_columns) select.AddKeyToItems();
  const std::optional<size_t> time_column = TRY(TimeColumnOf(source.schema, query.options));
  Plan plan{.inputs = select.inputs,
            .time_column = time_column,
            .filter = select.filter,
            .keyed_sink = sink.keyed()};
  const std::vector<size_t> targets = TRY(TargetsOf(sink, query.targets));
  if (targets.size() != select.items.size())
    return Fail(Errc::kMalformed, "{} columns of {} are written, but the query has {}",
                targets.size(), sink.path, select.items.size());
  plan.values.resize(sink.schema.columns.size());
  for (const auto& [position, item] : std::views::zip(targets, select.items))
    plan.values[position] = As(item, sink.schema.columns[position]);

  const bool same_key = select.partition_by.empty() && !select.drops_key;
  plan.keeps_key = same_key && source.in_topic() && sink.in_topic() &&
                   (!sink.keyed() || (query.made_sink && source.keyed()));
  if (key_is_columns) {
    TRY(CheckPartitioning(select, plan, sink));
    plan.key = TRY(ValuesOf(plan, sink, sink.schema.primary_key));
    for (const std::string& name : sink.schema.primary_key)
      plan.key_columns.push_back(*sink.schema.Find(name));
  } else {
    plan.key = KeyOf(select, source);
  }
  if (const std::vector<Field> declared = sink.KeyFields(); sink.key_type && !plan.key.empty()) {
    if (declared.size() == plan.key.size()) {
      for (auto&& [part, field] : std::views::zip(plan.key, declared)) part = As(part, field);
    } else if (plan.keeps_key && !sink.keyed()) {
      plan.key.clear();
    } else {
      return Fail(Errc::kMalformed, "the key of {} has {} columns, but the query's has {}",
                  sink.path, declared.size(), plan.key.size());
    }
  }

  const auto in_source_key = [&](size_t input) {
    return input == plan.inputs.rowkey ||
           std::ranges::contains(source.schema.primary_key, plan.inputs.fields[input].name);
  };
  plan.key_follows =
      plan.keeps_key ||
      (source.keyed() && (sink.keyed() || (same_key && sink.in_topic())) &&
       std::ranges::all_of(
           plan.key | std::views::transform(&BoundExpression::inputs) | std::views::join,
           in_source_key));
  plan.retracts = source.keyed() && sink.keyed() && !plan.inputs.change;
  plan.filter_varies =
      plan.filter &&
      (plan.filter->varies || std::ranges::any_of(plan.filter->inputs, [&](size_t input) {
         return input == plan.inputs.rowtime || input == plan.inputs.rowmeta;
       }));
  plan.identity = IdentityOf(select, plan, source);
  return plan;
}

std::vector<Field> Plan::KeyFields() const {
  return {std::from_range, key | std::views::transform(&BoundExpression::field)};
}

}  // namespace freshet::stream
