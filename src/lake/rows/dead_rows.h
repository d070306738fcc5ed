#pragma once

#include "lake/rows/file_reader.h"
#include "lake/rows/file_writer.h"

// Finding a table's rows in the lake, and taking them out. A row is known by its partition, bucket
// and offset, wherever a compaction has moved it.
namespace freshet {

// Offsets for each of some buckets of one partition.
using RowIds = std::map<int32_t, OffsetSet>;
// Positions for each of some files, by path.
using DeadRows = std::map<std::string, Positions>;

// Where those rows are in the files. It leaves out the files that have none.
Result<DeadRows> FindRows(const FileSpace& space, const Files& files, const RowIds& rows);
// The other way.
Status IdentifyRows(const FileSpace& space, const DataFile& file, const Positions& positions,
                    RowIds& rows);

// What the position deletes among the files say.
Result<DeadRows> ReadDeletes(const FileSpace& space, const Files& files);
Status WriteDeletes(const FileSpace& space, const PartitionValues& partition, int32_t bucket,
                    const DeadRows& dead, Files& written);

// Writes the rows of a partition's files that are not dead to new files, a bucket's together.
Status RewriteFiles(const FileSpace& space, Files files, const DeadRows& dead, Files& written);

inline const Positions* DeadIn(const DeadRows& dead, const DataFile& file) {
  const auto found = dead.find(file.path);
  return found == dead.end() ? nullptr : &found->second;
}

}  // namespace freshet
