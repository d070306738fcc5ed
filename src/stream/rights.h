#pragma once

#include "node/node.h"
#include "stream/definitions.h"

namespace freshet::stream {

// Whether the user may read the query's source and write its sink.
Status CheckRights(Node& node, const Identity& who, const QueryDefinition& query);
// The same for one relation, and for the table that it may be another name of.
Status CheckRight(Node& node, const Identity& who, Operation operation, const Relation& relation);

}  // namespace freshet::stream
