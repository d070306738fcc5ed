#pragma once

#include <rocksdb/env.h>

#include <memory>

#include "testing/sim_disk.h"

namespace freshet {

// RocksDB's view of `disk`, which outlives it.
std::unique_ptr<rocksdb::Env> MakeSimEnv(SimDisk& disk);

}  // namespace freshet
