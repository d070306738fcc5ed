#include "cdc/flow/evolution.h"

#include "cdc/flow/strategy.h"
#include "cdc/type_fit.h"
#include "sql/text/text_values.h"

namespace freshet::cdc {
namespace {

using enum SchemaChange;

void Merge(const Layout& more, Layout& all) {
  for (const Field& column : more.columns) {
    const auto known = std::ranges::find(all.columns, column.name, &Field::name);
    if (known == all.columns.end()) {
      all.columns.push_back(column);
    } else {
      known->type = Wider(known->type, column.type);
    }
  }
}

Status CheckKey(const TableName& source, const TableName& name, const Layout& sink,
                const Layout& given) {
  const auto identity = [&](const Layout& layout) {
    std::set<std::string> columns(std::from_range, layout.key);
    for (const std::string& column : sink.partition) columns.erase(column);
    return columns;
  };
  const auto is_given = [&](const std::string& column) { return given.Find(column) != nullptr; };
  if (identity(sink) == identity(given) && std::ranges::all_of(sink.partition, is_given)) return {};
  return Fail(Errc::kInvalidTable,
              "{} has the key ({}) and the partitions ({}), but {} gives it the key ({}); give "
              "primary-keys in a transform, or drop the sink's table to have it copied anew",
              name, fmt::join(sink.key, ", "), fmt::join(sink.partition, ", "), source,
              fmt::join(given.key, ", "));
}

}  // namespace

std::string OverflowName(const std::string& column, const DataType& type) {
  DataType plain = type;
  plain.nullable = true;
  std::string suffix = LooseName(ToString(plain));
  if (suffix.ends_with('_')) suffix.pop_back();
  return column + "_" + suffix;
}

void Evolution::Expect(const TableName& source, const Layout& layout) {
  for (const TableName& name : spec_.SinksOf(source)) {
    sources_[name].insert(source);
    Merge(layout, expected_[name]);
  }
}

bool Evolution::IsShared(const TableName& sink_table) const {
  return sources_.contains(sink_table) && sources_.at(sink_table).size() > 1;
}

Result<std::optional<Layout>> Evolution::Describe(const TableName& sink_table) {
  return sink_.has_tables() ? sink_.Describe(sink_table) : progress_.LayoutOf(sink_table);
}

Result<bool> Evolution::IsLost(const TableName& source) {
  for (const TableName& name : spec_.SinksOf(source)) {
    if (TRY(sink_.Describe(name))) return false;
  }
  return true;
}

Status Evolution::Apply(const TableName& sink_table, const std::optional<Layout>& before,
                        const Layout& after, const Properties& options) {
  TRY(sink_.Apply(sink_table, before, after, options));
  if (!sink_.has_tables()) progress_.SetLayout(sink_table, after);
  return {};
}

// A column that takes the place and the type of one that has gone counts as that one, renamed.
std::vector<Evolution::Event> Evolution::Compare(const Layout& before, const Layout& after) {
  std::vector<Event> events;
  std::set<const Field*> renamed;
  for (const auto& [i, column] : std::views::enumerate(after.columns)) {
    const Field* same = before.Find(column.name);
    const Field* there = i < std::ssize(before.columns) ? &before.columns[i] : nullptr;
    if (same) {
      if (!SameType(same->type, column.type)) events.emplace_back(kAlterType, same, &column);
    } else if (there && !after.Find(there->name) && SameType(there->type, column.type)) {
      events.emplace_back(kRename, there, &column);
      renamed.insert(there);
    } else {
      events.emplace_back(kAdd, nullptr, &column);
    }
  }
  for (const Field& column : before.columns) {
    if (after.Find(column.name) == nullptr && !renamed.contains(&column))
      events.emplace_back(kDrop, &column);
  }
  return events;
}

Result<bool> Evolution::Forwards(SchemaChange kind, const std::string& what) {
  if (!spec_.forwarded.contains(kind)) {
    monitor_.Notice(fmt::format(
        "{}, and the sink is left as it is: {} is not among the schema changes that are forwarded",
        what, kind));
    return false;
  }
  if (spec_.behavior != Behavior::kException) return true;
  return Fail(Errc::kInvalidAlteration, "{}, and schema.change.behavior is exception", what);
}

Status Evolution::Tolerate(SchemaChange kind, const std::string& what, const Status& outcome) {
  if (outcome || outcome.error().code != Errc::kUnsupported) return outcome;
  const std::string text = fmt::format("{}, but {}", what, outcome.error().message);
  if (spec_.behavior == Behavior::kEvolve)
    return Fail(Errc::kInvalidAlteration,
                "{}; choose another schema.change.behavior than evolve, or exclude {}", text, kind);
  monitor_.Notice(text);
  return {};
}

Status Evolution::Evolve(const TableName& source, const TableName& sink_table, const Event& event,
                         Layout& layout) {
  const Field& column = event.after ? *event.after : *event.before;
  const std::string what = fmt::format(
      "column {:?} of {} {}", column.name, source,
      std::array<std::string, 4>{
          "has been added", "has become " + ToString(column.type), "has been dropped",
          fmt::format("has been renamed from {:?}",
                      event.before ? event.before->name : "")}[std::to_underlying(event.kind)]);
  if (!TRY(Forwards(event.kind, what))) return {};

  // Otherwise columns stay, and types only grow.
  const bool exact = spec_.behavior != Behavior::kLenient && !IsShared(sink_table);
  const auto attempt = [&](const std::function<void(std::vector<Field>&)>& change) {
    Layout changed = layout;
    change(changed.columns);
    return Apply(sink_table, layout, changed, {}).transform([&] { layout = changed; });
  };
  const auto named = [](std::vector<Field>& columns, const std::string& name) {
    return std::ranges::find(columns, name, &Field::name);
  };
  const auto add = [&](const Field& more) {
    return Tolerate(event.kind, what, attempt([&](auto& columns) { columns.push_back(more); }));
  };

  if (const bool goes = event.kind == kDrop || event.kind == kRename;
      goes && exact && layout.Find(event.before->name) &&
      !std::ranges::contains(layout.key, event.before->name)) {
    TRY(Tolerate(event.kind, what, attempt([&](auto& columns) {
                   const auto next = columns.erase(named(columns, event.before->name));
                   if (event.after && !layout.Find(column.name)) columns.insert(next, column);
                 })));
  }
  if (!event.after) return {};
  if (!layout.Find(column.name)) return add(column);
  const DataType held = layout.Find(column.name)->type;
  if (SameType(held, column.type) || (Fits(column.type, held) && (!exact || sink_.has_tables())))
    return {};
  const Status retyped = attempt([&](auto& columns) {
    named(columns, column.name)->type = exact ? column.type : Wider(held, column.type);
  });
  if (retyped || spec_.behavior != Behavior::kLenient ||
      std::ranges::contains(layout.key, column.name))
    return Tolerate(event.kind, what, retyped);
  const Field overflow{OverflowName(column.name, column.type), column.type};
  monitor_.Notice(
      fmt::format("{}. Its values now go to {:?} of {}, and to the old column if they fit", what,
                  overflow.name, sink_table));
  return layout.Find(overflow.name) ? Status() : add(overflow);
}

Result<DestinationPtr> Evolution::Open(const TableName& source, const TableName& sink_table,
                                       const Layout* before, const Layout& after,
                                       const Properties& options) {
  sources_[sink_table].insert(source);
  std::optional<Layout> layout = TRY(Describe(sink_table));
  if (!layout && before && sink_.has_tables()) {
    if (TRY(IsLost(source)))
      return Fail(Errc::kTableMissing, "table {} has been dropped", sink_table);
    monitor_.Notice(
        fmt::format("table {} is new, and gets only the later changes of {}", sink_table, source));
  }
  if (!layout) {
    layout = after;
    if (!sink_.has_tables()) layout->partition.clear();
    if (const auto others = expected_.extract(sink_table)) Merge(others.mapped(), *layout);
    TRY(Strategy::Check(spec_, sink_table, *layout));
    TRY(Apply(sink_table, std::nullopt, *layout, options));
    return sink_.Open(sink_table, *layout);
  }
  TRY(CheckKey(source, sink_table, *layout, after));
  // A new table is compared with what it finds, which may have more than it needs.
  Layout found = after;
  std::erase_if(found.columns, [&](const Field& column) { return !layout->Find(column.name); });
  for (Field& column : found.columns) {
    if (const DataType& held = layout->Find(column.name)->type; !Fits(column.type, held))
      column.type = held;
  }
  for (const Event& event : Compare(before ? *before : found, after))
    TRY(Evolve(source, sink_table, event, *layout));
  return sink_.Open(sink_table, *layout);
}

Status Evolution::Truncate(const TableName& source, const Destination& to,
                           SinkTransaction& transaction) {
  const std::string what = fmt::format("{} has been emptied by TRUNCATE", source);
  if (!TRY(Forwards(kTruncate, what))) return {};
  return Tolerate(kTruncate, what,
                  IsShared(to.name)
                      ? Fail(Errc::kUnsupported, "{} has the rows of other tables too", to.name)
                      : transaction.Truncate(to));
}

Status Evolution::Drop(const TableName& source) {
  const std::string what = fmt::format("table {} has been dropped or renamed", source);
  const bool forwards = TRY(Forwards(kDropTable, what));
  for (const TableName& name : spec_.SinksOf(source)) {
    const bool shared = IsShared(name);
    sources_[name].erase(source);
    if (!forwards) continue;
    if (shared) {
      monitor_.Notice(fmt::format("{}, but its rows stay in {}, which others share", what, name));
      continue;
    }
    TRY(Tolerate(kDropTable, what, sink_.Drop(name)));
    progress_.SetLayout(name, std::nullopt);
    expected_.erase(name);
  }
  return {};
}

}  // namespace freshet::cdc
