#pragma once

#include <string>
#include <vector>

#include "base/disk.h"

namespace rocksdb {
class Env;
}

namespace freshet::backup {

struct CheckReport {
  int64_t logs = 0;
  int64_t offsets = 0;
  int64_t keys = 0;
  int64_t rowsets = 0;
  std::vector<std::string> problems;
};

// Reads all of a data folder that no server has open, as a start would find it, and changes
// nothing. It fails only if there is no such folder to check.
Result<CheckReport> CheckFolder(const std::string& data_dir, Disk& disk, rocksdb::Env& env);

}  // namespace freshet::backup
