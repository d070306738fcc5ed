#include "lake/reading/lake_scan.h"

#include <ranges>

#include "lake/guarded.h"
#include "lake/reading/lake_state.h"
#include "lake/rows/dead_rows.h"
#include "lake/rows/sorted_runs.h"
#include "lake/tiering/unlisted_partitions.h"

namespace freshet {
namespace {

// Which of a partition's rows are wanted.
struct Limits {
  std::optional<std::map<int32_t, Offset>> ends;  // For each bucket that has any, or else all.
  std::optional<Timestamp> at;
  Offset base{};  // Where the offsets of `ends` start in the lake. Earlier rows are all wanted.

  [[nodiscard]] Offset End(int32_t bucket) const {
    if (!ends) return Offset{INT64_MAX};
    return ends->contains(bucket) ? base + (ends->at(bucket) - Offset{}) : base;
  }
  [[nodiscard]] bool MayTake(const DataFile& file) const {
    return !file.bucket || file.offsets.begin < End(*file.bucket);
  }
};

class PieceReader {
 public:
  PieceReader(std::shared_ptr<const LakeState> state, Files files, Limits limits,
              const ArrowLayout& wanted)
      : state_(std::move(state)),
        files_(std::move(files)),
        limits_(std::move(limits)),
        wanted_(wanted),
        columns_(ChooseColumns()) {}

  Status Start() {
    if (state_->removal != Removal::kSortedRuns) {
      dead_ = TRY(ReadDeletes(state_->space, files_));
      return {};
    }
    batches_ =
        TRY(MergeRuns(state_->space, std::exchange(files_, {}), columns_.fields, Deletes::kDrop));
    return {};
  }

  Result<std::shared_ptr<const ArrowWriter>> Next() {
    Batch batch;
    while (!batch || batch->num_rows() == 0) {
      batch = batches_ ? TRY(batches_()) : nullptr;
      if (batch) {
        batch = TRY(Limit(batch));
        continue;
      }
      if (next_file_ == files_.size()) return nullptr;
      const DataFile& file = *files_[next_file_++];
      batches_ = nullptr;
      if (file.content != DataFile::Content::kRows) continue;
      const OffsetRange offsets{Offset{},
                                file.bucket ? limits_.End(*file.bucket) : Offset{INT64_MAX}};
      batches_ = TRY(FileReader::Open(state_->space.store, state_->space.layout, file,
                                      columns_.layout, {offsets, DeadIn(dead_, file)}));
    }
    // The wanted columns are the first.
    auto rows = std::make_shared<ArrowWriter>(wanted_, RowFormat::kCompacted, SIZE_MAX);
    rows->AddRange(TRY(ViewOf(batch, columns_.layout)), 0, batch->num_rows());
    return rows;
  }

 private:
  [[nodiscard]] std::vector<Field> ChooseColumns() const {
    const FileLayout& layout = state_->space.layout;
    std::vector<Field> fields(std::from_range, wanted_.columns);
    std::vector<std::string_view> needed(std::from_range, layout.key);
    needed.push_back(kOffsetColumn);
    if (!layout.key.empty()) needed.push_back(kKindColumn);
    if (limits_.ends) needed.push_back(kBucketColumn);
    if (limits_.at) needed.push_back(kTimestampColumn);
    for (const Field& column : layout.columns) {
      if (std::ranges::contains(needed, column.name) &&
          !std::ranges::contains(fields, column.name, &Field::name))
        fields.push_back(column);
    }
    return fields;
  }

  [[nodiscard]] Result<Batch> Limit(const Batch& batch) const {
    if (!limits_.ends && !limits_.at) return batch;
    const auto offsets = NumbersOf<Offset>(batch, kOffsetColumn);
    const auto buckets =
        limits_.ends ? NumbersOf<int32_t>(batch, kBucketColumn) : std::span<const int32_t>();
    const auto times =
        limits_.at ? NumbersOf<Timestamp>(batch, kTimestampColumn) : std::span<const Timestamp>();
    return KeepRows(batch, [&](uint32_t row) {
      return (buckets.empty() || offsets[row] < limits_.End(buckets[row])) &&
             (times.empty() || times[row] <= *limits_.at);
    });
  }

