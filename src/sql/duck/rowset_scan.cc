#include <duckdb/common/multi_file/multi_file_reader.hpp>
#include <duckdb/common/multi_file/multi_file_states.hpp>
#include <duckdb/planner/table_filter.hpp>
#include <duckdb/storage/statistics/base_statistics.hpp>
#include <ranges>

#include "format/decimal.h"
#include "sql/duck/scans.h"

namespace freshet {
namespace {

using duckdb::ClientContext;
using duckdb::FileHandle;
using duckdb::make_uniq;
using duckdb::MultiFileList;
using duckdb::unique_ptr;
using Id = duckdb::LogicalTypeId;

class DiskFileSystem final : public duckdb::FileSystem {
 public:
  explicit DiskFileSystem(Disk& disk) : disk_(disk) {}

  [[nodiscard]] std::string GetName() const override { return "Freshet"; }
  bool CanHandleFile(const std::string& path) override { return path.starts_with(kFileScheme); }
  std::string CanonicalizePath(const std::string& path,
                               duckdb::optional_ptr<duckdb::FileOpener>) override {
    return path;
  }
  bool CanSeek() override { return true; }
  bool OnDiskFile(FileHandle&) override { return true; }
  duckdb::timestamp_t GetLastModifiedTime(FileHandle&) override { return duckdb::timestamp_t(0); }

  unique_ptr<FileHandle> OpenFile(const std::string& path, duckdb::FileOpenFlags flags,
                                  duckdb::optional_ptr<duckdb::FileOpener>) override {
    auto handle = make_uniq<Handle>(*this, path, flags);
    handle->file =
        OrThrow(disk_.Open(path.substr(std::string_view(kFileScheme).size()), OpenMode::kExisting));
    return handle;
  }
  int64_t GetFileSize(FileHandle& handle) override {
    return static_cast<int64_t>(OrThrow(handle.Cast<Handle>().file->Size()));
  }
  using FileSystem::Read;
  void Read(FileHandle& handle, void* into, int64_t size, idx_t position) override {
    const std::span bytes(static_cast<char*>(into), size);
    if (OrThrow(handle.Cast<Handle>().file->Read(position, bytes)) < bytes.size())
      Throw({Errc::kDamaged, handle.path + " is cut short"});
  }

 private:
  struct Handle final : FileHandle {
    using FileHandle::FileHandle;
    void Close() override {}

    std::shared_ptr<File> file;
  };

  Disk& disk_;
};

class MaskFilter final : public duckdb::DeleteFilter {
 public:
  explicit MaskFilter(std::shared_ptr<const RowMask> mask) : mask_(std::move(mask)) {}

  idx_t Filter(duckdb::row_t first, idx_t count, duckdb::SelectionVector& chosen) override {
    chosen.Initialize(STANDARD_VECTOR_SIZE);
    duckdb::sel_t* out = chosen.data();
    idx_t kept = 0;
    auto hidden = mask_->hidden.begin() + first;
    for (duckdb::sel_t row = 0; row < count; ++row, ++hidden) {
      out[kept] = row;
      kept += *hidden ? 0 : 1;
    }
    return kept;
  }

 private:
  std::shared_ptr<const RowMask> mask_;
};

// A bound of a rowset's metadata, which is in Arrow's unit. Null if it cannot be had exactly.
duckdb::Value BoundOf(const Source& source, const Source::Column& column, int64_t bound) {
  const duckdb::LogicalType& type = column.type;
  if (type.IsIntegral()) return duckdb::Value::Numeric(type, bound);
  if (type.id() == Id::DECIMAL)
    return duckdb::Value::DECIMAL(bound, duckdb::DecimalType::GetWidth(type),
                                  duckdb::DecimalType::GetScale(type));
  if (type.id() == Id::DATE)
    return duckdb::Value::DATE(duckdb::date_t(static_cast<int32_t>(bound)));
  const ArrowLayout& layout = source.table->format.layout;
  const int64_t micros_each =
      layout.nodes[layout.column_nodes[column.position - RowShape::kFirstColumn]].unit_nanos / 1000;
  int64_t micros = 0;
  if (micros_each == 0 || __builtin_mul_overflow(bound, micros_each, &micros))
    return duckdb::Value(type);
  if (type.id() == Id::TIMESTAMP) return duckdb::Value::TIMESTAMP(duckdb::timestamp_t(micros));
  return type.id() == Id::TIMESTAMP_TZ ? duckdb::Value::TIMESTAMPTZ(duckdb::timestamp_tz_t(micros))
                                       : duckdb::Value();
}

// What a file's column is matched by: its id in a rowset, and its position in a companion.
int64_t IdentityOf(const Source& source, size_t position) {
  if (source.rollup) return static_cast<int64_t>(position);
  return RowShape::IdAt(source.table->format.columns(), position);
}

unique_ptr<duckdb::BaseStatistics> StatisticsOf(const Source& source, const Source::File& file,
                                                duckdb::column_t index) {
  if (source.rollup || index >= source.columns.size()) return nullptr;
  const Source::Column& column = source.columns[index];
  const RowsetMeta& meta = file.rowset.meta;
  const size_t stored =
      std::ranges::find(meta.columns, IdentityOf(source, column.position)) - meta.columns.begin();
  if (stored >= meta.ranges.size() || !meta.ranges[stored].bounds) return nullptr;
  const ColumnRange& range = meta.ranges[stored];
  const duckdb::Value least = BoundOf(source, column, range.bounds->first);
  const duckdb::Value greatest = BoundOf(source, column, range.bounds->second);
  if (least.IsNull() || greatest.IsNull()) return nullptr;
  auto statistics = duckdb::NumericStats::CreateUnknown(column.type);
  duckdb::NumericStats::SetMin(statistics, least);
  duckdb::NumericStats::SetMax(statistics, greatest);
  if (!range.has_nulls) statistics.Set(duckdb::StatsInfo::CANNOT_HAVE_NULL_VALUES);
  return statistics.ToUnique();
}

// The files of a source that are left after pruning.
class FileList final : public MultiFileList {
 public:
  explicit FileList(std::shared_ptr<const Source> all) : source(std::move(all)) {
    for (const Source::File& file : source->files) files.push_back(&file);
  }

