#pragma once

#include <duckdb/parser/query_node/select_node.hpp>
#include <duckdb/parser/statement/select_statement.hpp>
#include <duckdb/parser/tableref/basetableref.hpp>

#include "sql/duck/query.h"

namespace freshet {

// These throw, so they belong inside Guard().
duckdb::unique_ptr<duckdb::SQLStatement> ParseStatement(const std::string& sql);
duckdb::unique_ptr<duckdb::SelectStatement> ParseSelect(const std::string& sql);
duckdb::unique_ptr<duckdb::SelectStatement> SelectOf(duckdb::unique_ptr<duckdb::QueryNode> node);

// A name as DuckDB's parser has split it.
Result<TablePath> PathOf(const SqlSession& session, const std::string& catalog,
                         const std::string& schema, const std::string& table);

enum class Shown : uint8_t { kPlain, kSequence, kAllHidden };
// The table's columns, as yet without files or tails.
Source SourceOf(std::shared_ptr<const Table> table, Shown shown);

// Puts scans in the place of the tables that queries name, if the user may read them.
class Planner {
 public:
  // The arguments outlive it.
  Planner(Statement& statement, Query& query) : statement_(statement), query_(query) {}

  // Notes the tables of a query, which outlives Finish(), and refuses what would read anything
  // else.
  Status Add(duckdb::QueryNode& node);
  // Views all of those tables at one cut, and rewrites the queries.
  Status Finish();
  // Both, for a single query.
  Status Plan(duckdb::QueryNode& node) {
    return Add(node).and_then([&] { return Finish(); });
  }

  // The table that an UPDATE or DELETE changes, to be set before Add(); and after Finish() its
  // view.
  const duckdb::TableRef* target = nullptr;
  TableView target_view;
  std::vector<std::string> notes;  // For EXPLAIN.

 private:
  struct Use {
    duckdb::unique_ptr<duckdb::TableRef>* place;
    duckdb::SelectNode* select;  // Of which it is the whole FROM, or null.
    ViewRequest request;
    bool lake_only = false;
  };

  // A table or a topic that the query reads.
  struct NamedColumns {
    std::string alias;
    Properties spellings;  // Of each column, by its own name.
  };

  void NoteColumns(const duckdb::BaseTableRef& ref, std::span<const Field> columns);
  Status Add(duckdb::unique_ptr<duckdb::TableRef>& ref, duckdb::SelectNode* select = nullptr);
  Status Add(duckdb::ParsedExpression* expression);
  Status AddTable(duckdb::unique_ptr<duckdb::TableRef>& place, duckdb::SelectNode* select);
  Status RespellColumns();
  // The name by which DuckDB knows a column that the query has named so, through that qualifier.
  [[nodiscard]] Result<std::string> SpellColumn(const std::string& qualifier,
                                                const std::string& name) const;
  Result<Timestamp> EvaluateTime(duckdb::unique_ptr<duckdb::ParsedExpression> expression);

  Statement& statement_;
  Query& query_;
  std::vector<std::string> common_tables_;  // Those in scope.
  std::vector<Use> uses_;
  // The materialized views that are read by name, each with the table in its query.
  std::vector<std::pair<duckdb::TableRef*, std::shared_ptr<const Rollup>>> views_;
  std::vector<NamedColumns> named_columns_;
  duckdb::case_insensitive_set_t column_aliases_;
  std::vector<duckdb::vector<std::string>*> column_references_;
};

}  // namespace freshet
