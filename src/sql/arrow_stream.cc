#include "sql/arrow_stream.h"

#include <arrow/c/bridge.h>
#include <arrow/io/interfaces.h>
#include <arrow/ipc/writer.h>
#include <arrow/record_batch.h>

namespace freshet {
namespace {

Status Run(const auto& work) {
  const arrow::Status status = work();
  if (status.ok()) return {};
  return Fail(Errc::kUnsupported, "the result cannot be written as Arrow: {}", status.message());
}

}  // namespace

class ArrowStream::Sink final : public arrow::io::OutputStream {
 public:
  explicit Sink(std::string& out) : out_(out) {}

  using OutputStream::Write;
  arrow::Status Write(const void* data, int64_t size) override {
    out_.append(static_cast<const char*>(data), size);
    position_ += size;
    return {};
  }
  [[nodiscard]] arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return {}; }
  [[nodiscard]] bool closed() const override { return false; }

  std::shared_ptr<arrow::Schema> schema;
  std::shared_ptr<arrow::ipc::RecordBatchWriter> writer;

 private:
  std::string& out_;
  int64_t position_ = 0;
};

ArrowStream::ArrowStream(std::string& out) : sink_(std::make_unique<Sink>(out)) {}
ArrowStream::~ArrowStream() = default;

Status ArrowStream::Begin(ArrowSchema& schema) {
  return Run([&]() -> arrow::Status {
    ARROW_ASSIGN_OR_RAISE(sink_->schema, arrow::ImportSchema(&schema));
    auto options = arrow::ipc::IpcWriteOptions::Defaults();
    options.memory_pool = arrow::system_memory_pool();
    return arrow::ipc::MakeStreamWriter(sink_.get(), sink_->schema, options).Value(&sink_->writer);
  });
}

Status ArrowStream::Write(ArrowArray& batch) {
  return Run([&]() -> arrow::Status {
    ARROW_ASSIGN_OR_RAISE(const auto rows, arrow::ImportRecordBatch(&batch, sink_->schema));
    return sink_->writer->WriteRecordBatch(*rows);
  });
}

Status ArrowStream::Finish() {
  return Run([&] { return sink_->writer->Close(); });
}

}  // namespace freshet
