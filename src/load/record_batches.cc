#include "load/record_batches.h"

#include <arrow/io/interfaces.h>
#include <arrow/ipc/reader.h>
#include <parquet/metadata.h>

namespace freshet {

Status RunOnInput(std::string_view what, const std::function<arrow::Status()>& work) {
  arrow::Status status;
  try {
    status = work();
  } catch (const std::exception& error) {
    status = arrow::Status::Invalid(error.what());
  }
  if (status.ok()) return {};
  // The Parquet library passes most failures on as text alone.
  const std::string& message = status.message();
  if (status.IsOutOfMemory() || status.IsCapacityError() || message.contains("cap exceeded"))
    return Fail(Errc::kTooLarge,
                "a page or batch of the input needs more memory than a load's limit, which grows "
                "with server.memory; write it with smaller ones ({:.200})",
                message);
  if (message.contains("Exceeded size limit") || message.contains("Exceeded depth limit") ||
      message.contains("Max recursion depth"))
    return Fail(Errc::kTooLarge, "the input's metadata is beyond a limit of the reader: {:.200}",
                message);
  if (status.IsNotImplemented() || message.contains("not implemented") ||
      message.contains("Could not read encrypted"))
    return Fail(Errc::kUnsupported, "the input has something that cannot be loaded: {:.500}",
                message);
  return Fail(Errc::kMalformed, "{}: {:.500}", what, message);
}

Status RecordBatches::Read(std::string_view what, const std::function<arrow::Status()>& work) {
  return RunOnInput(what, work).transform_error([&](const Error& error) {
    return source_error_.value_or(error);
  });
}

Status RecordBatches::Open() {
  if (format_ == InputFormat::kArrow) return OpenStream();
  return RunOnInput("the input is not a whole Parquet file", [&]() -> arrow::Status {
    parquet::ReaderProperties file_properties(&pool_);
    file_properties.enable_buffered_stream();
    file_properties.set_buffer_size(256 << 10);
    file_properties.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties properties;
    properties.set_pre_buffer(false);
    parquet::arrow::FileReaderBuilder builder;
    ARROW_RETURN_NOT_OK(builder.Open(input_.file, file_properties));
    if (const auto file = builder.raw_reader()->metadata(); LegacyParquet::IsNeeded(*file)) {
      ARROW_ASSIGN_OR_RAISE(schema_, legacy_.emplace().Adapt(*file));
    }
    ARROW_RETURN_NOT_OK(builder.memory_pool(&pool_)->properties(properties)->Build(&parquet_));
    return legacy_ ? arrow::Status() : parquet_->GetSchema(&schema_);
  });
}

Result<RecordBatches::Batch> RecordBatches::Next(size_t bytes) {
  for (;;) {
    Batch batch;
    read_ = 0;
    TRY(Read("the input is damaged or cut short", [&]() -> arrow::Status {
      if (reader_) ARROW_RETURN_NOT_OK(reader_->ReadNext(&batch));
      if (batch && legacy_) return legacy_->Restore(*batch, &pool_).Value(&batch);
      return batch && !parquet_ ? batch->ValidateFull() : arrow::Status();
    }));
    if (batch) return batch;
    reader_.reset();
    TRY(parquet_ ? OpenGroup(bytes) : OpenStream());
    if (!reader_) return nullptr;
  }
}

// Streams may follow one another. A file is one stream between a mark and a footer.
Status RecordBatches::OpenStream() {
  constexpr std::string_view kFileMark("ARROW1\0\0", 8);
  std::string start = TRY(Peek(input_.bytes, kFileMark.size()));
  if (start.empty() || framed_) return {};
  framed_ = start == kFileMark;
  if (framed_) TRY(ReadMore(input_.bytes, kFileMark.size(), start));
  return Read("the input is not an Arrow stream or file", [&]() -> arrow::Status {
    auto options = arrow::ipc::IpcReadOptions::Defaults();
    options.memory_pool = &pool_;
    options.use_threads = false;
    const auto limited = [this](std::span<char> into) -> Result<size_t> {
      Result<size_t> count =
          read_ > limit_
              ? Fail(Errc::kTooLarge,
                     "a record batch is larger than the limit of {} bytes, which grows with "
                     "server.memory; write the input with smaller ones",
                     limit_)
              : input_.bytes(into);
      if (!count) source_error_ = count.error();
      read_ += count.value_or(0);
      return count;
    };
    ARROW_ASSIGN_OR_RAISE(
        reader_, arrow::ipc::RecordBatchStreamReader::Open(ToArrowStream(limited), options));
    if (schema_ && !schema_->Equals(*reader_->schema()))
      return arrow::Status::Invalid("its streams have different columns");
    schema_ = reader_->schema();
    return {};
  });
}

Status RecordBatches::OpenGroup(size_t bytes) {
  if (group_ == parquet_->num_row_groups()) return {};
  return RunOnInput("the input is damaged", [&] {
    const auto group = parquet_->parquet_reader()->metadata()->RowGroup(group_);
    const int64_t each =
        std::max<int64_t>(group->total_byte_size() / std::max<int64_t>(group->num_rows(), 1),
                          int64_t{8} * group->num_columns());
    parquet_->set_batch_size(
        std::clamp<int64_t>(static_cast<int64_t>(bytes) / std::max<int64_t>(each, 1), 1, 32 << 10));
    return parquet_->GetRecordBatchReader({group_++}).Value(&reader_);
  });
}

}  // namespace freshet
