#include "sql/duck/writes.h"

#include <boost/algorithm/string/predicate.hpp>
#include <duckdb/parser/expression/columnref_expression.hpp>
#include <duckdb/parser/statement/delete_statement.hpp>
#include <duckdb/parser/statement/insert_statement.hpp>
#include <duckdb/parser/statement/update_statement.hpp>
#include <duckdb/parser/tableref/list.hpp>
#include <ranges>

#include "base/background.h"
#include "sql/duck/vectors.h"
#include "table/row_router.h"

namespace freshet {
namespace {

using duckdb::make_uniq;
using duckdb::unique_ptr;

constexpr int kAttempts = 8;
constexpr size_t kHeldBytes = 4 << 20;
constexpr int32_t kSign = -1;  // In place of a column's position.

// Stages the rows of a query, whose columns are the table's at some positions.
class RowStager {
 public:
  enum class Rows : uint8_t { kWritten, kOverwritten, kDeleted };

  RowStager(Statement& statement, Query& query, std::shared_ptr<const Table> table, Rows rows)
      : statement_(statement), query_(query), table_(std::move(table)), rows_(rows) {}

  // With no `positions`, the columns are matched by name.
  Result<int64_t> Run(unique_ptr<duckdb::SelectStatement> select, std::vector<int32_t> positions,
                      Transaction& transaction) {
    positions_ = std::move(positions);
    const auto hand_over = [&]() -> Status {
      for (const Part& part : router_->Take()) TRY(transaction.Add(part));
      return {};
    };
    TRY(query_.Run(std::move(select),
                   {[&](const auto& names, const auto&) { return Begin(names); },
                    [&](duckdb::DataChunk& chunk) -> Status {
                      TRY(VisitRows(query_.context(), chunk, fields_, table_->format.kv_format,
                                    [&](auto values) { return Add(values); }));
                      return router_->bytes() < kHeldBytes ? Status() : hand_over();
                    }}));
    TRY(hand_over());
    return count_;
  }

  static Result<std::vector<int32_t>> Find(const TableInfo& table,
                                           std::span<const std::string> names) {
    std::vector<int32_t> positions;
    for (const std::string& name : names) {
      const int32_t position = table.keyed() && boost::iequals(name, kDeleteSignColumn)
                                   ? kSign
                                   : static_cast<int32_t>(TRY(FindColumn(table, name)));
      if (std::ranges::contains(positions, position))
        return Fail(Errc::kMalformed, "column '{}' is given twice", name);
      positions.push_back(position);
    }
    return positions;
  }

 private:
  Status Begin(std::span<const std::string> names) {
    const TableInfo& info = *table_->info;
    if (positions_.empty()) positions_ = TRY(Find(info, names));
    if (names.size() != positions_.size())
      return Fail(Errc::kMalformed,
                  "{} columns of table {} are written, but each row has {} values",
                  positions_.size(), info.path, names.size());
    for (const int32_t position : positions_)
      fields_.push_back(position == kSign
                            ? Field{std::string(kDeleteSignColumn), {TypeKind::kTinyInt}}
                            : table_->format.columns()[position]);
    // A log table gets nulls for the other columns, and a keyed one keeps what they have.
    std::vector<int32_t> targets;
    if (info.keyed() && rows_ != Rows::kDeleted)
      std::ranges::remove_copy(positions_, std::back_inserter(targets), kSign);
    std::ranges::sort(targets);
    router_ = TRY(RowRouter::Make(
        table_, targets, rows_ == Rows::kOverwritten ? MergeMode::kOverwrite : MergeMode::kEngine,
        statement_.backend.storage.clock.Now()));
    row_.resize(table_->format.columns().size());
    return {};
  }

  Status Add(std::span<const Value> values) {
    bool remove = rows_ == Rows::kDeleted;
    for (const auto& [position, value] : std::views::zip(positions_, values)) {
      if (position == kSign) {
        remove = value.number != 0;
      } else {
        row_[position] = value;
      }
    }
    ++count_;
    return router_->Add(row_, remove);
  }