  const std::shared_ptr<const LakeState> state_;
  Files files_;
  const Limits limits_;
  const ArrowLayout& wanted_;
  const Columns columns_;
  DeadRows dead_;
  size_t next_file_ = 0;
  BatchStream batches_;
};

// `limits_of` gives none for a partition that is not wanted.
std::vector<LakePiece> MakePieces(
    const std::shared_ptr<const LakeState>& state,
    const std::function<std::optional<Limits>(const PartitionValues&)>& limits_of) {
  std::vector<LakePiece> pieces;
  for (auto& [place, files] : ByPlace(state->files)) {
    const std::optional<Limits> limits = limits_of(place.first);
    if (!limits) continue;
    const bool together = state->removal == Removal::kSortedRuns ||
                          std::ranges::any_of(files, [](const FilePtr& file) {
                            return file->content != DataFile::Content::kRows;
                          });
    std::ranges::sort(files, {}, [](const FilePtr& file) { return file->offsets.begin; });
    for (const auto& chunk : files | std::views::chunk(together ? std::ssize(files) : 1)) {
      if (!together && !limits->MayTake(*chunk.front())) continue;

      pieces.emplace_back(
          place.first, RowsOf(chunk),
          [state, own = Files(std::from_range, chunk),
           limits](const ArrowLayout& columns) -> Result<LakePiece::Rows> {
            auto reader = std::make_unique<PieceReader>(state, own, *limits, columns);
            TRY(Guarded([&] { return reader->Start(); }));
            return [reader = std::move(reader)] { return Guarded([&] { return reader->Next(); }); };
          });
    }
  }
  return pieces;
}

}  // namespace

Result<std::vector<LakePiece>> LakeScanner::Whole(const std::shared_ptr<const TableInfo>& table) {
  if (table->options.tiering.id.empty())
    return Fail(Errc::kLakeSnapshotMissing, "table {} has no lake table; set '{}' = 'true'",
                table->path, kTieringProperty);
  return MakePieces(TRY(LakeState::Load(catalog_, tables_, records_, table)),
                    [](const PartitionValues&) { return Limits(); });
}

Result<std::vector<LakePiece>> LakeScanner::Released(const TableView& view,
                                                     std::optional<Timestamp> at) {
  const std::shared_ptr<const TableInfo>& table = view.table->info;
  if (table->options.tiering.id.empty()) return {};
  TRY(ListUnlistedPartitions(catalog_, records_, tables_, table));
  // The view's partitions, each with where its buckets' rows start on this server.
  std::map<PartitionValues, std::pair<PartitionId, std::map<int32_t, Offset>>> viewed;
  for (const auto& bucket : view.buckets) {
    auto& [id, starts] = viewed[bucket->partition];
    id = bucket->bucket->id().partition.value_or(PartitionId{});
    Offset start = std::min(bucket->first, bucket->bucket->tiered());
    // The lake has all of a partition that has expired since the view, and no longer says so.
    if (start < bucket->first && table->partitioned() && !catalog_.GetPartition(id))
      start = bucket->first;
    if (start > Offset{}) starts[bucket->bucket->id().index] = start;
  }

  std::map<PartitionValues, Limits> wanted;
  for (const auto& [values, partition] : viewed) {
    if (!partition.second.empty()) wanted[values] = {partition.second, at};
  }
  const DepartedPartitions departed = catalog_.DepartedOf(table->id);
  for (const auto& [name, expired] : departed.expired) {
    const auto found = viewed.find(expired.partition.values);
    if (found == viewed.end()) {
      // Late rows may have come since the view, and even have been tiered.
      wanted[expired.partition.values] = {std::map<int32_t, Offset>(), at, expired.offsets.end};
      continue;
    }
    const auto& [id, starts] = found->second;
    if (id < expired.partition.id)
      return Fail(Errc::kConflict, "partition '{}' of table {} has just been made again", name,
                  table->path);
    wanted[found->first] = {starts, at, departed.LakeBase({.id = id, .name = name})};
  }
  if (wanted.empty()) return {};
  return MakePieces(TRY(LakeState::Load(catalog_, tables_, records_, table)),
                    [&](const PartitionValues& partition) {
                      const auto found = wanted.find(partition);
                      return found == wanted.end() ? std::nullopt : std::optional(found->second);
                    });
}

std::shared_ptr<const Table> WithLakeColumns(const TableInfo& table) {
  const auto info = std::make_shared<TableInfo>(table);
  info->descriptor.schema.columns = LakeColumns(table);
  return std::make_shared<Table>(info);
}

}  // namespace freshet
