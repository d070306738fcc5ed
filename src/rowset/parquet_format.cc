#include <arrow/array.h>
#include <arrow/buffer.h>
#include <arrow/c/bridge.h>
#include <arrow/compute/cast.h>
#include <arrow/io/interfaces.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/writer.h>
#include <parquet/exception.h>
#include <parquet/properties.h>
#include <parquet/schema.h>

#include <ranges>

#include "format/arrow_interface.h"
#include "rowset/rowset_format.h"

namespace freshet {
namespace {

// A merge holds a page and a dictionary for each column of each input.
constexpr int64_t kPageBytes = 128 << 10;

// How many rows to handle at a time, so that wide ones take no more than a few pages.
int64_t RowsInStep(int64_t rows, int64_t bytes) {
  return std::clamp<int64_t>(2 * kPageBytes * rows / std::max<int64_t>(bytes, 1), 1, 4096);
}

// Arrow's view of a file. It keeps the disk's own error, which Arrow's would blur.
class Stream final : public arrow::io::OutputStream {
 public:
  explicit Stream(std::shared_ptr<File> file) : file_(std::move(file)) {}

  arrow::Status Write(const void* data, int64_t size) override {
    const std::string_view bytes(static_cast<const char*>(data), size);
    if (status) status = file_->Write(position_, {bytes});
    position_ += size;
    return status ? arrow::Status() : arrow::Status::IOError(status.error().message);
  }
  [[nodiscard]] arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return {}; }
  [[nodiscard]] bool closed() const override { return false; }

  Status status;

 private:
  std::shared_ptr<File> file_;
  int64_t position_ = 0;
};

class Source final : public arrow::io::RandomAccessFile {
 public:
  Source(std::shared_ptr<File> file, int64_t size) : file_(std::move(file)), size_(size) {}

  arrow::Result<int64_t> Read(int64_t size, void* out) override {
    const Result<size_t> read =
        file_->Read(position_, {static_cast<char*>(out), static_cast<size_t>(size)});
    if (!read) {
      status = std::unexpected(read.error());
      return arrow::Status::IOError(read.error().message);
    }
    position_ += static_cast<int64_t>(*read);
    return static_cast<int64_t>(*read);
  }
  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override {
    ARROW_ASSIGN_OR_RAISE(auto buffer, arrow::AllocateResizableBuffer(std::min(size, size_),
                                                                      arrow::system_memory_pool()));
    ARROW_ASSIGN_OR_RAISE(const int64_t read, Read(buffer->size(), buffer->mutable_data()));
    ARROW_RETURN_NOT_OK(buffer->Resize(read));
    return buffer;
  }
  arrow::Status Seek(int64_t position) override {
    position_ = position;
    return {};
  }
  arrow::Result<int64_t> GetSize() override { return size_; }
  [[nodiscard]] arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return {}; }
  [[nodiscard]] bool closed() const override { return false; }

  Status status;

 private:
  std::shared_ptr<File> file_;
  int64_t size_;
  int64_t position_ = 0;
};

// Parquet reports some faults by throwing.
Status Run(const Status& disk, const auto& work) {
  arrow::Status status;
  try {
    status = work();
  } catch (const parquet::ParquetException& error) {
    status = arrow::Status::Invalid(error.what());
  }
  TRY(disk);
  if (status.ok()) return {};
  return Fail(Errc::kDamaged, "Parquet: {}", status.message());
}

arrow::Result<std::shared_ptr<arrow::RecordBatch>> ToBatch(const ArrowView& rows, size_t count) {
  ArrowSchema schema;
  ArrowArray array;
  ExportArrow(rows, 0, count, nullptr, schema, array);
  return arrow::ImportRecordBatch(&array, &schema);
}

arrow::Result<std::shared_ptr<arrow::Schema>> SchemaOf(const ArrowLayout& layout) {
  ARROW_ASSIGN_OR_RAISE(auto empty,
                        ToBatch({&layout, std::vector<ArrowView::Node>(layout.nodes.size())}, 0));
  return empty->schema();
}

// Whether a dictionary is likely to pay, judging by the first rows. Trying one costs as much as all
// the rest of writing a column.
bool Repeats(const ArrowView::Node& data, size_t width) {
  constexpr size_t kSample = 2048;
  std::vector<std::string_view> values;
  values.reserve(kSample);
  for (size_t row = 0; row < std::min(data.length, kSample); ++row)
    values.emplace_back(data.values + (data.skipped + row) * width, width);
  std::ranges::sort(values);
  return std::ranges::unique(values).size() >= values.size() / 10;
}

