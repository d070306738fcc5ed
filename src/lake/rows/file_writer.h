#pragma once

#include <functional>

#include "lake/lake_table.h"
#include "lake/rows/batches.h"

namespace freshet {

// A file ends soon after it has this size.
constexpr int64_t kTargetFileBytes = 128 << 20;

// What the writers and readers of one job share. It stays as it is when the lake table is loaded
// again.
struct FileSpace {
  std::shared_ptr<FileStore> store;
  FileLayout layout;
  size_t buffer_bytes = 0;
  std::function<std::string(const DataFile&)> new_path;
  // Fails once the job should end.
  std::function<Status()> check = [] { return Status(); };
};

// Writes rows to as many Parquet files as they need.
class FileWriter {
 public:
  // Each file starts as `model`. The space outlives the writer.
  FileWriter(const FileSpace& space, DataFile model);
  ~FileWriter();

  // The batch has the layout's columns, and perhaps others.
  Status Add(const Batch& batch);
  Status AddAll(BatchStream batches);
  // Appends the files, if there were any rows.
  Status Finish(Files& files);

 private:
  struct Open;

  Status Start();
  Status Close();
  [[nodiscard]] Result<std::vector<Scalar>> KeyOf(const Batch& batch, int64_t row) const;

  const FileSpace& space_;
  const DataFile model_;
  const FileLayout layout_;
  std::shared_ptr<arrow::Schema> stored_;
  std::unique_ptr<Open> open_;
  Files files_;
};

// Of Iceberg's position deletes.
FileLayout PositionDeleteLayout();

}  // namespace freshet
