#include "lake/rows/file_writer.h"

#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <arrow/io/interfaces.h>
#include <arrow/util/byte_size.h>
#include <parquet/arrow/writer.h>
#include <parquet/file_writer.h>
#include <parquet/statistics.h>

#include <ranges>

#include "lake/rows/parquet_types.h"

namespace freshet {
namespace {

using enum TypeKind;

// A subscriber that reads from the lake decodes a group for each fetch that misses.
constexpr int64_t kGroupRows = 128 << 10;
constexpr int64_t kPageBytes = 256 << 10;
constexpr int64_t kDictionaryBytes = 32 << 10;
constexpr int64_t kWriteStepBytes = 64 << 10;
constexpr int64_t kParquetStepRows = 1024;
constexpr size_t kMaxBoundBytes = 64;
constexpr size_t kBoundedColumns = 32;
constexpr size_t kWriteBytes = 1 << 20;

// Keeps the store's own error, which Arrow's would blur.
class Stream final : public arrow::io::OutputStream {
 public:
  explicit Stream(std::unique_ptr<FileStore::Upload> upload) : upload_(std::move(upload)) {}

  arrow::Status Write(const void* data, int64_t size) override {
    gathered_.append(static_cast<const char*>(data), size);
    position_ += size;
    if (gathered_.size() >= kWriteBytes) Send();
    return status ? arrow::Status() : arrow::Status::IOError(status.error().message);
  }
  [[nodiscard]] arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return {}; }
  [[nodiscard]] bool closed() const override { return false; }

  Status Finish() {
    Send();
    TRY(status);
    return upload_->Finish();
  }

  Status status;

 private:
  void Send() {
    if (status) status = upload_->Write(gathered_);
    gathered_.clear();
  }

  std::unique_ptr<FileStore::Upload> upload_;
  std::string gathered_;
  int64_t position_ = 0;
};

// From Parquet's plain encoding. Null for the types that get no bounds.
Scalar BoundOf(Dialect dialect, const DataType& type, const std::string& encoded) {
  if (type.kind == kChar || type.kind == kString)
    return encoded.size() <= kMaxBoundBytes ? Scalar(Value::Bytes(encoded)) : Scalar();
  if (IsInteger(type) || type.kind == kDate) return Scalar(Value::Number(LoadNumber(encoded)));
  if (!IsTimestamp(type)) return {};
  return Scalar(TimeValue(type, __int128{LoadNumber(encoded)} *
                                    (kNanosPerMilli / TicksPerMilli(dialect, type)))
                    .value_or(Value()));
}

std::optional<ColumnBounds> BoundsOf(const parquet::FileMetaData& file, int leaf, Dialect dialect,
                                     const DataType& type) {
  std::optional<ColumnBounds> bounds;
  int64_t nulls = 0;
  const auto order = [](const Scalar& bound) {
    return std::tie(bound.number, bound.nanos, bound.bytes);
  };
  for (int i = 0; i < file.num_row_groups(); ++i) {
    const auto group = file.RowGroup(i);
    const auto statistics = group->ColumnChunk(leaf)->statistics();
    if (!statistics) return std::nullopt;
    nulls += statistics->null_count();
    if (statistics->null_count() == group->num_rows()) continue;
    if (!statistics->HasMinMax()) return std::nullopt;
    const Scalar least = BoundOf(dialect, type, statistics->EncodeMin());
    const Scalar greatest = BoundOf(dialect, type, statistics->EncodeMax());
    if (least.null || greatest.null) return std::nullopt;
    if (!bounds) bounds = {least, greatest};
    bounds->least = std::ranges::min(bounds->least, least, {}, order);
    bounds->greatest = std::ranges::max(bounds->greatest, greatest, {}, order);
  }
  if (bounds) bounds->nulls = nulls;
  return bounds;
}

}  // namespace

struct FileWriter::Open {
  [[nodiscard]] Status Run(const arrow::Status& status) const {
    TRY(stream->status);
    return Checked(status);
  }

  DataFile file;
  std::shared_ptr<Stream> stream;
  std::unique_ptr<parquet::arrow::FileWriter> writer;
  int64_t group_bytes = 0;
};

FileLayout PositionDeleteLayout() {
  return {Dialect::kIceberg,
          {{"file_path", {kString, false}, 2147483546}, {"pos", {kBigInt, false}, 2147483545}}};
}

FileWriter::FileWriter(const FileSpace& space, DataFile model)
    : space_(space),
      model_(std::move(model)),
      layout_(model_.content == DataFile::Content::kPositionDeletes ? PositionDeleteLayout()
                                                                    : space.layout) {
  arrow::FieldVector fields;
  for (const Field& column : layout_.columns)
    fields.push_back(StoredField(layout_.dialect, column));
  stored_ = arrow::schema(std::move(fields));
}

FileWriter::~FileWriter() = default;