  [[nodiscard]] duckdb::vector<duckdb::OpenFileInfo> GetAllFiles() const override {
    duckdb::vector<duckdb::OpenFileInfo> all;
    for (idx_t i = 0; i < files.size(); ++i) all.push_back(GetFile(i));
    return all;
  }
  // For a single file, the scan would take its threads from a footer that it has not read.
  [[nodiscard]] duckdb::FileExpandResult GetExpandResult() const override {
    return files.empty() ? duckdb::FileExpandResult::NO_FILES
                         : duckdb::FileExpandResult::MULTIPLE_FILES;
  }
  [[nodiscard]] idx_t GetTotalFileCount() const override { return files.size(); }
  [[nodiscard]] unique_ptr<MultiFileList> Copy() const override {
    return make_uniq<FileList>(*this);
  }

  unique_ptr<duckdb::NodeStatistics> GetCardinality(ClientContext&) const override {
    idx_t rows = 0;
    for (const Source::File* file : files)
      rows += source->rollup ? file->rowset.meta.companions.at(*source->rollup)
                             : file->rowset.meta.rows;
    return make_uniq<duckdb::NodeStatistics>(rows, rows);
  }

  unique_ptr<MultiFileList> ComplexFilterPushdown(
      ClientContext& context, const duckdb::MultiFileOptions&, duckdb::MultiFilePushdownInfo& info,
      duckdb::vector<unique_ptr<duckdb::Expression>>& filters) const override {
    const std::vector<const std::vector<std::string>*> partitions(
        std::from_range, files | std::views::transform([](const Source::File* file) {
                           return file->bucket ? &file->bucket->partition : nullptr;
                         }));
    const std::vector<bool> matching =
        MatchPartitions(context, *source, partitions, info.column_indexes, filters);
    return Keep([&](size_t i) { return matching[i]; });
  }

  unique_ptr<MultiFileList> DynamicFilterPushdown(ClientContext&, const duckdb::MultiFileOptions&,
                                                  const duckdb::vector<std::string>&,
                                                  const duckdb::vector<duckdb::LogicalType>&,
                                                  const duckdb::vector<duckdb::column_t>& columns,
                                                  duckdb::TableFilterSet& filters) const override {
    return Keep([&](size_t i) {
      return std::ranges::none_of(filters.filters, [&](const auto& filter) {
        const auto statistics = StatisticsOf(*source, *files[i], columns[filter.first]);
        return statistics && filter.second->CheckStatistics(*statistics) ==
                                 duckdb::FilterPropagateResult::FILTER_ALWAYS_FALSE;
      });
    });
  }

  std::shared_ptr<const Source> source;
  std::vector<const Source::File*> files;

 protected:
  [[nodiscard]] duckdb::OpenFileInfo GetFile(idx_t i) const override {
    if (i >= files.size()) return {};
    const RowsetFiles& stored = *files[i]->rowset.files;
    return kFileScheme +
           (source->rollup ? stored.CompanionPath(*source->rollup) : stored.rows_path());
  }

 private:
  [[nodiscard]] unique_ptr<MultiFileList> Keep(const auto& wanted) const {
    auto list = make_uniq<FileList>(*this);
    list->files.clear();
    for (size_t i = 0; i < files.size(); ++i) {
      if (wanted(i)) list->files.push_back(files[i]);
    }
    return list;
  }
};

class Reader final : public duckdb::MultiFileReader {
 public:
  [[nodiscard]] unique_ptr<MultiFileReader> Copy() const override { return make_uniq<Reader>(); }

