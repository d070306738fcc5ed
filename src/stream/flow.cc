#include "stream/flow.h"

#include <boost/algorithm/string/predicate.hpp>
#include <ranges>

#include "format/row.h"

namespace freshet::stream {
namespace {

using enum ChangeType;

static_assert(Chunk::kMaxRecords <= RowExpressions::kMaxRows);

}  // namespace

Result<std::unique_ptr<Flow>> Flow::Open(Sql& sql, const Relation& source, Plan plan,
                                         RowFormat format, Writer& writer, FaultHandler on_fault) {
  std::unique_ptr<Flow> flow(
      new Flow(sql, source, std::move(plan), format, writer, std::move(on_fault)));
  TRY(flow->Compile(sql));
  return flow;
}

Status Flow::Compile(Sql& sql) {
  std::vector<RowExpressions::Expression> compiled;
  std::set<size_t> read;
  const auto term = [&](const std::optional<BoundExpression>& expression,
                        bool of_key = false) -> Term {
    if (!expression) return {};
    if (expression->copy) return {.input = expression->copy};
    read.insert_range(expression->inputs);
    // A key that is also a column must be the same, even if it is random.
    const auto same = std::ranges::find_if(compiled, [&](const auto& earlier) {
      return of_key && earlier.sql == expression->sql &&
             ToString(*earlier.type) == ToString(expression->field.type);
    });
    const size_t number = same - compiled.begin();
    if (same == compiled.end())
      compiled.push_back({.sql = expression->sql, .type = expression->field.type, .strict = true});
    return {.compiled = number, .name = expression->field.name};
  };
  if (plan_.filter) filter_.push_back(term(plan_.filter));
  for (const auto& value : plan_.values) values_.push_back(term(value));
  for (const BoundExpression& part : plan_.key) key_.push_back(term(part, true));
  copies_row_ = std::ranges::equal(values_, std::views::iota(size_t{0}, values_.size()),
                                   std::equal_to(), &Term::input);
  row_.resize(values_.size());
  key_values_.resize(key_.size());
  if (compiled.empty()) return {};

  // The expressions know columns whose names differ only in letter case by their order.
  for (const auto& [input, field] : std::views::enumerate(plan_.inputs.fields)) {
    const auto is_alike = [&](size_t other) {
      return boost::iequals(field.name, plan_.inputs.fields[other].name);
    };
    if (std::ranges::any_of(read, is_alike)) fed_.push_back(input);
  }
  if (fed_.empty()) fed_.push_back(0);
  std::vector<Field> inputs;
  for (const size_t input : fed_)
    inputs.emplace_back(plan_.inputs.fields[input]).type.nullable = true;
  expressions_ = TRY(RowExpressions::Compile(sql, std::move(inputs), compiled, format_, "UTC"));
  return {};
}

ReadRequest Flow::Request(Positions from) {
  const size_t width = source_.schema.columns.size();
  ReadRequest request{
      .from = std::move(from),
      .format = format_,
      .more_columns = plan_.inputs.fields.size() - width,
      .with_key = plan_.inputs.rowkey.has_value(),
      .follow_moves = !plan_.inputs.change && (plan_.keyed_sink || plan_.key_follows)};
  // A state is committed during a long snapshot, and must hear of the deletes of what it has then.
  if (plan_.needs_state()) request.start = ChangeReader::Start::kWholeLog;
  const auto is_copy = [&](const Term& term) { return term.input && *term.input < width; };
  if (!plan_.needs_state() && filter_.empty() && std::ranges::all_of(values_, is_copy))
    request.take_columns = std::bind_front(&Flow::TakeColumns, this);
  return request;
}

Result<bool> Flow::TakeColumns(const ChangedRows& changes) {
  const auto is_insert = [](char kind) { return static_cast<ChangeType>(kind) <= kInsert; };
  if (!std::ranges::all_of(changes.kinds, is_insert)) return false;
  const ArrowLayout& layout = *changes.rows.layout;
  std::vector<ArrowView::Node> columns;
  for (const Term& term : values_) {
    const size_t first = layout.column_nodes[RowShape::kFirstColumn + *term.input];
    if (changes.rows.nodes[first].length == 0) return false;
    columns.append_range(
        std::span(changes.rows.nodes).subspan(first, layout.nodes[first].end - first));
  }
  if (!TRY(writer_.AddColumns(columns, changes.count))) return false;
  counts.read += static_cast<int64_t>(changes.count);
  counts.written += static_cast<int64_t>(changes.count);
  return true;
}

Status Flow::Prepare(Chunk& chunk) {
  const Inputs& inputs = plan_.inputs;
  if (!expressions_ && !plan_.time_column && inputs.fields.size() == source_.schema.columns.size())
    return {};
  std::vector<Value> fed(fed_.size());
  std::string meta;
  for (const auto& [i, record] : std::views::enumerate(chunk.records)) {
    const std::span<Value> row = chunk.Row(i);
    if (plan_.time_column && !row[*plan_.time_column].null)
      record.time = Timestamp(Millis(row[*plan_.time_column].number));
    if (inputs.rowtime)
      row[*inputs.rowtime] = Value::Number(record.time.time_since_epoch().count());
    if (inputs.change) row[*inputs.change] = Value::Bytes(format_as(record.change));
    if (inputs.rowmeta) {
      meta.clear();
      EncodeRow(format_, inputs.fields[*inputs.rowmeta].type.children,
                std::array{Value::Bytes(source_.in_topic() ? source_.topic : source_.path.table),
                           Value::Number(record.partition.bucket),
                           Value::Number(format_as(record.offset))},
                meta);
      row[*inputs.rowmeta] = Value::Bytes(chunk.arena.Keep(meta));
    }
    if (!expressions_) continue;
    for (auto&& [value, input] : std::views::zip(fed, fed_)) value = row[input];
    TRY(expressions_->Add(fed));
  }
  if (!expressions_) return {};
  expressions_->SetNow(clock_.Now());
  return expressions_->Evaluate();
}

Result<size_t> Flow::Take(Chunk& chunk) {
  TRY(Prepare(chunk));
  if (rekeyer_) TRY(Prefetch(chunk));
  for (size_t i = 0; i < chunk.size(); ++i, ++counts.read) {
    // A tombstone's key need not be read if its bytes are passed on, or if it deletes no row.
    const bool needs_key = source_.keyed() && (!plan_.keeps_key || plan_.inputs.change);
    const bool unread = chunk.faults.contains(i) && (!chunk.records[i].tombstone || needs_key);
    const Status status =
        unread ? Fail(Errc::kMalformed, "{}", chunk.faults.at(i)) : Pass(chunk, i);
    if (status) continue;
    if (!IsRecordFault(status.error())) return std::unexpected(status.error());
    if (!TRY(on_fault_(chunk.records[i], status.error().message))) return i;
    ++counts.skipped;
  }
  return chunk.size();
}

Status Flow::Evaluate(std::span<Term> terms, Chunk& chunk, size_t record, std::span<Value> values) {
  const std::span<const Value> row = chunk.Row(record);
  for (size_t i = 0; i < terms.size(); ++i) {
    Term& term = terms[i];
    if (term.input) values[i] = row[*term.input];
    if (!term.compiled) continue;
    const Result<Value> value = expressions_->Get(*term.compiled, record, term.space);
    if (!value)
      return Fail(Errc::kMalformed, "{}: {}",
                  term.name.empty() ? "WHERE" : fmt::format("column '{}'", term.name),
                  value.error().message);
    values[i] = *value;
  }
  return {};
}

Result<bool> Flow::Passes(Chunk& chunk, size_t record) {
  Value truth = Value::Number(1);
  TRY(Evaluate(filter_, chunk, record, {&truth, 1}));
  return !truth.null && truth.number != 0;
}

bool Flow::Overwritten(Chunk& chunk, size_t record) {
  if (record + 1 == chunk.size() || chunk.records[record + 1].change != kUpdateAfter ||
      !Passes(chunk, record + 1).value_or(false) || !Evaluate(key_, chunk, record, key_values_))
    return false;
  const std::vector<Value> before(std::from_range,
                                  key_values_ | std::views::transform([&](const Value& value) {
                                    return chunk.arena.Keep(value);
                                  }));

  return Evaluate(key_, chunk, record + 1, key_values_) && before == key_values_;
}

Status Flow::CheckKeyNotNull() const {
  for (const auto& [part, value] : std::views::zip(plan_.key, key_values_)) {
    if (value.null)
      return Fail(Errc::kMalformed,
                  "column '{}' is null, but is in the sink's key; WHERE can leave such rows out",
                  part.field.name);
  }
  return {};
}

Result<bool> Flow::FindKey(Chunk& chunk, size_t record) {
  if (!TRY(Passes(chunk, record))) return false;
  TRY(Evaluate(key_, chunk, record, key_values_));
  TRY(CheckKeyNotNull());
  return true;
}

Result<std::span<const Value>> Flow::RowOf(Chunk& chunk, size_t record) {
  if (copies_row_) return chunk.Row(record).first(row_.size());
  TRY(Evaluate(values_, chunk, record, row_));
  return row_;
}

Status Flow::Prefetch(Chunk& chunk) {
  std::vector<Rekeyer::Upcoming> changes;
  for (size_t i = 0; i < chunk.size(); ++i) {
    const ChangeType change = chunk.records[i].change;
    if (change == kUpdateBefore) continue;
    Rekeyer::Upcoming upcoming{rekeyer_->IdOfRow(chunk.Row(i))};
    if (upcoming.row.empty()) continue;
    if (change != kDelete && FindKey(chunk, i).value_or(false))
      upcoming.key = rekeyer_->IdOfKey(key_values_);
    changes.push_back(std::move(upcoming));
  }
  return rekeyer_->Prefetch(changes);
}

Status Flow::Rekey(Chunk& chunk, size_t record) {
  const Record& origin = chunk.records[record];
  const std::string row = rekeyer_->IdOfRow(chunk.Row(record));
  if (row.empty()) {
    if (!origin.tombstone || origin.key)
      return Fail(Errc::kMalformed, "its primary key has a null");
    ++counts.skipped;
    return {};
  }
  if (origin.change == kUpdateBefore || origin.change == kDelete) {
    if (TRY(rekeyer_->IsMember(row)))
      return origin.change == kDelete ? rekeyer_->Leave(origin, row) : Status();
    // A state that was built from rowsets lacks the rows that later changes had replaced by then.
    return !origin.tombstone && FindKey(chunk, record).value_or(false)
               ? rekeyer_->DeleteIfUnused(origin, key_values_)
               : Status();
  }
  // Even a bad record shows that its row has lost the key that it had.
  const Result<bool> keyed = FindKey(chunk, record);
  TRY(rekeyer_->Leave(origin, row, keyed.value_or(false) ? rekeyer_->IdOfKey(key_values_) : ""));
  if (!TRY(auto(keyed))) return {};
  return rekeyer_->Join(origin, row, key_values_, TRY(RowOf(chunk, record)));
}

Status Flow::Pass(Chunk& chunk, size_t record) {
  if (rekeyer_) return Rekey(chunk, record);
  const Record& origin = chunk.records[record];
  // A query that reads what the change is gets each as a row.
  const bool as_row = plan_.inputs.change && source_.keyed();
  const ChangeType change = as_row ? kAppend : origin.change;
  if (origin.tombstone && !as_row) {
    if (plan_.key_follows) return Write(chunk, record, true, false);
    ++counts.skipped;
    return {};
  }
  if (change == kUpdateBefore && !plan_.keyed_sink) return {};
  if (plan_.retracts && (change == kUpdateBefore || change == kDelete)) {
    // An old image is never a bad record: an earlier version of its row may be in the sink.
    const bool absent = !plan_.filter_varies && !Passes(chunk, record).value_or(true);
    if (absent || (change == kUpdateBefore && Overwritten(chunk, record))) return {};
    return Write(chunk, record, true, RowOf(chunk, record).has_value());
  }
  if (!filter_.empty() && !TRY(Passes(chunk, record))) {
    // Without its old image, the row may have been in the sink until now.
    const bool blind = change == kUpdateAfter &&
                       (record == 0 || chunk.records[record - 1].change != kUpdateBefore);
    return blind && plan_.keyed_sink && plan_.key_follows ? Write(chunk, record, true, false)
                                                          : Status();
  }
  if (change == kDelete && !plan_.keyed_sink && !plan_.key_follows) {
    ++counts.skipped;
    return {};
  }
  return Write(chunk, record, change == kDelete, true);
}

Status Flow::Write(Chunk& chunk, size_t record, bool remove, bool whole) {
  const Record& origin = chunk.records[record];
  TRY(Evaluate(key_, chunk, record, key_values_));
  const bool keyless =
      !(plan_.keeps_key && origin.key) && std::ranges::any_of(key_values_, &Value::null);
  // A tombstone with a key stands for a row, even if the key does not give the sink's.
  if (keyless && remove && !(plan_.retracts && origin.key)) {
    ++counts.skipped;
    return {};
  }
  if (keyless && plan_.keyed_sink) return CheckKeyNotNull();
  std::span<const Value> row = row_;
  if (whole) {
    row = TRY(RowOf(chunk, record));
  } else {
    std::ranges::fill(row_, Value());
    for (const auto& [column, value] : std::views::zip(plan_.key_columns, key_values_))
      row_[column] = value;
  }
  TRY(writer_.Add({origin, row, key_values_, plan_.keeps_key, remove}));
  ++counts.written;
  return {};
}

}  // namespace freshet::stream
