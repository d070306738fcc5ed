#include "stream/rights.h"

namespace freshet::stream {

Status CheckRight(Node& node, const Identity& who, Operation operation, const Relation& relation) {
  const auto table =
      relation.in_topic() ? nullptr : node.catalog().GetTable(relation.table).value_or(nullptr);
  return node.access().Check(who, operation, Resource::Table(table ? table->path : relation.path));
}

Status CheckRights(Node& node, const Identity& who, const QueryDefinition& query) {
  TRY(CheckRight(node, who, Operation::kRead, query.source));
  return CheckRight(node, who, Operation::kWrite, query.sink);
}

}  // namespace freshet::stream
