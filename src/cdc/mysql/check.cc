#include "base/units.h"
#include "cdc/mysql/parts.h"
#include "sql/lexer.h"

namespace freshet::cdc::mysql {
namespace {

using Findings = std::vector<Finding>;

Status CheckVariables(Connection& connection, Findings& findings) {
  const auto wanted = std::to_array<std::array<const char*, 3>>({
      {"log_bin", "1", "Start the server with --log-bin."},
      {"binlog_format", "ROW", "SET PERSIST binlog_format = 'ROW';"},
      {"binlog_row_image", "FULL", "SET PERSIST binlog_row_image = 'FULL';"},
      {"binlog_row_value_options", "", "SET PERSIST binlog_row_value_options = '';"},
      {"gtid_mode", "ON",
       "SET PERSIST enforce_gtid_consistency = ON; SET PERSIST gtid_mode = OFF_PERMISSIVE; "
       "SET PERSIST gtid_mode = ON_PERMISSIVE; SET PERSIST gtid_mode = ON;"},
      {"log_slave_updates", "1", "Start the server with --log-replica-updates."},
  });
  for (const auto& [name, value, mend] : wanted) {
    const std::string found = TRY(connection.Text(fmt::format("SELECT @@GLOBAL.{}", name)));
    if (found != value)
      findings.emplace_back(fmt::format("{} is {:?}, and must be {:?}", name, found, value), mend);
  }
  if (const auto gtids = GtidsOf(connection, "gtid_executed"); !gtids)
    findings.emplace_back(gtids.error().message, "Follow a server whose GTIDs have no tags.");
  return {};
}

Status CheckRights(Connection& connection, const std::string& user,
                   std::span<const Catalog::Entry> tables, Findings& findings) {
  // This one also shows what roles give.
  const auto grants = TRY(connection.Query("SHOW GRANTS"));
  for (const std::string right : {"REPLICATION SLAVE", "REPLICATION CLIENT"}) {
    if (std::ranges::none_of(grants, [&](const Connection::Row& row) {
          return row[0]->contains(" ON *.* ") &&
                 (row[0]->contains(right) || row[0]->contains("ALL PRIVILEGES"));
        }))
      findings.emplace_back("the user lacks " + right,
                            fmt::format("GRANT {} ON *.* TO {};", right, user));
  }
  const auto status = connection.Query(connection.version() < 80'200 ? "SHOW MASTER STATUS"
                                                                     : "SHOW BINARY LOG STATUS");
  if (!status || status->empty()) return {};
  const auto only = SplitList(status->front().at(2).value_or(""));
  const auto never = SplitList(status->front().at(3).value_or(""));
  for (const Catalog::Entry& table : tables) {
    if (only.empty() ? std::ranges::contains(never, table.name.schema)
                     : !std::ranges::contains(only, table.name.schema))
      findings.emplace_back(fmt::format("the binlog leaves out {}", table.name),
                            "Start the server without --binlog-do-db and --binlog-ignore-db.");
  }
  return {};
}

}  // namespace

Result<std::vector<Finding>> CheckDatabase(Connection& connection, Catalog& catalog,
                                           const Spec& spec) {
  Findings findings;
  const std::string current = TRY(connection.Text("SELECT current_user()"));
  const std::string user = QuoteText(current.substr(0, current.rfind('@'))) + "@" +
                           QuoteText(current.substr(current.rfind('@') + 1));
  const std::vector<Catalog::Entry> tables = TRY(catalog.List());
  if (!spec.bounded()) {
    TRY(CheckVariables(connection, findings));
    TRY(CheckRights(connection, user, tables, findings));
  }
  for (const Catalog::Entry& table : tables) {
    const Status readable =
        connection.Run(fmt::format("SELECT * FROM {} LIMIT 0", QuotedName(table.name)));
    if (!readable && readable.error().code == Errc::kBusy) return std::unexpected(readable.error());
    if (!readable)
      findings.emplace_back(fmt::format("the user may not read {}", table.name),
                            fmt::format("GRANT SELECT ON {} TO {};", QuotedName(table.name), user));
    if (table.engine != "InnoDB")
      findings.emplace_back(
          fmt::format("{} has no snapshots, so changes during its copy may be repeated",
                      table.name),
          fmt::format("ALTER TABLE {} ENGINE = InnoDB;", QuotedName(table.name)), false);
  }
  // From then on the server logs what a foreign key does.
  if (spec.bounded() || connection.version() >= 90'600) return findings;
  for (const Connection::Row& row :
       TRY(connection.Query("SELECT constraint_schema, table_name, constraint_name FROM "
                            "information_schema.referential_constraints "
                            "WHERE delete_rule IN ('CASCADE', 'SET NULL') OR update_rule IN "
                            "('CASCADE', 'SET NULL')"))) {
    if (const TableName name{"", *row[0], *row[1]}; spec.Captures(name))
      findings.emplace_back(
          fmt::format("the binlog lacks what the foreign key {:?} does to {}", *row[2], name),
          fmt::format("ALTER TABLE {} DROP FOREIGN KEY {}; -- or upgrade to MySQL 9.6",
                      QuotedName(name), Backquoted(*row[2])),
          false);
  }
  return findings;
}

}  // namespace freshet::cdc::mysql
