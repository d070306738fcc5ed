#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/disk.h"
#include "base/ids.h"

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
  std::vector<StorageId> with_damaged_rowsets;
};

// Whether there are files whose paths start with `prefix`, and all of them are known to be sound.
using KnownSound = std::function<bool(const std::string& prefix)>;

// Reads all of a data folder that no server has open, as a start would find it, and changes
// nothing. It fails only if there is no such folder to check. Segments and rowsets that are `known`
// are not read.
Result<CheckReport> CheckFolder(const std::string& data_dir, Disk& disk, rocksdb::Env& env,
                                const KnownSound& known = nullptr);

}  // namespace freshet::backup
