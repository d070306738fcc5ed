// Reads a table's logs. What has left them comes first, from the lake or from the rowsets.

#include <ranges>

#include "lake/lake.h"
#include "stream/moved_rows.h"
#include "stream/source.h"
#include "table/bell.h"
#include "table/log_rows.h"

namespace freshet::stream {
namespace {

// What one bucket gives before the next has its turn.
constexpr int64_t kTurnRows = 16 << 10;
constexpr size_t kTurnBytes = 4 << 20;
constexpr size_t kLargeBatchRows = 256;

class TableSource final : public Source {
 public:
  TableSource(Context context, Relation relation, ReadRequest request)
      : Source(std::move(request)),
        context_(std::move(context)),
        relation_(std::move(relation)),
        shape_(relation_.schema.columns),
        chunk_(relation_.schema.columns.size() + request_.more_columns) {}

  Result<bool> Read(Millis wait, const Taker& take) override {
    take_ = &take;
    if (TRY(ReadNextBucket())) return true;
    if (wait <= Millis()) return false;
    // Nothing rings for a bucket that is new.
    for (const auto& bucket : buckets_) {
      const Offset position = PositionOf(*bucket);
      if (position >= TRY(bucket->Bounds()).begin && position < EndOf(*bucket))
        bucket->Watch(position, bell_.watcher());
    }
    bell_.Wait(wait, context_.stop);
    return ReadNextBucket();
  }

  Status Secure() override {
    std::vector<std::pair<std::shared_ptr<BucketReader>, Offset>> read;
    read.reserve(buckets_.size());
    for (const auto& bucket : buckets_) read.emplace_back(bucket, PositionOf(*bucket));
    return context_.node().tables().Secure(read);
  }

 private:
  [[nodiscard]] Offset PositionOf(const BucketReader& bucket) const {
    const auto found = positions().find(bucket.id().storage());
    return found == positions().end() ? Offset{} : found->second;
  }

  [[nodiscard]] Offset EndOf(const BucketReader& bucket) const {
    if (!request_.until) return Offset{INT64_MAX};
    const auto found = request_.until->find(bucket.id().storage());
    return found == request_.until->end() ? Offset{} : found->second;
  }

  Status ListBuckets() {
    info_ = TRY(TableOf(context_.node(), relation_));
    // Clients have only ever disagreed on Fluss's own hash.
    const LakeFormat hash = info_->options.lake;
    may_have_moves_ = request_.follow_moves && info_->descriptor.bucket_count > 1 &&
                      (hash == LakeFormat::kNone || hash == LakeFormat::kLance);
    buckets_.assign_range(TRY(context_.node().tables().BucketsOf(*info_)) |
                          std::views::transform(&PlacedBucket::bucket));
    // Partitions come and go.
    const auto dropped = [&](const auto& entry) {
      return info_->partitioned() && !context_.node().catalog().FindOwner(entry.first.owner);
    };
    std::erase_if(request_.from, dropped);
    if (request_.until) std::erase_if(*request_.until, dropped);
    if (!std::exchange(view_used_, false)) view_.reset();
    next_ = 0;
    return {};
  }

  // Returns false once a whole round has found nothing.
  Result<bool> ReadNextBucket() {
    for (bool listed = false; next_ < buckets_.size() || !std::exchange(listed, true);) {
      if (next_ == buckets_.size()) TRY(ListBuckets());
      if (buckets_.empty()) break;
      const std::shared_ptr<BucketReader> bucket = buckets_[next_++];
      Result<bool> moved = ReadBucket(bucket);
      if (!moved && moved.error().code == Errc::kPartitionMissing) continue;
      if (!moved && moved.error().code == Errc::kTableMissing)
        TRY(TableOf(context_.node(), relation_));
      if (!moved || *moved) return moved;
    }
    return false;
  }

  Result<bool> ReadBucket(const std::shared_ptr<BucketReader>& bucket) {
    const Offset position = PositionOf(*bucket);
    if (position >= std::min(TRY(bucket->Bounds()).end, EndOf(*bucket))) return false;
    const auto pin = bucket->Pin();
    const OffsetRange log = TRY(bucket->Bounds());
    chunk_.Clear();
    if (position >= log.begin) {
      TRY(ReadLog(*bucket, {position, std::min(log.end, EndOf(*bucket))}));
    } else if (Replay::Earliest(*bucket, log.begin) <= position) {
      TRY(ReadLake(bucket));
    } else {
      TRY(ReadRowsets(*bucket, {position, log.begin}).transform_error([](Error error) {
        // The query is to try again, as a damaged rowset gets repaired.
        if (error.code == Errc::kDamaged) error.code = Errc::kIo;
        return error;
      }));
    }
    return PositionOf(*bucket) > position || halted_;
  }

