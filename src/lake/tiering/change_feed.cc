#include "lake/tiering/change_feed.h"

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>

#include <ranges>

#include "lake/lake_table.h"

namespace freshet {
namespace {

constexpr size_t kChunkRows = 8192;
constexpr size_t kChunkBytes = 1 << 20;

std::vector<Field> AddedColumns(const TableInfo& table) {
  const std::vector<Field> all = LakeColumns(table);
  std::vector<Field> added(all.end() - kAddedColumns, all.end());
  added.push_back(KindField());
  return added;
}

RowKind KindOf(ChangeType change) {
  return change == ChangeType::kAppend ? RowKind::kInsert
                                       : static_cast<RowKind>(std::to_underlying(change) - 1);
}

}  // namespace

ChangeFeed::ChangeFeed(const Catalog& catalog, Tables& tables, Transactions& transactions,
                       const Job& job)
    : catalog_(catalog),
      tables_(tables),
      transactions_(transactions),
      job_(job),
      table_(job.table),
      shape_(table_.format.columns()),
      added_(AddedColumns(*job.table)) {}

Result<bool> ChangeFeed::HasGap(BucketReader& bucket, Offset held) const {
  const OffsetRange log = TRY(bucket.Bounds());
  const auto differs = [&](std::string_view how) {
    return Fail(Errc::kDamaged,
                "the lake has bucket {} of table {} up to offset {}, {}; to tier the table afresh, "
                "remove the lake table and reset '{}'",
                bucket.id().index, table_.info->path, held, how, kTieringIdProperty);
  };
  if (held > log.end) return differs("which is beyond its log");
  if (held < log.begin && held < job_.recorded.Of(bucket.id().storage()) && !bucket.keyed())
    return differs("and has lost later rows that this server has released");
  return held < log.begin;
}

Result<RoundPlan> ChangeFeed::Begin(const Progress& held, bool every_change) {
  const TableInfo& info = *table_.info;
  every_change_ = every_change;
  open_.clear();
  pieces_.clear();
  RoundPlan plan{{info.options.tiering.id, info.schema_id()}};
  // The partitions that start again from what the buckets now hold.
  std::set<int64_t> restarted;
  bool gaps = false;
  const auto logs = TRY(transactions_.ViewTables(std::array{ViewRequest{table_.info, {}, true}}));
  for (const auto& log : logs.front().buckets) {
    const StorageId id = log->bucket->id().storage();
    if (!TRY(HasGap(*log->bucket, held.Of(id)))) continue;
    gaps = true;
    if (info.keyed()) restarted.insert(id.owner);
  }
  // The first cut keeps the logs meanwhile.
  const auto cut =
      gaps ? TRY(transactions_.ViewTables(std::array{ViewRequest{table_.info}})) : logs;
  if (TRY(catalog_.GetTable(info.id))->schema_id() != info.schema_id())
    return Fail(Errc::kConflict, "table {} has just been altered", info.path);

  std::vector<std::pair<std::shared_ptr<BucketReader>, Offset>> read;
  for (std::shared_ptr<const BucketView> view : cut.front().buckets) {
    const StorageId id = view->bucket->id().storage();
    const Offset begin = restarted.contains(id.owner) ? Offset{} : held.Of(id);
    if (view->tail.end == Offset{}) continue;
    plan.target.Set(id, view->tail.end);
    if (begin == view->tail.end) continue;
    read.emplace_back(view->bucket, view->tail.end);
    if (const auto pin = gaps ? view->bucket->Pin() : view->pin;
        !gaps || begin >= TRY(view->bucket->Bounds()).begin) {
      const auto log = ViewOfLog(view->bucket, {begin, view->tail.end}, pin);
      log->partition = view->partition;
      view = log;
    }
    plan.pieces.emplace_back(view->partition, id.bucket, begin, view->tail.end);
    pieces_.emplace_back(std::move(view), begin);
  }
  TRY(tables_.Secure(read));
  TRY(PlanPartitions(held, restarted, plan));
  return plan;
}

Status ChangeFeed::PlanPartitions(const Progress& held, const std::set<int64_t>& restarted,
                                  RoundPlan& plan) {
  const TableInfo& info = *table_.info;
  const auto owners = info.partitioned()
                          ? TRY(catalog_.ListPartitions(info, {}))
                          : std::vector<PartitionInfo>{{PartitionId{std::to_underlying(info.id)}}};
  // This is read after the partitions, so that it has every drop that is older than one of them.
  const DepartedPartitions departed = catalog_.DepartedOf(info.id);
  for (const PartitionInfo& partition : owners) {
    const int64_t owner = std::to_underlying(partition.id);
    if (!plan.target.ends.contains(owner)) plan.target.Set({owner, 0}, {});
    const bool first = !held.ends.contains(owner) && departed.LakeBase(partition) == Offset{};
    if (first || restarted.contains(owner)) plan.fresh.push_back(partition.values);
  }
  for (const auto& [name, drop] : departed.dropped) {
    plan.target.Set({std::to_underlying(drop.partition.id), 0}, {});
    if (!held.HasDone(drop.partition.id)) plan.fresh.push_back(drop.partition.values);
  }
  // Rows that were dropped after the cut must not be added by the commit that does their drop.
  for (auto&& [piece, planned] : std::views::zip(pieces_, plan.pieces)) {
    const std::optional<PartitionId> id = piece.view->bucket->id().partition;
    const Result<PartitionInfo> partition = id ? catalog_.GetPartition(*id) : PartitionInfo();
    if (!partition || !piece.view->bucket->CheckOnline())
      return Fail(Errc::kConflict, "a partition of table {} has just been dropped", info.path);
    piece.lake_base = departed.LakeBase(*partition) - Offset{};
    planned.begin = planned.begin + piece.lake_base;
    planned.end = planned.end + piece.lake_base;
  }
  return {};
}

Result<OffsetSet> ChangeFeed::Open(size_t piece) {
  if (piece >= pieces_.size()) return Fail(Errc::kMalformed, "the round has no piece {}", piece);
  const BucketView& view = *pieces_[piece].view;
  const OffsetSet* hidden = TRY(view.Hidden(false));
  open_.erase(piece);
  using enum ChangeCursor::Selection;
  open_.try_emplace(
      piece, view, table_, shape_,
      ChangeCursor::Request{{pieces_[piece].begin, view.tail.end}, every_change_ ? kAll : kNet});
  // What a log table's view hides has only left this server.
  return table_.info->keyed() ? *hidden : OffsetSet();
}

Result<Batch> ChangeFeed::Next(size_t piece) {
  if (!open_.contains(piece))
    return Fail(Errc::kMalformed, "piece {} of the round is not open", piece);
  const auto rows = std::make_shared<ArrowWriter>(shape_.layout, table_.format.kv_format, SIZE_MAX);
  std::vector<int64_t> times;
  std::vector<RowKind> kinds;
  TRY(open_.at(piece).Read([&](const ChangedRows& changes) {
    changes.CopyTo(*rows);
    times.resize(rows->rows(), changes.time.time_since_epoch().count());
    if (changes.kinds.empty()) {
      kinds.resize(rows->rows(), RowKind::kInsert);
    } else {
      for (const uint32_t row : changes.chosen) kinds.push_back(KindOf(changes.KindOf(row)));
    }
    return rows->rows() < kChunkRows && rows->bytes() < kChunkBytes;
  }));
  const int64_t count = std::ssize(kinds);
  if (count == 0) {
    open_.erase(piece);
    return nullptr;
  }

  const Batch stored = TRY(BatchOf(rows));
  std::shared_ptr<arrow::Buffer> offsets = stored->column_data(RowShape::kOffset)->buffers[1];
  if (const int64_t base = pieces_[piece].lake_base; base != 0) {
    std::vector<int64_t> raised(std::from_range, std::span(offsets->data_as<int64_t>(), count));
    for (int64_t& offset : raised) offset += base;
    offsets = arrow::Buffer::FromVector(std::move(raised));
  }
  const std::array<std::shared_ptr<arrow::Buffer>, kAddedColumns + 1> added{
      arrow::Buffer::FromVector(
          std::vector<int32_t>(count, pieces_[piece].view->bucket->id().index)),
      offsets, arrow::Buffer::FromVector(std::move(times)),
      arrow::Buffer::FromVector(std::move(kinds))};
  arrow::FieldVector fields(std::from_range,
                            stored->schema()->fields() | std::views::drop(RowShape::kFirstColumn));
  arrow::ArrayVector columns(std::from_range,
                             stored->columns() | std::views::drop(RowShape::kFirstColumn));
  const auto schema = TRY(SchemaOf(added_.layout));
  for (const auto& [field, values] : std::views::zip(schema->fields(), added)) {
    fields.push_back(field);
    columns.push_back(
        arrow::MakeArray(arrow::ArrayData::Make(field->type(), count, {nullptr, values}, 0)));
  }
  return arrow::RecordBatch::Make(arrow::schema(std::move(fields)), count, std::move(columns));
}

}  // namespace freshet
