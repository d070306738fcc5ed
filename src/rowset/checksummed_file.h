#pragma once

#include <functional>
#include <memory>
#include <string>

#include "base/disk.h"

// An immutable file has a CRC for each of its blocks in a checksum file beside it, so that a read
// of any range can be verified without knowing the file's format.
namespace freshet {

constexpr std::string_view kChecksumSuffix = ".crc";

inline std::string ChecksumPath(const std::string& path) {
  return path + std::string(kChecksumSuffix);
}

// Replaces any file at `path` with an empty one, which must be written from front to back and
// cannot be read. Its Sync() writes the checksum file, and syncs both. `disk` outlives the file.
Result<std::shared_ptr<File>> CreateChecksummed(Disk& disk, const std::string& path);

// Opens a file for reading. Opening and each read fail with kDamaged if the file or its checksum
// file is missing, cut short, unreadable or changed.
Result<std::shared_ptr<File>> OpenChecksummed(Disk& disk, const std::string& path);

// Whether the checksum file of `path` is there and intact. The file itself is not read.
Result<bool> HasChecksums(Disk& disk, const std::string& path);

// Writes and syncs the checksum file for the bytes that the file has now.
Status WriteChecksums(Disk& disk, const std::string& path);

// Reads the whole file, and gives `visit` each piece of it.
Status ReadThrough(File& file, const std::function<void(std::string_view)>& visit);

}  // namespace freshet