  duckdb::shared_ptr<MultiFileList> CreateFileList(ClientContext& context,
                                                   const duckdb::vector<std::string>& paths,
                                                   const duckdb::FileGlobInput&) override {
    return duckdb::make_shared_ptr<FileList>(Query::FindSource(context, paths.front()));
  }

  // DuckDB matches columns by name, so both the scan's and each file's are named by their identity.
  bool Bind(duckdb::MultiFileOptions&, MultiFileList& files,
            duckdb::vector<duckdb::LogicalType>& types, duckdb::vector<std::string>& names,
            duckdb::MultiFileReaderBindData& bound) override {
    const Source& source = *files.Cast<FileList>().source;
    for (const auto& [name, type, position] : source.columns) {
      names.push_back(name);
      types.push_back(type);
      bound.schema.push_back(duckdb::MultiFileColumnDefinition::CreateFromNameAndType(
          std::to_string(IdentityOf(source, position)), type));
      bound.schema.back().default_expression =
          make_uniq<duckdb::ConstantExpression>(duckdb::Value(type));
    }
    return true;
  }

  duckdb::ReaderInitializeType InitializeReader(
      duckdb::MultiFileReaderData& data, const duckdb::MultiFileBindData& bound,
      const duckdb::vector<duckdb::MultiFileColumnDefinition>& columns,
      const duckdb::vector<duckdb::ColumnIndex>& wanted,
      duckdb::optional_ptr<duckdb::TableFilterSet> filters, ClientContext& context,
      duckdb::MultiFileGlobalState& state) override {
    duckdb::BaseFileReader& reader = *data.reader;
    const auto& list = state.file_list.Cast<FileList>();
    const auto& [bucket, rowset] = *list.files[reader.file_list_idx.GetIndex()];
    for (size_t i = 0; i < reader.columns.size(); ++i) {
      reader.columns[i].name =
          list.source->rollup ? std::to_string(i) : std::to_string(rowset.meta.columns.at(i));
    }
    if (!list.source->rollup) {
      const auto mask =
          OrThrow(rowset.Mask(bucket ? *OrThrow(bucket->Hidden(list.source->with_deletes))
                                     : OrThrow(rowset.Marks())->deletes));
      if (mask && mask->count == rowset.meta.rows)
        return duckdb::ReaderInitializeType::SKIP_READING_FILE;
      if (mask) reader.deletion_filter = make_uniq<MaskFilter>(mask);
    }
    return MultiFileReader::InitializeReader(data, bound, columns, wanted, filters, context, state);
  }
};

const FileList& ListOf(const duckdb::FunctionData& bound) {
  return bound.Cast<duckdb::MultiFileBindData>().file_list->Cast<FileList>();
}

unique_ptr<duckdb::BaseStatistics> Statistics(ClientContext&, const duckdb::FunctionData* bound,
                                              duckdb::column_t column) {
  const FileList& list = ListOf(*bound);
  unique_ptr<duckdb::BaseStatistics> all;
  for (const Source::File* file : list.files) {
    auto own = StatisticsOf(*list.source, *file, column);
    if (!own) return nullptr;
    if (all) own->Merge(*all);
    all = std::move(own);
  }
  return all;
}

}  // namespace

duckdb::TableFunction MakeRowsetFunction(duckdb::TableFunction parquet_scan) {
  duckdb::TableFunction scan = std::move(parquet_scan);
  scan.name = kRowsetFunction;
  scan.get_multi_file_reader =
      [](const duckdb::TableFunction&) -> unique_ptr<duckdb::MultiFileReader> {
    return make_uniq<Reader>();
  };
  scan.statistics = Statistics;
  scan.to_string = [](duckdb::TableFunctionToStringInput& input) {
    duckdb::InsertionOrderPreservingMap<std::string> lines;
    lines["Rowsets of"] = ListOf(*input.bind_data).source->label;
    lines["Files"] = std::to_string(ListOf(*input.bind_data).files.size());
    return lines;
  };
  scan.get_virtual_columns = [](ClientContext&, duckdb::optional_ptr<duckdb::FunctionData> bound) {
    return bound->Cast<duckdb::MultiFileBindData>().virtual_columns = {
               {duckdb::COLUMN_IDENTIFIER_EMPTY, {"", duckdb::LogicalType::BOOLEAN}}};
  };
  // These would count hidden rows, or show paths.
  scan.get_partition_stats = nullptr;
  scan.get_row_id_columns = nullptr;
  scan.late_materialization = false;
  scan.serialize = nullptr;
  scan.deserialize = nullptr;
  scan.dynamic_to_string = nullptr;
  scan.get_bind_info = nullptr;
  return scan;
}

unique_ptr<duckdb::FileSystem> MakeRowsetFileSystem(Disk& disk) {
  return make_uniq<DiskFileSystem>(disk);
}

}  // namespace freshet
