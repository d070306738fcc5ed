#include "lake/rows/file_reader.h"

#include <arrow/array/util.h>
#include <arrow/compute/cast.h>
#include <arrow/compute/exec.h>
#include <arrow/io/interfaces.h>
#include <arrow/scalar.h>
#include <parquet/arrow/reader.h>
#include <parquet/schema.h>
#include <parquet/statistics.h>

#include "format/schema_mapping.h"

namespace freshet {
namespace {

constexpr int64_t kMaxBatchRows = 8192;
constexpr int64_t kBatchBytes = 512 << 10;
constexpr int64_t kReadBytes = 256 << 10;

bool MayHold(const parquet::RowGroupMetaData& group, OffsetRange offsets) {
  const int leaf = group.schema()->ColumnIndex(std::string(kOffsetColumn));
  const auto statistics = leaf < 0 ? nullptr : group.ColumnChunk(leaf)->statistics();
  if (!statistics || !statistics->HasMinMax() ||
      statistics->physical_type() != parquet::Type::INT64)
    return true;
  return Offset{LoadNumber(statistics->EncodeMax())} >= offsets.begin &&
         Offset{LoadNumber(statistics->EncodeMin())} < offsets.end;
}

// What the layout calls each of a file's columns. Where both have field ids, those decide, and a
// column that the layout lacks has no name.
std::vector<std::string> NamesInLayout(const parquet::schema::GroupNode& file,
                                       const FileLayout& layout) {
  std::vector<std::string> names;
  std::vector<int32_t> ids;
  for (int column = 0; column < file.field_count(); ++column) {
    names.push_back(file.field(column)->name());
    ids.push_back(file.field(column)->field_id());
  }
  const auto is_missing = [](int32_t id) { return id < 0; };
  if (std::ranges::any_of(ids, is_missing) ||
      std::ranges::any_of(layout.columns, is_missing, &Field::id))
    return names;
  const SchemaMapping mapping(ids, layout.columns);
  for (size_t stored = 0; stored < names.size(); ++stored) {
    const std::optional<size_t> column = mapping.DestinationOf(stored);
    names[stored] = column ? layout.columns[*column].name : "";
  }
  return names;
}

}  // namespace

struct FileReader::State {
  // Moves on to the next group that is wanted, and returns whether there is one.
  Result<bool> StartGroup() {
    const auto metadata = reader->parquet_reader()->metadata();
    for (; next_group < metadata->num_row_groups(); ++next_group) {
      const auto group = metadata->RowGroup(next_group);
      if (!MayHold(*group, options.offsets)) {
        next_position += group->num_rows();
        continue;
      }
      reader->set_batch_size(std::clamp<int64_t>(
          kBatchBytes * group->num_rows() / std::max<int64_t>(group->total_byte_size(), 1), 1,
          kMaxBatchRows));
      batches = TRY(Checked(reader->GetRecordBatchReader({next_group++}, leaves)));
      return true;
    }
    return false;
  }

  [[nodiscard]] Result<Batch> Convert(const Batch& stored) const {
    arrow::compute::ExecContext context(arrow::system_memory_pool());
    arrow::compute::CastOptions cast;
    cast.allow_time_truncate = true;
    arrow::ArrayVector columns;
    for (const auto& field : schema->fields()) {
      if (const auto name = std::ranges::find(names, field->name()); name != names.end()) {
        const auto column = stored->column(static_cast<int>(name - names.begin()));
        columns.push_back(
            TRY(Checked(arrow::compute::Cast(*column, field->type(), cast, &context))));
      } else if (const auto value = partition.find(field->name()); value != partition.end()) {
        const auto scalar = TRY(Checked(arrow::Scalar::Parse(field->type(), value->second)));
        columns.push_back(TRY(Checked(
            arrow::MakeArrayFromScalar(*scalar, stored->num_rows(), context.memory_pool()))));
      } else if (field->nullable()) {
        columns.push_back(TRY(Checked(
            arrow::MakeArrayOfNull(field->type(), stored->num_rows(), context.memory_pool()))));
      } else {
        const auto zero = TRY(Checked(arrow::MakeScalar(field->type(), 0)));
        columns.push_back(TRY(
            Checked(arrow::MakeArrayFromScalar(*zero, stored->num_rows(), context.memory_pool()))));
      }
    }
    return arrow::RecordBatch::Make(schema, stored->num_rows(), std::move(columns));
  }

