// Readers that all import the snapshot of one slot's making, and so agree with the log to the row.

#include "cdc/postgres/parts.h"
#include "cdc/postgres/values.h"
#include "sql/lexer.h"

namespace freshet::cdc::postgres {
namespace {

std::string_view Unescaped(std::string_view field, Arena& arena) {
  std::string text;
  for (size_t i = 0; i < field.size(); ++i) {
    const bool escaped = field[i] == '\\' && i + 1 < field.size();
    if (escaped) ++i;
    const size_t code =
        escaped ? std::string_view("btnvfr").find(field[i]) : std::string_view::npos;
    text += code == std::string_view::npos ? field[i] : static_cast<char>('\b' + code);
  }
  return arena.Keep(text);
}

// One line of COPY's text format, without its end.
Status ReadLine(const ShapePtr& shape, std::string_view line, Receiver& receiver) {
  Arena& arena = receiver.arena();
  const std::span<Value> row = arena.Nulls(shape->columns.size());
  const bool plain = !line.contains('\\');
  line = arena.Keep(line);
  for (size_t i = 0; i < row.size(); ++i) {
    const std::string_view field = line.substr(0, line.find('\t'));
    line.remove_prefix(std::min(field.size() + 1, line.size()));
    if (plain || field != "\\N")
      TRY(ReadColumn(shape, i, plain || !field.contains('\\') ? field : Unescaped(field, arena),
                     receiver, row[i]));
  }
  return receiver.Take(shape, {Op::kInsert, {}, row});
}

class Readers final : public Snapshot {
 public:
  Status Open(const Spec& spec, const std::stop_token& stop, const std::set<TableName>& wanted,
              size_t count, bool make_slot) {
    using enum Connection::Kind;
    const auto exporter = TRY(Connection::Open(spec, stop, spec.bounded() ? kPlain : kReplication));
    const std::string begin = "BEGIN ISOLATION LEVEL REPEATABLE READ READ ONLY;";
    std::string name;
    if (spec.bounded()) {
      name = TRY(exporter->Text(begin + "SELECT pg_export_snapshot()"));
    } else {
      const std::string slot =
          make_slot ? QuoteName(spec.source.Text("slot.name"))
                    : "freshet_" + TRY(exporter->Text("SELECT pg_backend_pid()")) + " TEMPORARY";
      const Connection::Row made = TRY(exporter->Query("CREATE_REPLICATION_SLOT " + slot +
                                                       " LOGICAL pgoutput EXPORT_SNAPSHOT"))
                                       .at(0);
      position = *made.at(1);
      name = *made.at(2);
    }
    while (readers_.size() < count) {
      readers_.push_back(TRY(Connection::Open(spec, stop)));
      TRY(readers_.back()->Run(begin + "SET TRANSACTION SNAPSHOT " + QuoteText(name)));
    }
    Catalog catalog(*readers_.front(), spec);
    std::vector<Relation> relations = TRY(catalog.Relations());
    std::erase_if(relations,
                  [&](const Relation& relation) { return !wanted.contains(relation.name); });
    for (const Relation& relation : relations) {
      estimated_rows[relation.name] = relation.estimated_rows;
      from_[relation.name] = (relation.partitioned ? "" : "ONLY ") + relation.quoted;
    }
    for (const ShapePtr& shape : TRY(catalog.Shapes(relations))) tables[shape->name] = shape;
    return {};
  }

  Result<std::optional<std::string>> Split(size_t reader, const Shape& shape, const KeyRange& range,
                                           int64_t rows) override {
    // A time may have been rounded.
    if (!HasLiterals(shape, shape.key[0]) ||
        shape.columns[shape.key[0]].type.kind == TypeKind::kTime)
      return std::nullopt;
    // The bound must be below the range's own, which the database alone can tell.
    const std::string key = QuoteName(shape.columns[shape.key[0]].name);
    const std::vector<Connection::Row> found = TRY(readers_[reader]->Query(
        fmt::format("SELECT {0} FROM {1}{2} ORDER BY {0} OFFSET {3} LIMIT 1", key,
                    from_.at(shape.name), Where(shape, range, "<"), rows - 1)));
    return found.empty() ? std::nullopt : found[0][0];
  }

  Status Read(size_t reader, const ShapePtr& shape, const KeyRange& range,
              Receiver& receiver) override {
    Connection& connection = *readers_[reader];
    TRY(connection.Run(fmt::format("COPY (SELECT {} FROM {}{}) TO STDOUT",
                                   fmt::join(shape->columns | std::views::transform(&Field::name) |
                                                 std::views::transform(QuoteName),
                                             ", "),
                                   from_.at(shape->name), Where(*shape, range, "<="))));
    while (const std::optional<std::string_view> line = TRY(connection.Receive(Millis(1000)))) {
      if (!line->empty()) TRY(ReadLine(shape, line->substr(0, line->size() - 1), receiver));
    }
    // TRUNCATE and a rewriting ALTER TABLE leave an older snapshot no rows.
    if (TRY(connection.Text(fmt::format(
            "SELECT count(*) FROM pg_class WHERE oid IN (SELECT {0} UNION SELECT relid FROM "
            "pg_partition_tree({0})) AND relkind = 'r' AND (relfilenode IS DISTINCT FROM "
            "pg_relation_filenode(oid) OR {1}::regclass <> {0})",
            shape->detail + "::oid", QuoteText(QuotedName(shape->name))))) == "0")
      return {};
    return Fail(Errc::kConflict, "table {} has been rewritten since the snapshot began",
                shape->name);
  }

 private:
  static std::string Where(const Shape& shape, const KeyRange& range, std::string_view below) {
    return shape.key.empty()
               ? ""
               : range.Where(QuoteName(shape.columns[shape.key[0]].name), below, QuoteText);
  }

  std::vector<std::unique_ptr<Connection>> readers_;
  std::map<TableName, std::string> from_;
};

}  // namespace

Result<std::unique_ptr<Snapshot>> OpenSnapshot(const Spec& spec, const std::stop_token& stop,
                                               const std::set<TableName>& tables, size_t readers,
                                               bool make_slot) {
  auto snapshot = std::make_unique<Readers>();
  TRY(snapshot->Open(spec, stop, tables, readers, make_slot));
  return snapshot;
}

}  // namespace freshet::cdc::postgres