std::shared_ptr<parquet::WriterProperties> ChooseProperties(const ArrowView& first) {
  const size_t rows = first.nodes.front().length;
  parquet::WriterProperties::Builder properties;
  properties.memory_pool(arrow::system_memory_pool())
      ->compression(arrow::Compression::SNAPPY)
      ->data_pagesize(kPageBytes)
      ->dictionary_pagesize_limit(kPageBytes)
      ->write_batch_size(std::min<int64_t>(
          RowsInStep(static_cast<int64_t>(rows), static_cast<int64_t>(first.Size(0, rows))), 1024))
      ->max_statistics_size(256)
      ->disable_write_page_index()
      ->set_size_statistics_level(parquet::SizeStatisticsLevel::None)
      ->enable_page_checksum()
      ->enable_store_decimal_as_integer();
  for (const auto& [column, index] :
       std::views::zip(first.layout->columns, first.layout->column_nodes)) {
    const ArrowLayout::Node& node = first.layout->nodes[index];
    if (node.shape != ArrowLayout::Shape::kFixed || Repeats(first.nodes[index], node.width))
      continue;
    properties.disable_dictionary(column.name);
    if (index == 0) properties.encoding(column.name, parquet::Encoding::DELTA_BINARY_PACKED);
  }
  return properties.build();
}

class ParquetWriter final : public RowsetFormat::Writer {
 public:
  ParquetWriter(std::shared_ptr<File> file, const ArrowLayout& layout)
      : stream_(std::make_shared<Stream>(std::move(file))), layout_(layout) {}

  Status Write(const ArrowView& rows, size_t count) override {
    return Run(stream_->status, [&]() -> arrow::Status {
      if (!writer_) ARROW_RETURN_NOT_OK(Start(rows));
      ARROW_ASSIGN_OR_RAISE(const auto batch, ToBatch(rows, count));
      ARROW_RETURN_NOT_OK(writer_->NewRowGroup());
      for (const auto& column : batch->columns())
        ARROW_RETURN_NOT_OK(writer_->WriteColumnChunk(*column));
      return {};
    });
  }

  Status Close() override {
    return Run(stream_->status, [&]() -> arrow::Status {
      if (!writer_)
        ARROW_RETURN_NOT_OK(Start({&layout_, std::vector<ArrowView::Node>(layout_.nodes.size())}));
      return writer_->Close();
    });
  }

 private:
  arrow::Status Start(const ArrowView& first) {
    ARROW_ASSIGN_OR_RAISE(const auto schema, SchemaOf(layout_));
    return parquet::arrow::FileWriter::Open(*schema, arrow::system_memory_pool(), stream_,
                                            ChooseProperties(first))
        .Value(&writer_);
  }

  std::shared_ptr<Stream> stream_;
  const ArrowLayout& layout_;
  std::unique_ptr<parquet::arrow::FileWriter> writer_;
};

arrow::Status OpenParquet(const std::shared_ptr<Source>& source,
                          std::unique_ptr<parquet::arrow::FileReader>& reader) {
  parquet::ReaderProperties pages(arrow::system_memory_pool());
  pages.enable_buffered_stream();
  pages.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties batches;
  batches.set_pre_buffer(false);
  parquet::arrow::FileReaderBuilder builder;
  ARROW_RETURN_NOT_OK(builder.Open(source, pages));
  ARROW_RETURN_NOT_OK(
      builder.memory_pool(arrow::system_memory_pool())->properties(batches)->Build(&reader));
  // A writer ends a group at a number of bytes, which tells what a dictionary's codes stand for.
  const auto metadata = reader->parquet_reader()->metadata();
  int64_t step = RowsInStep(1, 0);
  for (int i = 0; i < metadata->num_row_groups(); ++i) {
    const auto group = metadata->RowGroup(i);
    step = std::min({step, RowsInStep(group->num_rows(), group->total_byte_size()),
                     i + 1 < metadata->num_row_groups() ? group->num_rows() / 8 + 1 : step});
  }
  reader->set_batch_size(step);
  return {};
}

