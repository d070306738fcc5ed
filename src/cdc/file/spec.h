#pragma once

#include <set>

#include "cdc/file/patterns.h"
#include "cdc/file/sections.h"

namespace freshet::cdc {

enum class Behavior : uint8_t { kException, kEvolve, kTryEvolve, kLenient, kIgnore };
enum class SchemaChange : uint8_t { kAdd, kAlterType, kDrop, kRename, kDropTable, kTruncate };
// As include.schema.changes spells it.
std::string_view format_as(SchemaChange change);

// What a pipeline's file asks for.
struct Spec {
  struct Transform {
    Selector tables;
    Options options;
    Properties table_options;
  };

  static Result<Spec> Parse(const std::string& yaml, const Variables& variables);

  [[nodiscard]] bool Captures(const TableName& name) const {
    return tables(name) && !(excluded && excluded(name));
  }
  // Null if none applies.
  [[nodiscard]] const Transform* TransformOf(const TableName& name) const;
  [[nodiscard]] std::vector<TableName> SinksOf(const TableName& name) const;
  // Whether it ends with the snapshot.
  [[nodiscard]] bool bounded() const { return startup == "snapshot"; }

  Options source;
  Options sink;
  std::string name;                   // Empty if the file gives none.
  std::string database;               // PostgreSQL's.
  std::optional<uint32_t> server_id;  // As MySQL's replica: the first of the range.
  std::string startup;
  std::string zone;
  size_t parallelism = 1;
  std::string strategy;
  std::vector<std::string> strategy_columns;
  Behavior behavior = Behavior::kLenient;
  std::set<SchemaChange> forwarded;  // The others leave the sink as it is.
  std::vector<std::string> metadata;
  std::vector<std::string> notices;

  Selector tables;
  Selector excluded;
  std::vector<Transform> transforms;
  std::vector<Route> routes;
  bool first_route_only = false;
  // From the sink's options, by table or by pattern.
  std::map<std::string, Properties> table_options;
  std::vector<std::pair<Selector, std::string>> topics;
  Properties headers;
};

}  // namespace freshet::cdc