  Result<Batch> Next() {
    Batch stored;
    while (!batches || !(stored = TRY(Checked(batches->Next())))) {
      if (!TRY(StartGroup())) return nullptr;
    }
    position = std::exchange(next_position, next_position + stored->num_rows());
    Batch batch = TRY(Convert(stored));
    if (!options.deleted) return batch;
    return KeepRows(batch,
                    [&](uint32_t row) { return !options.deleted->Has(Offset{position + row}); });
  }

  [[nodiscard]] Error Name(Error error) const {
    error.message = fmt::format("cannot read {}: {}", path, error.message);
    return error;
  }

  std::shared_ptr<FileStore> store;
  std::string path;
  Options options;
  std::shared_ptr<arrow::Schema> schema;
  std::unique_ptr<parquet::arrow::FileReader> reader;
  std::vector<int> leaves;
  std::vector<std::string> names;  // Of the columns that those make up, in the layout.
  Properties partition;
  std::unique_ptr<arrow::RecordBatchReader> batches;
  int next_group = 0;
  int64_t position = 0;
  int64_t next_position = 0;
};

FileReader::FileReader(std::unique_ptr<State> state) : state_(std::move(state)) {}
FileReader::FileReader(FileReader&&) noexcept = default;
FileReader::~FileReader() = default;

Result<FileReader> FileReader::Open(std::shared_ptr<FileStore> store, const FileLayout& layout,
                                    const DataFile& file, const ArrowLayout& columns,
                                    Options options) {
  auto state =
      std::make_unique<State>(std::move(store), file.path, options, TRY(SchemaOf(columns)));
  for (const auto& [column, value] : std::views::zip(layout.partition, file.partition))
    state->partition[column.name] = value;
  parquet::ReaderProperties pages(arrow::system_memory_pool());
  pages.enable_buffered_stream();
  pages.set_buffer_size(kReadBytes);
  pages.set_page_checksum_verification(true);
  parquet::ArrowReaderProperties batches;
  batches.set_pre_buffer(false);
  // Spark writes microseconds that way, for dates that nanoseconds cannot reach.
  if (layout.dialect != Dialect::kPaimon)
    batches.set_coerce_int96_timestamp_unit(arrow::TimeUnit::MICRO);
  const auto open = [&]() -> Status {
    parquet::arrow::FileReaderBuilder builder;
    TRY(Checked(builder.Open(TRY(state->store->Open(file.path, file.bytes)), pages)));
    return Checked(builder.memory_pool(arrow::system_memory_pool())
                       ->properties(batches)
                       ->Build(&state->reader));
  };
  TRY(open().transform_error([&](const Error& error) { return state->Name(error); }));
  const parquet::SchemaDescriptor& stored = *state->reader->parquet_reader()->metadata()->schema();
  const std::vector<std::string> names = NamesInLayout(*stored.group_node(), layout);
  for (int leaf = 0; leaf < stored.num_columns(); ++leaf) {
    const std::string& name = names[stored.group_node()->FieldIndex(*stored.GetColumnRoot(leaf))];
    if (!state->schema->GetFieldByName(name)) continue;
    state->leaves.push_back(leaf);
    if (leaf == 0 || stored.GetColumnRoot(leaf) != stored.GetColumnRoot(leaf - 1))
      state->names.push_back(name);
  }
  return FileReader(std::move(state));
}

Result<Batch> FileReader::Next() {
  return state_->Next().transform_error([&](const Error& error) { return state_->Name(error); });
}

int64_t FileReader::position() const { return state_->position; }

}  // namespace freshet
