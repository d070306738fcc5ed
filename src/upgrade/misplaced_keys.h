#pragma once

#include <stop_token>

#include "job/backend.h"

// Freshet 0.1 stored a key in whichever bucket its client named, and a short BINARY in a key
// without its padding. So one key could have several rows.
namespace freshet::upgrade {

bool MayHaveMisplacedKeys(const TableInfo& table);

// Leaves each key one row, in its own bucket, and then removes the table's kMovingKeysProperty.
// The rows of a key are merged as if they had been written there in the order of their last
// changes, and a later delete in any of its places removes them. Every step is a transaction of the
// changelog.
Status MoveMisplacedKeys(const Backend& backend, TableId id, const std::stop_token& stop);

}  // namespace freshet::upgrade
