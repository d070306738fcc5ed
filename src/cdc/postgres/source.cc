#include "base/background.h"
#include "base/bytes.h"
#include "cdc/postgres/parts.h"
#include "cdc/postgres/values.h"
#include "format/aggregation.h"
#include "sql/lexer.h"

namespace freshet::cdc {
namespace postgres {
namespace {

constexpr auto kStartAnew =
    "To copy everything anew, drop the pipeline and the sink's tables, and submit it again";

class Database final : public Source {
 public:
  Database(const Spec& spec, std::stop_token stop, std::unique_ptr<Connection> connection)
      : spec_(spec),
        stop_(std::move(stop)),
        connection_(std::move(connection)),
        catalog_(*connection_, spec) {}

  Result<std::vector<Finding>> Check() override { return CheckDatabase(*connection_, spec_); }

  Result<std::vector<ShapePtr>> Tables() override {
    relations_ = TRY(catalog_.Relations());
    return catalog_.Shapes(relations_);
  }

  Status Prepare(const std::optional<Position>& saved, std::span<const ShapePtr> known) override {
    slot_ = TRY(FindSlot(*connection_, spec_));
    const char* fate =
        slot_ && slot_->lost ? "has been invalidated" : "has been moved on, or made again";
    if (saved && (!slot_ || slot_->lost || slot_->confirmed > ParseLsn(*saved)))
      return Fail(Errc::kOffsetOutOfRange, "the slot {} {}, so the changes since {} are lost. {}",
                  spec_.source.Text("slot.name"), slot_ ? fate : "is gone", *saved, kStartAnew);
    std::map<std::string, std::string> held;
    const std::vector<std::string> names = PublicationsOf(spec_);
    for (const Connection::Row& row : TRY(connection_->Query(
             fmt::format("SELECT relid, pubname FROM pg_publication, "
                         "pg_get_publication_tables(pubname) WHERE pubname IN ({})",
                         fmt::join(names | std::views::transform(QuoteText), ", ")))))
      held[*row[0]] = *row[1];
    std::set<std::string> followed;
    for (const ShapePtr& shape : known) followed.insert(shape->detail);
    for (const Relation& table : relations_) {
      published_[table.oid] = table.identified;
      if (table.has_primary_key && !table.identified)
        return Fail(Errc::kInvalidConfig,
                    "the replica identity of {} is not its primary key; run ALTER TABLE {} REPLICA "
                    "IDENTITY DEFAULT",
                    table.name, table.quoted);
      if (held.contains(table.oid)) continue;
      if (followed.contains(table.oid))
        return Fail(Errc::kOffsetOutOfRange,
                    "the publication {} no longer has {}, whose changes are lost. {}",
                    names.front(), table.name, kStartAnew);
      if (HasOwnPublication(spec_))
        return Fail(Errc::kInvalidConfig,
                    "the publication lacks a table; run ALTER PUBLICATION {} ADD TABLE {}",
                    QuoteName(names.front()), table.quoted);
    }
    return HasOwnPublication(spec_) ? Status() : Publish(std::move(held));
  }

  Result<Position> Start() override {
    if (slot_ && spec_.startup == "committed_offset") return LsnText(slot_->confirmed);
    return TRY(OpenSnapshot({}, 1))->position;
  }

  Result<std::unique_ptr<Snapshot>> OpenSnapshot(const std::set<TableName>& tables,
                                                 size_t readers) override {
    auto snapshot = TRY(postgres::OpenSnapshot(spec_, stop_, tables, readers, !slot_));
    slot_ = slot_.value_or(Slot());
    // One that has been made again meanwhile is in no publication.
    for (const auto& [name, shape] : snapshot->tables) {
      if (!spec_.bounded() && !published_.contains(shape->detail))
        return Fail(Errc::kConflict, "table {} has just been made", name);
    }
    return snapshot;
  }

  Result<std::unique_ptr<Log>> OpenLog(const Position& from, Follower& follower) override {
    return postgres::OpenLog(spec_, stop_, catalog_, *connection_, published_, ParseLsn(from),
                             follower);
  }

  Result<bool> AtMost(const Shape& shape, const Value& value, const std::string& bound) override {
    const Field& key = shape.columns[shape.key[0]];
    if (key.type.kind != TypeKind::kString && key.type.kind != TypeKind::kChar) {
      Arena arena;
      return std::is_lteq(
          CompareValues(key.type, value, TRY(ReadValue(key.type, {}, bound, arena))));
    }
    // The union gives the value the column's type and collation.
    return TRY(connection_->Text(fmt::format(
               "SELECT k <= {} FROM (SELECT {} FROM {} WHERE false UNION ALL SELECT {}) AS one (k)",
               QuoteText(bound), QuoteName(key.name), QuotedName(shape.name),
               LiteralOf(key.type, value)))) == "t";
  }