  Statement& statement_;
  Query& query_;
  std::shared_ptr<const Table> table_;
  Rows rows_;
  std::vector<int32_t> positions_;
  std::vector<Field> fields_;
  std::optional<RowRouter> router_;
  std::vector<Value> row_;
  int64_t count_ = 0;
};

Result<std::shared_ptr<const Table>> FindTarget(Statement& statement, const std::string& catalog,
                                                const std::string& schema,
                                                const std::string& name) {
  const TablePath path = TRY(PathOf(statement.session, catalog, schema, name));
  return std::make_shared<const Table>(
      TRY(FindTable(statement.backend, statement.session.who, Operation::kWrite, path)));
}

// All but what the server fills in.
std::vector<int32_t> WritableColumns(const Schema& schema) {
  std::vector<int32_t> positions;
  for (const auto& [i, column] : std::views::enumerate(schema.columns)) {
    if (column.name != schema.auto_increment_column) positions.push_back(static_cast<int32_t>(i));
  }
  return positions;
}

Status Commit(Statement& statement, Transaction& transaction) {
  TRY(CheckNotStopped(statement.stop));
  return statement.backend.transactions.Commit(transaction);
}

Result<int64_t> Insert(Statement& statement, duckdb::InsertStatement& insert,
                       const std::shared_ptr<const Table>& table) {
  const bool replaces = !insert.on_conflict_info ||
                        insert.on_conflict_info->action_type == duckdb::OnConflictAction::REPLACE;
  if (!insert.returning_list.empty() || !replaces || !insert.select_statement)
    return Fail(Errc::kUnsupported,
                "INSERT takes VALUES or a query, and no RETURNING or ON CONFLICT; a row replaces "
                "the one with its key");
  std::vector<int32_t> positions = TRY(RowStager::Find(*table->info, insert.columns));
  if (positions.empty() && insert.column_order == duckdb::InsertColumnOrder::INSERT_BY_POSITION)
    positions = WritableColumns(table->info->descriptor.schema);
  // Otherwise the values of a column would first be cast to a type that they share.
  if (auto values = insert.GetValuesList();
      values && values->values[0].size() == positions.size()) {
    for (const int32_t position : positions) {
      values->expected_names.push_back(std::to_string(position));
      values->expected_types.push_back(position == kSign
                                           ? duckdb::LogicalType::TINYINT
                                           : DuckType(table->format.columns()[position].type));
    }
  }
  auto select = ParseSelect("FROM (SELECT 1)");
  select->node->cte_map = std::move(insert.cte_map);
  select->node->Cast<duckdb::SelectNode>().from_table->Cast<duckdb::SubqueryRef>().subquery =
      std::move(insert.select_statement);
  select->query = insert.query;

  const auto query = TRY(Query::Open(statement.sql.engine(), statement.stop));
  TRY(Planner(statement, *query).Plan(*select->node));
  const auto transaction = TRY(statement.backend.transactions.Begin());
  const int64_t count = TRY(RowStager(statement, *query, table, RowStager::Rows::kWritten)
                                .Run(std::move(select), positions, *transaction));
  TRY(Commit(statement, *transaction));
  return count;
}

// An UPDATE or DELETE, as the query of the rows that it writes.
struct Change {
  std::shared_ptr<const Table> table;
  std::string alias;
  duckdb::SelectNode select;
  std::vector<int32_t> positions;
  RowStager::Rows rows{};

  Status Begin(Statement& statement, unique_ptr<duckdb::TableRef> target, bool returning) {
    const auto& ref = target->Cast<duckdb::BaseTableRef>();
    table = TRY(FindTarget(statement, ref.catalog_name, ref.schema_name, ref.table_name));
    if (returning) return Fail(Errc::kUnsupported, "RETURNING is not supported");
    if (!table->info->keyed())
      return Fail(Errc::kNoPrimaryKey,
                  "UPDATE and DELETE need a primary key, and table {} is a log", table->info->path);
    alias = ref.alias.empty() ? ref.table_name : ref.alias;
    select.from_table = std::move(target);
    for (const std::string& name : schema().primary_key)
      Keep(static_cast<int32_t>(*schema().Find(name)));
    return {};
  }

  [[nodiscard]] const Schema& schema() const { return table->info->descriptor.schema; }

  void Keep(int32_t position) {
    positions.push_back(position);
    select.select_list.push_back(
        make_uniq<duckdb::ColumnRefExpression>(DuckNames(schema().columns)[position], alias));
  }

  void Join(unique_ptr<duckdb::TableRef> other) {
    auto join = make_uniq<duckdb::JoinRef>(duckdb::JoinRefType::CROSS);
    join->left = std::move(select.from_table);
    join->right = std::move(other);
    select.from_table = std::move(join);
  }

  Result<int64_t> Attempt(Statement& statement) const {
    auto copy = SelectOf(select.Copy());
    const auto query = TRY(Query::Open(statement.sql.engine(), statement.stop));
    Planner planner(statement, *query);
    planner.target = copy->node->Cast<duckdb::SelectNode>().from_table.get();
    while (planner.target->type == duckdb::TableReferenceType::JOIN)
      planner.target = planner.target->Cast<duckdb::JoinRef>().left.get();
    TRY(planner.Plan(*copy->node));
    if (planner.target_view.table->info->id != table->info->id)
      return Fail(Errc::kTableMissing, "table {} has been dropped", table->info->path);
    std::map<BucketId, Offset> ends;
    for (const auto& bucket : planner.target_view.buckets)
      ends[bucket->bucket->id()] = bucket->tail.end;
    const auto transaction = TRY(statement.backend.transactions.Begin());
    transaction->read_before = [&](const BucketId& bucket) { return ends[bucket]; };
    const int64_t count = TRY(
        RowStager(statement, *query, table, rows).Run(std::move(copy), positions, *transaction));
    TRY(Commit(statement, *transaction));
    return count;
  }

