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

// Adds the sequences of the bucket's deleted keys, in a file that clients are not told of.
Status WriteTombstones(KeyStore& store, KeyStore::Reader& tombstones, const std::string& folder,
                       const std::stop_token& stop);
Result<bool> HasTombstones(Disk& disk, const std::string& folder);
// Stores those under `id`, in place of any that the store has there.
Status RestoreTombstones(KeyStore& store, const std::string& folder, StorageId id, Offset end);

// Gives the store a bucket that it lacks.
Status RestoreSnapshot(KeyStore& store, const std::string& folder, StorageId bucket,
                       KeyStore::State state);

}  // namespace freshet
