#pragma once

#include "stream/plan.h"
#include "stream/sink.h"
#include "stream/state_table.h"

namespace freshet::stream {

// Fills an empty state from the source, up to the position that the query has, and commits it as
// complete. That is no work for a query that starts at the source's beginning.
//
// If the query has run without a state, its sink may lack keys or have stale ones, so each key that
// it may have touched is written once more, as the state has it. Those writes count in `progress`.
Status BuildState(const Context& context, const QueryDefinition& query, const Plan& plan,
                  StateTable& state, Sink& sink, Progress& progress);

}  // namespace freshet::stream
