#pragma once

#include <arrow/memory_pool.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>

#include "load/input.h"
#include "load/legacy_parquet.h"

namespace freshet {

// Runs Arrow's code on a user's file. A failure or an exception becomes an error that starts with
// `what`, unless the file is only beyond a limit or has something that is not supported.
Status RunOnInput(std::string_view what, const std::function<arrow::Status()>& work);

// Reads Parquet, or Arrow's streams and files, within `max_bytes` of memory.
class RecordBatches {
 public:
  using Batch = std::shared_ptr<arrow::RecordBatch>;

  RecordBatches(InputFormat format, InputFile input, size_t max_bytes)
      : format_(format),
        input_(std::move(input)),
        pool_(arrow::system_memory_pool(), static_cast<int64_t>(max_bytes)),
        limit_(max_bytes) {}

  Status Open();
  // Null after the last. Parquet's have about that many bytes.
  Result<Batch> Next(size_t bytes);

  arrow::MemoryPool* pool() { return &pool_; }
  // Null unless the file needs it.
  LegacyParquet* legacy() { return legacy_ ? &*legacy_ : nullptr; }
  // Null if a stream is empty.
  [[nodiscard]] const arrow::Schema* schema() const { return schema_.get(); }

 private:
  // RunOnInput() for reading, where a failure of the source is not the file's fault.
  Status Read(std::string_view what, const std::function<arrow::Status()>& work);
  Status OpenStream();
  Status OpenGroup(size_t bytes);

  InputFormat format_;
  InputFile input_;
  arrow::CappedMemoryPool pool_;
  std::shared_ptr<arrow::Schema> schema_;
  std::unique_ptr<parquet::arrow::FileReader> parquet_;
  std::shared_ptr<arrow::RecordBatchReader> reader_;
  std::optional<LegacyParquet> legacy_;
  std::optional<Error> source_error_;
  int group_ = 0;
  bool framed_ = false;
  size_t limit_;
  size_t read_ = 0;  // Since the last batch.
};

}  // namespace freshet