  Status ReadLog(BucketReader& bucket, OffsetRange offsets) {
    size_t bytes = 0;
    return bucket
        .Visit(offsets, Annotations::kSkip,
               [&](LoggedBatch& reader) -> Result<bool> {
                 TRY(ReadBatch(bucket, reader.header(), TRY(reader.ReadChecked())));
                 bytes += reader.header().size;
                 return !halted_ && reader.header().end() - offsets.begin < kTurnRows &&
                        bytes < kTurnBytes;
               })
        .transform_error([](Error error) {
          // Another node's log has lost them since it gave its bounds. They may be elsewhere.
          if (error.code == Errc::kOffsetOutOfRange) error.code = Errc::kConflict;
          return error;
        })
        .and_then([&](Offset end) { return Hand(bucket, end); });
  }

  Status ReadLake(const std::shared_ptr<BucketReader>& bucket) {
    const ScanResult found = TRY(context_.sql.lake().replay().Read(
        bucket, PositionOf(*bucket), {.max_bytes = kTurnBytes / 4, .at_least_one = true},
        bell_.watcher()));
    for (const WholeBatch& batch : TRY(SplitBatches(found.built))) {
      if (!halted_) TRY(ReadBatch(*bucket, batch.header, batch.bytes));
    }
    return Hand(*bucket, found.end);
  }

  Status ReadBatch(BucketReader& bucket, const BatchHeader& header, std::string_view batch) {
    const auto table = bucket.table();
    LogDecoder decoder(bucket, *table, shape_);
    const Offset position = PositionOf(bucket);
    Record record{bucket.id().storage(), std::max(header.base, position), header.timestamp};
    decoder.on_set_aside = [&](OffsetRange offsets, const Error& why) {
      chunk_.faults[chunk_.size()] = fmt::format(
          "the batch that ends before offset {} cannot be decoded: {}", offsets.end, why.message);
      chunk_.Add(record);
    };
    if (chunk_.size() + 2 > Chunk::kMaxRecords) TRY(Hand(bucket, record.offset));
    TRY(decoder.Decode(header, batch, {}, [&](const LogRows& rows) -> Result<bool> {
      // Only small batches are worth copying, to gather them.
      const bool borrow = rows.count() >= kLargeBatchRows;
      for (size_t row = record.offset - header.base; row < rows.count() && !halted_; ++row) {
        record.offset = header.base + static_cast<int64_t>(row);
        record.change = rows.ChangeOf(row);
        if (chunk_.size() + (record.change == ChangeType::kUpdateBefore ? 2 : 1) >
            Chunk::kMaxRecords)
          TRY(Hand(bucket, record.offset));
        Add(record, rows.view, row, borrow);
        if (record.change == ChangeType::kDelete && may_have_moves_) TRY(FollowMove(bucket));
      }
      if (borrow) TRY(Hand(bucket, header.end()));
      return true;
    }));
    // A few rows may have very many bytes.
    return chunk_bytes_ < kTurnBytes ? Status() : Hand(bucket, header.end());
  }

  // For the chunk's last record, which is a delete.
  Status FollowMove(const BucketReader& bucket) {
    const auto row = chunk_.Row(chunk_.size() - 1).first(relation_.schema.columns.size());
    if (TRY(FollowMovedRow(context_.node(), bucket, request_.format, row, chunk_.arena)))
      chunk_.records.back().change = ChangeType::kUpdateAfter;
    return {};
  }

