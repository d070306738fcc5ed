// Readers that each have a snapshot of their own, and are made to agree with one point of the log.

#include <boost/algorithm/hex.hpp>

#include "cdc/mysql/binlog.h"
#include "cdc/mysql/parts.h"
#include "cdc/mysql/window.h"
#include "cdc/source_text.h"
#include "cdc/type_fit.h"
#include "format/aggregation.h"
#include "sql/lexer.h"

namespace freshet::cdc::mysql {
namespace {

using enum TypeKind;

// How often it looks for an instant at which nothing is being committed.
constexpr int kTries = 50;

// Other types are sorted in one order and compared in another, or have values that are no bounds.
bool CanSplit(const Shape& shape) {
  const std::string& type = shape.natives[shape.key[0]].type;
  const TypeKind kind = shape.columns[shape.key[0]].type.kind;
  return kind != kBoolean &&
         (type.ends_with("int") || type.ends_with("char") || type.ends_with("binary") ||
          (type == "decimal" && kind == kDecimal) || kind == kDate || kind == kTimestamp);
}

std::string LiteralOf(const DataType& type, const std::string& text) {
  if (type.kind == kBinary || type.kind == kBytes) return "X'" + boost::algorithm::hex(text) + "'";
  return type.kind <= kBigInt || type.kind == kDecimal ? text : QuoteText(text);
}

std::string Where(const Shape& shape, const KeyRange& range, std::string_view below) {
  if (shape.key.empty()) return "";
  const Field& key = shape.columns[shape.key[0]];
  return range.Where(Backquoted(key.name), below,
                     [&](const std::string& bound) { return LiteralOf(key.type, bound); });
}

bool SameColumns(const Shape& a, const Shape& b) {
  const auto same = [](const Field& x, const Field& y) {
    return x.name == y.name && SameType(x.type, y.type);
  };
  return a.key == b.key && a.natives == b.natives && std::ranges::equal(a.columns, b.columns, same);
}

class Readers final : public Snapshot {
 public:
  Readers(const Spec& spec, std::stop_token stop, Connection& connection, Catalog& catalog)
      : spec_(spec), stop_(std::move(stop)), connection_(connection), catalog_(catalog) {}

  Status Open(const std::set<TableName>& wanted, size_t count) {
    std::vector<std::string> locks;
    for (const Catalog::Entry& entry : TRY(catalog_.List())) {
      if (!wanted.contains(entry.name)) continue;
      estimated_rows[entry.name] = entry.estimated_rows;
      tables[entry.name] = TRY(catalog_.Describe(entry.name));
      if (tables[entry.name]->key.empty()) locks.push_back(QuotedName(entry.name) + " READ");
    }
    while (readers_.size() < count) readers_.push_back(TRY(Connection::Open(spec_, stop_)));
    if (spec_.bounded()) return Begin().transform([](bool) {});

    bool exact = false;
    for (int i = 0; i < kTries && !exact; ++i) exact = TRY(Begin());
    if (!exact) {
      const bool locked = !locks.empty() && connection_.Run("SET lock_wait_timeout = 2") &&
                          connection_.Run(fmt::format("LOCK TABLES {}", fmt::join(locks, ", ")));
      exact = TRY(Begin());
      TRY(connection_.Run("UNLOCK TABLES"));
      if (!exact) TRY(ReadWindow(locked));
    }
    for (const auto& [name, shape] : tables) {
      if (!SameColumns(*shape, *TRY(catalog_.Describe(name))))
        return Fail(Errc::kConflict, "{} has been altered while its snapshot began", name);
    }
    return {};
  }

  Result<std::optional<std::string>> Split(size_t reader, const Shape& shape, const KeyRange& range,
                                           int64_t rows) override {
    if (!CanSplit(shape)) return std::nullopt;
    const Field& key = shape.columns[shape.key[0]];
    const std::vector<Connection::Row> found = TRY(readers_[reader]->Query(
        fmt::format("SELECT {0} FROM {1}{2} ORDER BY {0} LIMIT {3}, 1", Backquoted(key.name),
                    QuotedName(shape.name), Where(shape, range, "<"), rows - 1)));
    // A date of zeros is no bound.
    if (Arena arena;
        found.empty() || (key.type.kind >= kDate && !ReadText(key.type, *found[0][0], arena)))
      return std::nullopt;
    return found[0][0];
  }

