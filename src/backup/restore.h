#pragma once

#include "backup/repository.h"

namespace freshet::backup {

// Makes a data folder of a backup. The folder must be missing or empty, or be left from a restore
// that broke off, which no server opens. A failure leaves it empty.
Status Restore(Repository& repository, const Manifest& manifest, const std::string& data_dir,
               rocksdb::Env& env);

}  // namespace freshet::backup
