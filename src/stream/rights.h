#pragma once

#include "stream/source.h"

namespace freshet::stream {

// Whether the query's owner may read its source and write its sink.
Status CheckRights(const Context& context, const QueryDefinition& query);
// Whether the statement's user has a right on a relation, or on the table that it is a name of.
Status CheckRight(const Statement& statement, Operation operation, const Relation& relation);

}  // namespace freshet::stream
