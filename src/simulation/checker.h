#pragma once

#include "simulation/history.h"

namespace freshet::simulation {

// Aborts the run unless the logs explain all that the clients were told. The reason starts with one
// word for the kind of the fault.
void Check(const History& history, const FinalState& state);

}  // namespace freshet::simulation