  Status Reread(const Shape& shape, std::span<Value> row, Arena& arena) override {
    const auto is_odd = [&](size_t i) { return !HasLiterals(shape, i); };
    if (std::ranges::any_of(shape.key, is_odd)) return {};
    std::string where = "true";
    for (const size_t i : shape.key)
      where += fmt::format(" AND {} = {}", QuoteName(shape.columns[i].name),
                           LiteralOf(shape.columns[i].type, row[i]));
    for (size_t i = 0; i < row.size(); ++i) {
      if (!IsAbsent(row[i])) continue;
      const auto rows = connection_->Query(fmt::format("SELECT {} FROM {} WHERE {}",
                                                       QuoteName(shape.columns[i].name),
                                                       QuotedName(shape.name), where));
      // The table may have changed since.
      if (!rows && rows.error().code != Errc::kConflict) return std::unexpected(rows.error());
      if (!rows || rows->empty() || !rows->front()[0]) continue;
      row[i] =
          ReadValue(shape.columns[i].type, shape.natives[i], arena.Keep(*rows->front()[0]), arena)
              .value_or(kAbsent);
    }
    return {};
  }

  Status Release() override {
    const std::string drop = fmt::format(
        "SELECT pg_drop_replication_slot(slot_name) FROM pg_replication_slots WHERE slot_name = {} "
        "AND "
        "database = current_database()",
        QuoteText(spec_.source.Text("slot.name")));
    // The database takes a moment to see that its reader has left.
    Status dropped = connection_->Run(drop);
    for (int tries = 0; !dropped && dropped.error().code == Errc::kBusy && tries < 100; ++tries) {
      Sleep(Millis(50), stop_);
      dropped = connection_->Run(drop);
    }
    if (!dropped || HasOwnPublication(spec_)) return dropped;
    return connection_->Run(
        fmt::format("DROP PUBLICATION IF EXISTS {}",
                    fmt::join(PublicationsOf(spec_) | std::views::transform(QuoteName), ", ")));
  }

 private:
  // `held` is the publication that each oid is in. It all happens at once.
  Status Publish(std::map<std::string, std::string> held) {
    const std::vector<std::string> names = PublicationsOf(spec_);
    std::string sql;
    for (const std::string& name : names) {
      if (TRY(connection_->Text("SELECT 1 FROM pg_publication WHERE pubname = " + QuoteText(name)))
              .empty())
        sql += fmt::format(
            "CREATE PUBLICATION {} WITH (publish = 'insert, truncate{}', "
            "publish_via_partition_root = true{});",
            QuoteName(name), name == names.front() ? ", update, delete" : "",
            connection_->version() >= 180'000 ? ", publish_generated_columns = stored" : "");
    }
    for (const Relation& table : relations_) {
      const std::string& wanted = names[table.identified ? 0 : 1];
      if (held.contains(table.oid) && held[table.oid] == wanted) {
        held.erase(table.oid);
      } else {
        sql +=
            fmt::format("ALTER PUBLICATION {} ADD TABLE ONLY {};", QuoteName(wanted), table.quoted);
      }
    }
    for (const auto& [oid, name] : held)
      sql += fmt::format("ALTER PUBLICATION {} DROP TABLE ONLY {};", QuoteName(name),
                         TRY(connection_->Text(fmt::format("SELECT {}::regclass", oid))));
    return sql.empty() ? Status() : connection_->Run(sql);
  }

  const Spec& spec_;
  const std::stop_token stop_;
  const std::unique_ptr<Connection> connection_;
  Catalog catalog_;
  std::vector<Relation> relations_;  // As Tables() last saw them.
  std::map<std::string, bool> published_;
  std::optional<Slot> slot_;
};

}  // namespace

Result<std::optional<Slot>> FindSlot(Connection& connection, const Spec& spec) {
  const std::vector<Connection::Row> rows =
      TRY(connection.Query("SELECT plugin, database, confirmed_flush_lsn, wal_status FROM "
                           "pg_replication_slots WHERE slot_name = " +
                           QuoteText(spec.source.Text("slot.name"))));
  if (rows.empty()) return std::nullopt;
  const Connection::Row& row = rows[0];
  return Slot{row[0].value_or(""), row[1].value_or(""), ParseLsn(row[2].value_or("")),
              row[3] == "lost"};
}

std::vector<std::string> PublicationsOf(const Spec& spec) {
  if (HasOwnPublication(spec))
    return {spec.source.Text("debezium.publication.name", "dbz_publication")};
  // A name has at most 63 bytes.
  std::string slot = spec.source.Text("slot.name");
  if (slot.size() > 47) slot = fmt::format("{:.39}{:08x}", slot, Crc32c(slot));
  return {"freshet_changes_" + slot, "freshet_inserts_" + slot};
}

}  // namespace postgres

Result<std::unique_ptr<Source>> OpenPostgres(const Spec& spec, const std::stop_token& stop) {
  return std::make_unique<postgres::Database>(spec, stop,
                                              TRY(postgres::Connection::Open(spec, stop)));
}

}  // namespace freshet::cdc
