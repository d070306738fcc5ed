#include "stream/rights.h"

namespace freshet::stream {
namespace {

Resource ResourceOf(const Catalog& catalog, const Relation& relation) {
  const auto table =
      relation.in_topic() ? nullptr : catalog.GetTable(relation.table).value_or(nullptr);
  return Resource::Table(table ? table->path : relation.path);
}

}  // namespace

Status CheckRight(const Statement& statement, Operation operation, const Relation& relation) {
  return statement.Check(operation, ResourceOf(statement.backend.catalog, relation));
}

Status CheckRights(const Context& context, const QueryDefinition& query) {
  TRY(context.access.Check(query.owner, Operation::kRead,
                           ResourceOf(context.catalog, query.source)));
  return context.access.Check(query.owner, Operation::kWrite,
                              ResourceOf(context.catalog, query.sink));
}

}  // namespace freshet::stream
