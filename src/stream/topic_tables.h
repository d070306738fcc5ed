#pragma once

#include "sql/outside_tables.h"
#include "stream/directory.h"

namespace freshet::stream {

// Lets an ordinary SELECT read what a topic holds now. The directory outlives it.
std::unique_ptr<OutsideTables> NewTopicTables(const Directory& directory);

}  // namespace freshet::stream