  // A keyed table's rowsets are not in the order of their offsets, so it can stop only after all.
  Status ReadRowsets(BucketReader& bucket, OffsetRange offsets) {
    if (!view_)
      view_ = std::move(
          TRY(context_.node().transactions().ViewTables(std::array{ViewRequest{info_}})).front());
    view_used_ = true;
    const auto found = std::ranges::find(view_->buckets, bucket.id(),
                                         [](const auto& view) { return view->bucket->id(); });
    if (found == view_->buckets.end())
      return Fail(Errc::kConflict, "table {} has just been changed", relation_.path);
    const BucketView& view = **found;
    if (offsets.begin > Offset{} && (bucket.keyed() || offsets.begin < view.first) &&
        !request_.skip_lost)
      return Fail(Errc::kOffsetOutOfRange,
                  "offsets {} to {} of bucket {} of table {} have expired unread; to go on without "
                  "them, set 'source.data.loss.handling' to IGNORE",
                  offsets.begin, (bucket.keyed() ? offsets.end : view.first) + -1,
                  bucket.id().index, relation_.path);
    const OffsetSet& hidden = *TRY(view.Hidden(false));
    for (const Rowset& rowset : view.path) {
      if (rowset.meta.version.end <= offsets.begin || rowset.meta.version.begin >= offsets.end)
        continue;
      const auto reader = TRY(rowset.Read(shape_));
      Record record{bucket.id().storage(),
                    {},
                    rowset.meta.newest,
                    bucket.keyed() ? ChangeType::kInsert : ChangeType::kAppend};
      while (const ArrowView* rows = TRY(reader->Next())) {
        TRY(CheckNotStopped(context_.stop));
        for (size_t row = 0; row < rows->nodes.front().length && !halted_; ++row) {
          record.offset = OffsetAt(*rows, row);
          if (record.offset < offsets.begin || record.offset >= offsets.end ||
              hidden.Has(record.offset))
            continue;
          if (chunk_.size() == Chunk::kMaxRecords || chunk_bytes_ >= kTurnBytes)
            TRY(Hand(bucket, bucket.keyed() ? offsets.begin : record.offset));
          Add(record, *rows, row, false);
        }
      }
      if (bucket.keyed()) continue;
      offsets.end = std::min(offsets.end, rowset.meta.version.end);
      break;
    }
    TRY(Hand(bucket, offsets.end));
    if (halted_ && bucket.keyed())
      return Fail(Errc::kCancelled, "the table's rows were not all taken");
    return {};
  }

  void Add(const Record& record, const ArrowView& view, size_t row, bool borrow) {
    const std::span<Value> values = chunk_.Add(record);
    const auto nodes = std::span(view.layout->column_nodes).subspan(RowShape::kFirstColumn);
    for (size_t i = 0; i < nodes.size(); ++i) {
      if (view.nodes[nodes[i]].length == 0) continue;
      values[i] = view.Read(nodes[i], row, request_.format, space_);
      if (borrow && !relation_.schema.columns[i].type.nested() &&
          !IsWideDecimal(relation_.schema.columns[i].type))
        continue;
      values[i] = chunk_.arena.Keep(values[i]);
      chunk_bytes_ += values[i].bytes.size();
    }
  }

  // Hands over the chunk, whose records are all of those before `end`.
  Status Hand(const BucketReader& bucket, Offset end) {
    if (halted_) return {};
    const size_t taken = chunk_.size() == 0 ? 0 : TRY((*take_)(chunk_));
    halted_ = taken < chunk_.size();
    request_.from[bucket.id().storage()] = halted_ ? chunk_.records[taken].offset : end;
    chunk_.Clear();
    chunk_bytes_ = 0;
    return {};
  }

  const Context context_;
  const Relation relation_;
  const RowShape shape_;
  std::shared_ptr<const TableInfo> info_;
  std::vector<std::shared_ptr<BucketReader>> buckets_;
  size_t next_ = 0;
  std::optional<TableView> view_;  // Only while rowsets are being read.
  bool view_used_ = false;
  bool may_have_moves_ = false;
  Bell bell_;

  const Taker* take_ = nullptr;
  Chunk chunk_;
  size_t chunk_bytes_ = 0;
  std::string space_;
  bool halted_ = false;
};

}  // namespace

Result<std::shared_ptr<const TableInfo>> TableOf(Node& node, const Relation& relation) {
  if (auto table = node.catalog().GetTable(relation.table)) return table;
  return Fail(Errc::kTableMissing, "the table of {} has been dropped", relation.path);
}

Result<Extents> ExtentsOfTable(Node& node, const Relation& relation) {
  Extents extents;
  for (const auto& [bucket, partition] :
       TRY(node.tables().BucketsOf(*TRY(TableOf(node, relation))))) {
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
