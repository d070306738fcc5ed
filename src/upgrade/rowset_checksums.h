#pragma once

#include "table/local_store.h"

namespace freshet::upgrade {

// Gives checksum files to the rowsets of Freshet 0.1, which had none. Each rowset is decoded first,
// and one that fails gets none and is marked as damaged, for the builder to repair. Companions are
// dropped, and computed again in the background. No other thread may be changing rowsets.
Status AddRowsetChecksums(LocalStore& store);

}  // namespace freshet::upgrade