  Status Read(size_t reader, const ShapePtr& shape, const KeyRange& range,
              Receiver& receiver) override {
    Connection& connection = *readers_[reader];
    const Window::OldRows* old_rows = window_ ? window_->OldRowsOf(shape->name) : nullptr;
    const std::vector<ColumnReader> columns = ReadersOf(*shape, spec_.source);
    TRY(connection.Visit(
        fmt::format("SELECT {} FROM {}{}",
                    fmt::join(columns | std::views::transform(&ColumnReader::Expression), ", "),
                    QuotedName(shape->name), Where(*shape, range, "<=")),
        [&](std::span<const std::string_view> texts) -> Status {
          const std::span<Value> row = receiver.arena().Nulls(texts.size());
          for (size_t i = 0; i < row.size(); ++i) {
            if (texts[i].data() == nullptr) continue;
            const Result<Value> value = columns[i].FromText(texts[i], receiver.arena());
            if (!value) TRY(receiver.Excuse(shape, i, value.error()));
            row[i] = value.value_or(Value());
          }
          if (old_rows && old_rows->contains(Window::KeyOf(*shape, row))) return {};
          return receiver.Take(shape, {Op::kInsert, {}, row});
        }));
    return old_rows ? GiveOldRows(connection, shape, range, *old_rows, receiver) : Status();
  }

 private:
  // Returns whether the readers are known to see just the transactions of `position`.
  Result<bool> Begin() {
    if (!spec_.bounded()) position = TRY(GtidsOf(connection_, "gtid_executed")).Text();
    for (const auto& reader : readers_)
      TRY(reader->Run("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY"));
    // A transaction owns its GTID from before anybody can see it until that counts as executed.
    return !spec_.bounded() && TRY(connection_.Text("SELECT @@GLOBAL.gtid_owned")).empty() &&
           TRY(GtidsOf(connection_, "gtid_executed")).Text() == position;
  }

  Status ReadWindow(bool locked) {
    const GtidSet from = TRY(GtidSet::Parse(position));
    Binlog log(TRY(Events::Open(spec_, stop_, {.after = from, .to_end = true})), from, spec_,
               catalog_, window_.emplace(tables, locked));
    while (!log.ended()) TRY(log.Read(Millis(100)));
    return {};
  }

  static Status GiveOldRows(Connection& connection, const ShapePtr& shape, const KeyRange& range,
                            const Window::OldRows& rows, Receiver& receiver) {
    for (const std::span<const Value> old : rows | std::views::values) {
      if (old.empty()) continue;
      const Value& key = old[shape->key[0]];
      if ((range.lower && TRY(AtMost(connection, *shape, key, *range.lower))) ||
          (range.upper && !TRY(AtMost(connection, *shape, key, *range.upper))))
        continue;
      const std::span<Value> row = receiver.arena().Nulls(old.size());
      std::ranges::copy(old, row.begin());
      TRY(receiver.Take(shape, {Op::kInsert, {}, row}));
    }
    return {};
  }

  const Spec& spec_;
  const std::stop_token stop_;
  Connection& connection_;
  Catalog& catalog_;
  std::vector<std::unique_ptr<Connection>> readers_;
  std::optional<Window> window_;
};

}  // namespace

Result<bool> AtMost(Connection& connection, const Shape& shape, const Value& value,
                    const std::string& bound) {
  const Field& key = shape.columns[shape.key[0]];
  if (key.type.kind == kBinary || key.type.kind == kBytes) return value.bytes <= bound;
  if (Arena arena; key.type.kind != kString && key.type.kind != kChar)
    return std::is_lteq(CompareValues(key.type, value, TRY(ReadText(key.type, bound, arena))));
  // The union gives the value the column's collation.
  return TRY(connection.Text(fmt::format(
             "SELECT k <= {} FROM (SELECT {} AS k FROM {} WHERE false UNION ALL SELECT {}) AS one",
             QuoteText(bound), Backquoted(key.name), QuotedName(shape.name),
             QuoteText(value.bytes)))) == "1";
}

Result<std::unique_ptr<Snapshot>> OpenSnapshot(const Spec& spec, const std::stop_token& stop,
                                               Connection& connection, Catalog& catalog,
                                               const std::set<TableName>& tables, size_t readers) {
  auto snapshot = std::make_unique<Readers>(spec, stop, connection, catalog);
  TRY(snapshot->Open(tables, readers));
  return snapshot;
}

}  // namespace freshet::cdc::mysql
