#include "sql/arrow_stream.h"

#include <arrow/c/bridge.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/writer.h>

namespace freshet {
namespace {

// A Parquet row group is held in memory until it has about this many bytes of values.
constexpr int64_t kResultGroupBytes = 16 << 20;

class AppendingStream final : public arrow::io::OutputStream {
 public:
  explicit AppendingStream(std::string& out) : out_(out) {}

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t size) override {
    out_.append(static_cast<const char*>(data), size);
    position_ += size;
    return {};
  }
  [[nodiscard]] arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return {}; }
  [[nodiscard]] bool closed() const override { return false; }

 private:
  std::string& out_;
  int64_t position_ = 0;
};

}  // namespace

struct ArrowStream::State {
  [[nodiscard]] Status Run(const auto& work) const {
    const arrow::Status status = work();
    if (status.ok()) return {};
    return Fail(Errc::kUnsupported, "the result cannot be written as {}: {}",
                format == ResultFormat::kParquet ? "Parquet" : "Arrow", status.message());
  }

  ResultFormat format;
  std::shared_ptr<AppendingStream> sink;
  std::shared_ptr<arrow::Schema> schema;
  // It has the writer of its format.
  std::shared_ptr<arrow::ipc::RecordBatchWriter> ipc;
  std::unique_ptr<parquet::arrow::FileWriter> file;
  int64_t group_bytes = 0;
};

ArrowStream::ArrowStream(ResultFormat format, std::string& out)
    : state_(std::make_unique<State>(format, std::make_shared<AppendingStream>(out))) {}
ArrowStream::~ArrowStream() = default;

Status ArrowStream::Begin(ArrowSchema& schema) {
  State& state = *state_;
  return state.Run([&]() -> arrow::Status {
    ARROW_ASSIGN_OR_RAISE(state.schema, arrow::ImportSchema(&schema));
    arrow::MemoryPool* pool = arrow::system_memory_pool();
    if (state.format == ResultFormat::kParquet) {
      parquet::WriterProperties::Builder properties;
      properties.memory_pool(pool)->compression(arrow::Compression::SNAPPY);
      return parquet::arrow::FileWriter::Open(*state.schema, pool, state.sink, properties.build())
          .Value(&state.file);
    }
    auto options = arrow::ipc::IpcWriteOptions::Defaults();
    options.memory_pool = pool;
    return arrow::ipc::MakeStreamWriter(state.sink, state.schema, options).Value(&state.ipc);
  });
}

Status ArrowStream::Write(ArrowArray& batch) {
  State& state = *state_;
  return state.Run([&]() -> arrow::Status {
    ARROW_ASSIGN_OR_RAISE(const auto rows, arrow::ImportRecordBatch(&batch, state.schema));
    if (state.ipc) return state.ipc->WriteRecordBatch(*rows);
    if (state.group_bytes >= kResultGroupBytes) {
      ARROW_RETURN_NOT_OK(state.file->NewBufferedRowGroup());
      state.group_bytes = 0;
    }
    state.group_bytes += arrow::util::TotalBufferSize(*rows);
    return state.file->WriteRecordBatch(*rows);
  });
}

Status ArrowStream::Finish() {
  return state_->Run([&] { return state_->ipc ? state_->ipc->Close() : state_->file->Close(); });
}

}  // namespace freshet
