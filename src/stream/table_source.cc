// Gives a table's changes as records with rows of values, or as columns where those are taken.

#include "lake/lake.h"
#include "stream/moved_rows.h"
#include "stream/source.h"

namespace freshet::stream {
namespace {

// What one bucket gives before the next has its turn.
constexpr size_t kTurnRows = 16 << 10;
constexpr size_t kTurnBytes = 4 << 20;
// Smaller batches are copied, to gather them into one chunk.
constexpr size_t kLargeBatchRows = 256;

class TableSource final : public Source {
 public:
  TableSource(Context context, Relation relation, ReadRequest request)
      : Source(std::move(request)),
        context_(std::move(context)),
        relation_(std::move(relation)),
        shape_(relation_.schema.columns),
        reader_(context_.catalog, context_.tables, context_.transactions, relation_.table, shape_,
                {.from = request_.from,
                 .until = request_.until,
                 .start = request_.start,
                 .skip_lost = request_.skip_lost,
                 .reports_undecodable = true,
                 .archive = &context_.sql.lake().replay()}),
        chunk_(relation_.schema.columns.size() + request_.more_columns) {}

  Result<bool> Read(Millis wait, const Taker& take) override {
    take_ = &take;
    turn_rows_ = turn_bytes_ = 0;
    Result<bool> any = reader_.Read(wait, context_.stop, std::bind_front(&TableSource::Add, this));
    if (!any && any.error().code == Errc::kTableMissing) TRY(TableOf(context_.catalog, relation_));
    if (!any && any.error().code == Errc::kOffsetOutOfRange)
      any.error().message += "; to go on without them, set 'source.data.loss.handling' to IGNORE";
    if (TRY(auto(any))) TRY(Hand(next_));
    if (halted_ && in_snapshot_)
      return Fail(Errc::kCancelled, "the table's rows were not all taken");
    if (!halted_ && reader_.at_cut()) {
      request_.from = reader_.positions();
      request_.until = reader_.until();
    }
    return any;
  }

  Status Secure() override { return reader_.Secure(); }

 private:
  Result<bool> Add(const ChangedRows& changes) {
    if (const StorageId bucket = changes.bucket.id().storage(); bucket != bucket_) {
      if (chunk_.size() > 0) TRY(Hand(next_));
      bucket_ = bucket;
      next_ = positions().contains(bucket) ? positions().at(bucket) : Offset{};
    }
    in_snapshot_ = changes.in_snapshot;
    const bool large = changes.chosen.size() >= kLargeBatchRows;
    if (changes.undecodable != nullptr) {
      if (chunk_.size() == Chunk::kMaxRecords) TRY(Hand(next_));
      chunk_.faults[chunk_.size()] =
          fmt::format("the batch that ends before offset {} cannot be decoded: {}", changes.next,
                      changes.undecodable->message);
      chunk_.Add({bucket_, next_, changes.time});
    } else if (!large || !TRY(OfferColumns(changes))) {
      TRY(AddRecords(changes, large));
    }
    next_ = changes.next;
    // A few rows may have very many bytes.
    if (large || chunk_.arena.bytes() >= kTurnBytes) TRY(Hand(next_));
    // A snapshot is taken in one turn, as no position stands for a part of it.
    if (in_snapshot_) return CheckNotStopped(context_.stop).transform([&] { return !halted_; });
    turn_rows_ += 1 + changes.chosen.size();
    turn_bytes_ += changes.rows.Size(0, changes.count);
    return !halted_ && turn_rows_ < kTurnRows && turn_bytes_ < kTurnBytes;
  }

  // Returns whether they need not be given as records.
  Result<bool> OfferColumns(const ChangedRows& changes) {
    if (!request_.take_columns || changes.chosen.size() < changes.count) return false;
    if (chunk_.size() > 0) TRY(Hand(next_));
    return halted_ ? true : request_.take_columns(changes);
  }

  // With `borrow`, the chunk is handed over before the batch goes.
  Status AddRecords(const ChangedRows& changes, bool borrow) {
    const ArrowView& view = changes.rows;
    const auto nodes = std::span(view.layout->column_nodes).subspan(RowShape::kFirstColumn);
    for (const uint32_t row : changes.chosen) {
      const Record record{bucket_, OffsetAt(view, row), changes.time, changes.KindOf(row)};
      if (chunk_.size() + (record.change == ChangeType::kUpdateBefore ? 2 : 1) > Chunk::kMaxRecords)
        TRY(Hand(in_snapshot_ ? std::nullopt : std::optional(record.offset)));
      if (halted_) break;
      const std::span<Value> values = chunk_.Add(record).first(nodes.size());
      for (size_t i = 0; i < nodes.size(); ++i) {
        if (view.nodes[nodes[i]].length == 0) continue;
        values[i] = view.Read(nodes[i], row, request_.format, space_);
        if (!borrow || values[i].bytes.data() == space_.data())
          values[i] = chunk_.arena.Keep(values[i]);
      }
      if (record.change == ChangeType::kDelete && request_.follow_moves &&
          TRY(FollowMovedRow(context_.tables, changes.bucket, request_.format, values,
                             chunk_.arena)))
        chunk_.records.back().change = ChangeType::kUpdateAfter;
    }
    return {};
  }

  // Hands over the chunk. `end` is the bucket's position after its records, if there is one.
  Status Hand(std::optional<Offset> end) {
    if (halted_) return {};
    const size_t taken = chunk_.size() == 0 ? 0 : TRY((*take_)(chunk_));
    halted_ = taken < chunk_.size();
    if (halted_) end = chunk_.records[taken].offset;
    if (end) request_.from[bucket_] = *end;
    chunk_.Clear();
    return {};
  }

  const Context context_;
  const Relation relation_;
  const RowShape shape_;
  // It is ahead of this source's own positions by the chunk.
  ChangeReader reader_;

  const Taker* take_ = nullptr;
  size_t turn_rows_ = 0;
  size_t turn_bytes_ = 0;
  // These three are those of the last batch.
  StorageId bucket_;
  Offset next_{};
  bool in_snapshot_ = false;
  Chunk chunk_;
  std::string space_;
  bool halted_ = false;
};

}  // namespace

Result<std::shared_ptr<const TableInfo>> TableOf(const Catalog& catalog, const Relation& relation) {
  if (auto table = catalog.GetTable(relation.table)) return table;
  return Fail(Errc::kTableMissing, "the table of {} has been dropped", relation.path);
}

Result<Extents> ExtentsOfTable(const Context& context, const Relation& relation) {
  Extents extents;
  for (const auto& [bucket, partition] :
       TRY(context.tables.BucketsOf(*TRY(TableOf(context.catalog, relation))))) {
    const Result<OffsetRange> log = bucket->Bounds();
    if (log || log.error().code != Errc::kPartitionMissing)
      extents[bucket->id().storage()] = TRY(auto(log));
  }
  return extents;
}

Result<std::unique_ptr<Source>> OpenTableSource(const Context& context, const Relation& relation,
                                                ReadRequest request) {
  return std::make_unique<TableSource>(context, relation, std::move(request));
}

}  // namespace freshet::stream