class ParquetReader final : public RowsetFormat::Reader {
 public:
  ParquetReader(std::shared_ptr<File> file, int64_t size, const ArrowLayout& layout,
                std::vector<size_t> positions)
      : source_(std::make_shared<Source>(std::move(file), size)),
        layout_(layout),
        positions_(std::move(positions)) {}

  Result<const ArrowView*> Next() override {
    ArrowSchema schema;
    ArrowArray array;
    TRY(Run(source_->status, [&]() -> arrow::Status {
      if (!batches_) ARROW_RETURN_NOT_OK(Start());
      ARROW_RETURN_NOT_OK(batches_->ReadNext(&batch_));
      if (!batch_) return {};
      // Parquet has no seconds, and gives them back as milliseconds.
      arrow::ArrayVector columns = batch_->columns();
      for (auto&& [column, field] : std::views::zip(columns, schema_->fields())) {
        if (column->type()->Equals(field->type())) continue;
        ARROW_ASSIGN_OR_RAISE(column, arrow::compute::Cast(*column, field->type()));
      }
      batch_ = arrow::RecordBatch::Make(schema_, batch_->num_rows(), std::move(columns));
      return arrow::ExportRecordBatch(*batch_, &array, &schema);
    }));
    if (!batch_) return nullptr;
    Result<ArrowView> view = ImportArrow(layout_, schema, array);
    schema.release(&schema);
    array.release(&array);
    if (!view) return Fail(Errc::kDamaged, "Parquet: {}", view.error().message);
    view_ = *std::move(view);
    return &view_;
  }

 private:
  arrow::Status Start() {
    ARROW_ASSIGN_OR_RAISE(schema_, SchemaOf(layout_));
    ARROW_RETURN_NOT_OK(OpenParquet(source_, reader_));
    const parquet::SchemaDescriptor& stored = *reader_->parquet_reader()->metadata()->schema();
    if (std::cmp_greater_equal(positions_.back(), stored.group_node()->field_count()))
      return arrow::Status::Invalid("the file lacks a column");
    std::vector<int> leaves;
    for (int leaf = 0; leaf < stored.num_columns(); ++leaf) {
      const size_t column = stored.group_node()->FieldIndex(*stored.GetColumnRoot(leaf));
      if (std::ranges::binary_search(positions_, column)) leaves.push_back(leaf);
    }
    return reader_
        ->GetRecordBatchReader({std::from_range, std::views::iota(0, reader_->num_row_groups())},
                               leaves)
        .Value(&batches_);
  }

  std::shared_ptr<Source> source_;
  const ArrowLayout& layout_;
  const std::vector<size_t> positions_;
  std::shared_ptr<arrow::Schema> schema_;
  std::unique_ptr<parquet::arrow::FileReader> reader_;
  std::unique_ptr<arrow::RecordBatchReader> batches_;
  std::shared_ptr<arrow::RecordBatch> batch_;  // It holds the buffers of `view_`.
  ArrowView view_;
};

class Parquet final : public RowsetFormat {
 public:
  [[nodiscard]] std::string_view name() const override { return "parquet"; }

  [[nodiscard]] Result<std::unique_ptr<Writer>> Create(std::shared_ptr<File> file,
                                                       const ArrowLayout& layout) const override {
    return std::make_unique<ParquetWriter>(std::move(file), layout);
  }

  [[nodiscard]] Result<std::unique_ptr<Reader>> Open(std::shared_ptr<File> file,
                                                     const ArrowLayout& layout,
                                                     std::vector<size_t> positions) const override {
    const uint64_t size = TRY(file->Size());
    return std::make_unique<ParquetReader>(std::move(file), size, layout, std::move(positions));
  }

  [[nodiscard]] Result<int64_t> Verify(std::shared_ptr<File> file) const override {
    const auto source = std::make_shared<Source>(file, TRY(file->Size()));
    int64_t rows = 0;
    TRY(Run(source->status, [&]() -> arrow::Status {
      std::unique_ptr<parquet::arrow::FileReader> reader;
      ARROW_RETURN_NOT_OK(OpenParquet(source, reader));
      ARROW_ASSIGN_OR_RAISE(const auto batches, reader->GetRecordBatchReader());
      for (const auto& batch : *batches) {
        ARROW_RETURN_NOT_OK(batch.status());
        rows += (*batch)->num_rows();
      }
      return {};
    }));
    return rows;
  }
};

}  // namespace

const RowsetFormat& ParquetFormat() {
  static const Parquet kFormat;
  return kFormat;
}

}  // namespace freshet