  Result<int64_t> Run(Statement& statement) const {
    std::unique_lock lock(statement.sql.engine().ChangeLock(table->info->id), std::defer_lock);
    while (!lock.try_lock_until(std::chrono::system_clock::now() + Millis(50))) {
      TRY(CheckNotStopped(statement.stop));
    }
    for (int attempt = 1;; ++attempt) {
      Result<int64_t> count = Attempt(statement);
      if (count || count.error().code != Errc::kConflict || attempt == kAttempts) return count;
    }
  }
};

bool IsReadRounded(const DataType& type) {
  return (type.kind == TypeKind::kTimestampLtz && type.precision > 6) ||
         std::ranges::any_of(type.children, IsReadRounded, &Field::type);
}

Result<int64_t> Update(Statement& statement, duckdb::UpdateStatement& update) {
  Change change{.rows = RowStager::Rows::kOverwritten};
  TRY(change.Begin(statement, std::move(update.table), !update.returning_list.empty()));
  const Schema& schema = change.schema();
  for (const auto& [position, value] :
       std::views::zip(TRY(RowStager::Find(*change.table->info, update.set_info->columns)),
                       update.set_info->expressions)) {
    if (position == kSign || std::ranges::contains(change.positions, position))
      return Fail(Errc::kUnsupported,
                  "UPDATE cannot change a row's primary key or delete it; use DELETE and INSERT");
    change.positions.push_back(position);
    change.select.select_list.push_back(std::move(value));
  }
  // Only a table whose other columns are all nullable takes a part of a row.
  const std::vector<int32_t> all = WritableColumns(schema);
  const auto required = [&](int32_t i) {
    return !schema.columns[i].type.nullable &&
           !std::ranges::contains(schema.primary_key, schema.columns[i].name);
  };
  for (const int32_t i : std::ranges::any_of(all, required) ? all : std::vector<int32_t>()) {
    if (std::ranges::contains(change.positions, i)) continue;
    if (IsReadRounded(schema.columns[i].type))
      return Fail(Errc::kUnsupported,
                  "UPDATE would round column '{}' to microseconds, as the table has NOT NULL "
                  "columns; set it too",
                  schema.columns[i].name);
    change.Keep(i);
  }
  if (update.from_table) change.Join(std::move(update.from_table));
  change.select.where_clause = std::move(update.set_info->condition);
  change.select.cte_map = std::move(update.cte_map);
  return change.Run(statement);
}

Result<int64_t> Delete(Statement& statement, duckdb::DeleteStatement& removal) {
  Change change{.rows = RowStager::Rows::kDeleted};
  TRY(change.Begin(statement, std::move(removal.table), !removal.returning_list.empty()));
  const TableInfo& table = *change.table->info;
  if (table.options.delete_behavior != DeleteBehavior::kAllow)
    return Fail(Errc::kDeletesDisabled,
                "table {} takes no deletes, as table.delete.behavior is not ALLOW", table.path);
  if (const auto sequence = change.schema().Find(table.options.sequence_column))
    change.Keep(static_cast<int32_t>(*sequence));
  for (auto& other : removal.using_clauses) change.Join(std::move(other));
  change.select.where_clause = std::move(removal.condition);
  change.select.cte_map = std::move(removal.cte_map);
  return change.Run(statement);
}

}  // namespace

Result<int64_t> InsertQuery(Statement& statement, std::shared_ptr<const TableInfo> table,
                            std::string_view query) {
  return Guard([&]() -> Result<int64_t> {
    const auto parsed = ParseStatement(ToDuckSql(fmt::format("INSERT INTO target {}", query)));
    return Insert(statement, parsed->Cast<duckdb::InsertStatement>(),
                  std::make_shared<const Table>(std::move(table)));
  });
}

Result<int64_t> RunWrite(Statement& statement, duckdb::SQLStatement& parsed) {
  if (parsed.type == duckdb::StatementType::INSERT_STATEMENT) {
    auto& insert = parsed.Cast<duckdb::InsertStatement>();
    return Insert(statement, insert,
                  TRY(FindTarget(statement, insert.catalog, insert.schema, insert.table)));
  }
  if (parsed.type == duckdb::StatementType::UPDATE_STATEMENT)
    return Update(statement, parsed.Cast<duckdb::UpdateStatement>());
  return Delete(statement, parsed.Cast<duckdb::DeleteStatement>());
}

}  // namespace freshet
