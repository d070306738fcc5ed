#include "lake/tiering/change_feed.h"

#include <arrow/array/array_base.h>
#include <arrow/array/util.h>
#include <arrow/buffer.h>

#include <ranges>

#include "lake/lake_table.h"
#include "table/log_rows.h"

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

struct ChangeFeed::Chunk {
  [[nodiscard]] bool full() const {
    return rows->rows() >= kChunkRows || rows->bytes() >= kChunkBytes;
  }

  // Takes those of the first `count` rows for which `kind_of` gives one.
  void Add(const ArrowView& from, size_t count, Timestamp time, const auto& kind_of) {
    chosen.clear();
    for (uint32_t row = 0; row < count; ++row) {
      const std::optional<RowKind> kind = kind_of(row);
      if (!kind) continue;
      chosen.push_back(row);
      kinds.push_back(*kind);
    }
    times.resize(kinds.size(), time.time_since_epoch().count());
    if (chosen.size() == count) {
      rows->AddRange(from, 0, count);
    } else {
      rows->AddRows(from, chosen);
    }
  }

  std::shared_ptr<ArrowWriter> rows;
  std::vector<int64_t> times;
  std::vector<RowKind> kinds;
  std::vector<uint32_t> chosen;
};

ChangeFeed::ChangeFeed(Node& node, const Job& job)
    : node_(node),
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
  std::vector<std::shared_ptr<const BucketView>> views;
  const std::array logs{ViewRequest{.table = table_.info, .log_only = true}};
  const std::vector<TableView> cut = TRY(node_.transactions().ViewTables(logs));
  for (const auto& log : cut.front().buckets) {
    const auto view = std::make_shared<BucketView>();
    view->bucket = log->bucket;
    view->partition = log->partition;
    view->pin = log;
    view->tail = {held.Of(log->bucket->id().storage()), log->tail.end};
    if (TRY(HasGap(*log->bucket, view->tail.begin))) {
      gaps = true;
      if (info.keyed()) restarted.insert(log->bucket->id().storage().owner);
    }
    views.push_back(view);
  }
  // The earlier views' pins keep the logs meanwhile.
  const auto pins =
      gaps ? std::exchange(
                 views, TRY(node_.transactions().ViewTables(std::array{ViewRequest{table_.info}}))
                            .front()
                            .buckets)
           : decltype(views)();
  if (TRY(node_.catalog().GetTable(info.id))->schema_id() != info.schema_id())
    return Fail(Errc::kConflict, "table {} has just been altered", info.path);

  std::vector<std::pair<std::shared_ptr<BucketReader>, Offset>> read;
  for (std::shared_ptr<const BucketView> view : views) {
    const StorageId id = view->bucket->id().storage();
    const Offset begin = restarted.contains(id.owner) ? Offset{} : held.Of(id);
    if (view->tail.end == Offset{}) continue;
    plan.target.Set(id, view->tail.end);
    if (begin == view->tail.end) continue;
    read.emplace_back(view->bucket, view->tail.end);
    if (const auto pin = gaps ? view->bucket->Pin() : nullptr;
        pin && begin >= TRY(view->bucket->Bounds()).begin) {
      const auto log = std::make_shared<BucketView>();
      std::tie(log->bucket, log->partition, log->tail, log->pin) =
          std::tuple(view->bucket, view->partition, OffsetRange{begin, view->tail.end}, pin);
      view = log;
    }
    plan.pieces.emplace_back(view->partition, id.bucket, begin, view->tail.end);
    pieces_.emplace_back(std::move(view), begin);
  }
  TRY(node_.tables().Secure(read));
  TRY(PlanPartitions(held, restarted, plan));
  return plan;
}

Status ChangeFeed::PlanPartitions(const Progress& held, const std::set<int64_t>& restarted,
                                  RoundPlan& plan) {
  const TableInfo& info = *table_.info;
  const Catalog& catalog = node_.catalog();
  const auto owners = info.partitioned()
                          ? TRY(catalog.ListPartitions(info, {}))
                          : std::vector<PartitionInfo>{{PartitionId{std::to_underlying(info.id)}}};
  // This is read after the partitions, so that it has every drop that is older than one of them.
  const DepartedPartitions departed = catalog.DepartedOf(info.id);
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
    const Result<PartitionInfo> partition = id ? catalog.GetPartition(*id) : PartitionInfo();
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
  open_.try_emplace(piece, &pieces_[piece], hidden, view.tail);
  // What a log table's view hides has only left this server.
  return table_.info->keyed() ? *hidden : OffsetSet();
}

Status ChangeFeed::ReadPath(Cursor& at, Chunk& chunk) const {
  const std::vector<Rowset>& path = at.piece->view->path;
  while (!chunk.full() && (at.rowset || at.next_rowset < path.size())) {
    if (!at.rowset) {
      const Rowset& next = path[at.next_rowset++];
      at.rowset = TRY(next.Read(shape_));
    }
    const ArrowView* rows = TRY(at.rowset->Next());
    if (!rows) {
      at.rowset.reset();
      continue;
    }
    // A rowset knows only when its newest row was written.
    chunk.Add(*rows, rows->nodes.front().length, path[at.next_rowset - 1].meta.newest,
              [&](uint32_t row) {
                const Offset offset = OffsetAt(*rows, row);
                return offset < at.piece->begin || at.hidden->Has(offset)
                           ? std::nullopt
                           : std::optional(RowKind::kInsert);
              });
  }
  return {};
}

Status ChangeFeed::ReadTail(Cursor& at, Chunk& chunk) const {
  BucketReader& bucket = *at.piece->view->bucket;
  LogDecoder log(bucket, table_, shape_);
  const bool all = every_change_ || !bucket.keyed();
  at.tail.begin = TRY(log.Read(at.tail, Annotations::kSkip, [&](const LogRows& rows) {
    chunk.Add(rows.view, rows.count(), rows.header.timestamp, [&](uint32_t row) {
      const RowKind kind = KindOf(rows.ChangeOf(row));
      return all || (kind != RowKind::kUpdateBefore && !at.hidden->Has(rows.header.base + row))
                 ? std::optional(kind)
                 : std::nullopt;
    });
    return !chunk.full();
  }));
  return {};
}

Result<Batch> ChangeFeed::Next(size_t piece) {
  if (!open_.contains(piece))
    return Fail(Errc::kMalformed, "piece {} of the round is not open", piece);
  Cursor& at = open_.at(piece);
  Chunk chunk{std::make_shared<ArrowWriter>(shape_.layout, table_.format.kv_format, SIZE_MAX)};
  TRY(ReadPath(at, chunk));
  if (!chunk.full()) TRY(ReadTail(at, chunk));
  const int64_t count = std::ssize(chunk.kinds);
  if (count == 0) {
    open_.erase(piece);
    return nullptr;
  }

  const Batch stored = TRY(BatchOf(chunk.rows));
  std::shared_ptr<arrow::Buffer> offsets = stored->column_data(RowShape::kOffset)->buffers[1];
  if (const int64_t base = at.piece->lake_base; base != 0) {
    std::vector<int64_t> raised(std::from_range, std::span(offsets->data_as<int64_t>(), count));
    for (int64_t& offset : raised) offset += base;
    offsets = arrow::Buffer::FromVector(std::move(raised));
  }
  const std::array<std::shared_ptr<arrow::Buffer>, kAddedColumns + 1> added{
      arrow::Buffer::FromVector(std::vector<int32_t>(count, at.piece->view->bucket->id().index)),
      offsets, arrow::Buffer::FromVector(std::move(chunk.times)),
      arrow::Buffer::FromVector(std::move(chunk.kinds))};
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