Status FileWriter::Start() {
  auto open = std::make_unique<Open>(model_);
  open->file.path = space_.new_path(model_);
  open->stream = std::make_shared<Stream>(TRY(space_.store->Create(open->file.path)));
  parquet::schema::NodeVector nodes;
  for (const Field& column : layout_.columns) nodes.push_back(ParquetNode(layout_.dialect, column));
  const auto root =
      parquet::schema::GroupNode::Make("schema", parquet::Repetition::REQUIRED, nodes);
  parquet::WriterProperties::Builder properties;
  properties.memory_pool(arrow::system_memory_pool())
      ->compression(arrow::Compression::ZSTD)
      ->compression_level(1)
      ->max_row_group_length(kGroupRows)
      ->data_pagesize(kPageBytes)
      ->dictionary_pagesize_limit(kDictionaryBytes)
      ->disable_dictionary(std::string(kOffsetColumn))
      ->disable_dictionary(std::string(kSequenceNumberColumn))
      ->max_statistics_size(256)
      ->disable_write_page_index()
      ->set_size_statistics_level(parquet::SizeStatisticsLevel::None)
      ->enable_page_checksum();
  TRY(open->Run(parquet::arrow::FileWriter::Make(
      arrow::system_memory_pool(),
      parquet::ParquetFileWriter::Open(open->stream,
                                       std::static_pointer_cast<parquet::schema::GroupNode>(root),
                                       properties.build()),
      stored_, parquet::default_arrow_writer_properties(), &open->writer)));
  open_ = std::move(open);
  return {};
}

Result<std::vector<Scalar>> FileWriter::KeyOf(const Batch& batch, int64_t row) const {
  std::vector<Scalar> key;
  for (const std::string& name : layout_.key) {
    const Columns column({*std::ranges::find(layout_.columns, name, &Field::name)});
    const Batch one = TRY(Checked(batch->SelectColumns({batch->schema()->GetFieldIndex(name)})));
    std::string space;
    key.emplace_back(TRY(ViewOf(one, column.layout)).Read(0, row, RowFormat::kCompacted, space));
  }
  return key;
}

Status FileWriter::Add(const Batch& batch) {
  TRY(space_.check());
  if (batch->num_rows() == 0) return {};
  if (!open_) TRY(Start());
  DataFile& file = open_->file;
  if (!layout_.key.empty()) {
    if (file.rows == 0) file.first_key = TRY(KeyOf(batch, 0));
    file.last_key = TRY(KeyOf(batch, batch->num_rows() - 1));
    file.delete_rows += std::ranges::count_if(
        NumbersOf<RowKind>(batch, kKindColumn),
        [](RowKind kind) { return kind == RowKind::kDelete || kind == RowKind::kUpdateBefore; });
  }

  arrow::compute::ExecContext context(arrow::system_memory_pool());
  arrow::compute::CastOptions options;
  // A TIME is meant to hold no more than milliseconds.
  options.allow_time_truncate = true;
  arrow::ArrayVector columns;
  for (const auto& field : stored_->fields()) {
    const auto column = batch->GetColumnByName(
        field->name() == kSequenceNumberColumn ? std::string(kOffsetColumn) : field->name());
    auto cast = arrow::compute::Cast(*column, field->type(), options, &context);
    if (!cast.ok())
      return Fail(Errc::kMalformed, "column '{}' has a value that the lake cannot hold: {}",
                  field->name(), cast.status().message());
    columns.push_back(*std::move(cast));
  }
  if (std::cmp_greater_equal(open_->group_bytes, space_.buffer_bytes)) {
    TRY(open_->Run(open_->writer->NewBufferedRowGroup()));
    open_->group_bytes = 0;
  }
  // Parquet ends a page, or gives up a dictionary, only between writes or after 1,024 rows. Whoever
  // reads the file holds one of each.
  const int64_t bytes = TRY(Checked(arrow::util::ReferencedBufferSize(*batch)));
  const int64_t fitting = std::max<int64_t>(kWriteStepBytes * batch->num_rows() / (bytes + 1), 1);
  const int64_t step = fitting < kParquetStepRows / 4 ? fitting : batch->num_rows();
  const auto stored = arrow::RecordBatch::Make(stored_, batch->num_rows(), std::move(columns));
  for (int64_t first = 0; first < batch->num_rows(); first += step)
    TRY(open_->Run(open_->writer->WriteRecordBatch(*stored->Slice(first, step))));
  open_->group_bytes += bytes;
  file.rows += batch->num_rows();
  return *open_->stream->Tell() < kTargetFileBytes ? Status() : Close();
}

Status FileWriter::AddAll(BatchStream batches) {
  while (const Batch batch = TRY(batches())) TRY(Add(batch));
  return {};
}

Status FileWriter::Close() {
  const std::unique_ptr<Open> open = std::move(open_);
  TRY(open->Run(open->writer->Close()));
  TRY(open->stream->Finish());
  DataFile& file = open->file;
  file.bytes = *open->stream->Tell();
  const parquet::FileMetaData& metadata = *open->writer->metadata();
  for (const auto& [i, column] : std::views::enumerate(layout_.columns)) {
    const bool wanted = std::cmp_less(i, kBoundedColumns) || column.name.starts_with("__") ||
                        std::ranges::contains(layout_.key, column.name);
    if (!wanted || column.type.nested()) continue;
    const int leaf = metadata.schema()->ColumnIndex(
        *metadata.schema()->group_node()->field(static_cast<int>(i)));
    const auto bounds = BoundsOf(metadata, leaf, layout_.dialect, column.type);
    if (!bounds) continue;
    file.Locate(column.name, bounds->least.number, bounds->greatest.number);
    file.bounds[column.name] = *bounds;
  }
  files_.push_back(std::make_shared<DataFile>(std::move(file)));
  return {};
}

Status FileWriter::Finish(Files& files) {
  if (open_) TRY(Close());
  files.append_range(std::exchange(files_, {}));
  return {};
}

}  // namespace freshet
