#pragma once

#include <stop_token>
#include <string>
#include <vector>

#include "base/disk.h"
#include "keys/key_store.h"

// A bucket's rows as a RocksDB database of their own, in the format of RocksDB 6.20. That is what
// Fluss's Java client downloads and opens.
namespace freshet {

// The files of a snapshot with this many rows.
std::vector<std::string> SnapshotFileNames(int64_t rows);

// Writes and syncs the files in `folder`, which exists. It gives up if it is asked to stop.
Status WriteSnapshot(KeyStore& store, Disk& disk, KeyStore::Reader& rows, const std::string& folder,
                     const std::stop_token& stop);

// Gives the store a bucket that it lacks.
Status RestoreSnapshot(KeyStore& store, const std::string& folder, StorageId bucket,
                       KeyStore::State state);

}  // namespace freshet
