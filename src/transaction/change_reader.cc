#include "transaction/change_reader.h"

#include <ranges>

namespace freshet {
namespace {

constexpr uint64_t kArchiveReadBytes = 1 << 20;

Offset OffsetIn(const ChangeReader::Positions& positions, const BucketReader& bucket) {
  const auto found = positions.find(bucket.id().storage());
  return found == positions.end() ? Offset{} : found->second;
}

// Turns errors with one code into those of another.
auto Recode(Errc from, Errc to) {
  return [=](Error error) {
    if (error.code == from) error.code = to;
    return error;
  };
}

}  // namespace

ChangeReader::ChangeReader(const Catalog& catalog, Tables& tables, Transactions& transactions,
                           TableId table, const RowShape& shape, Request request)
    : catalog_(catalog),
      tables_(tables),
      transactions_(transactions),
      table_(table),
      shape_(shape),
      request_(std::move(request)) {
  if (request_.until) request_.start = Start::kWholeLog;
}

Offset ChangeReader::PositionOf(const BucketReader& bucket) const {
  return OffsetIn(request_.from, bucket);
}

Offset ChangeReader::LimitOf(const BucketReader& bucket) const {
  return request_.until ? OffsetIn(*request_.until, bucket) : Offset{INT64_MAX};
}

bool ChangeReader::NeedsRowsets(const BucketReader& bucket, Offset log_start) const {
  const Offset position = PositionOf(bucket);
  if (request_.start == Start::kSnapshot && bucket.keyed() && position == Offset{}) return true;
  return position < log_start && request_.start != Start::kLogOnly &&
         (request_.archive == nullptr || !request_.archive->Covers(bucket));
}

std::unexpected<Error> ChangeReader::Lost(const BucketReader& bucket, Offset end) const {
  return Fail(Errc::kOffsetOutOfRange,
              "offsets {} to {} of bucket {} of table {} have expired unread", PositionOf(bucket),
              end + -1, bucket.id().index, info_->path);
}

Status ChangeReader::SkipToEnd() {
  const std::array requests{ViewRequest{.table = TRY(catalog_.GetTable(table_)), .log_only = true}};
  for (const auto cut = TRY(transactions_.ViewTables(requests));
       const auto& view : cut.front().buckets)
    request_.from[view->bucket->id().storage()] = view->tail.end;
  return {};
}

Status ChangeReader::ListBuckets() {
  info_ = TRY(catalog_.GetTable(table_));
  buckets_.assign_range(TRY(tables_.BucketsOf(*info_)) |
                        std::views::transform(&PlacedBucket::bucket));
  const auto dropped = [&](const auto& entry) {
    return info_->partitioned() && !catalog_.FindOwner(entry.first.owner);
  };
  std::erase_if(request_.from, dropped);
  if (request_.until) std::erase_if(*request_.until, dropped);
  return {};
}

Status ChangeReader::BeginRound() {
  turns_.clear();
  TRY(ListBuckets());
  bool from_rowsets = false;
  for (const auto& bucket : buckets_) {
    const Result<OffsetRange> log = bucket->Bounds();
    if (!log && log.error().code == Errc::kPartitionMissing) continue;
    const Offset end = std::min(TRY(auto(log)).end, LimitOf(*bucket));
    if (PositionOf(*bucket) >= end) continue;
    turns_.emplace_back(bucket, end);
    from_rowsets = from_rowsets || NeedsRowsets(*bucket, log->begin);
  }
  // A cut costs two requests to each leader, which an idle reader is spared.
  if (from_rowsets || (!turns_.empty() && !request_.until)) {
    turns_.clear();
    buckets_.clear();
    const std::array requests{ViewRequest{.table = info_, .log_only = !from_rowsets}};
    for (const auto cut = TRY(transactions_.ViewTables(requests));
         const auto& view : cut.front().buckets) {
      const BucketReader& bucket = *buckets_.emplace_back(view->bucket);
      const Offset end = std::min(view->tail.end, LimitOf(bucket));
      if (PositionOf(bucket) >= end) continue;
      // Other views are let go, so that a long round keeps no log from expiring behind the reader.
      const bool stored = from_rowsets && NeedsRowsets(bucket, bucket.Bounds().value_or({}).begin);
      turns_.emplace_back(view->bucket, end, stored ? view : nullptr);
    }
  }
  if (request_.start == Start::kSnapshot) request_.start = Start::kHistory;
  return {};
}

Result<bool> ChangeReader::Read(Millis wait, const std::stop_token& stop,
                                const ChangeVisitor& visit) {
  if (TRY(ReadNextBucket(visit))) return true;
  if (wait <= Millis()) return false;
  // Within a round it can be waiting only for the archive. Nothing rings for a bucket that is new.
  for (const auto& bucket : buckets_) {
    if (const Offset position = PositionOf(*bucket); at_cut() && position < LimitOf(*bucket))
      bucket->Watch(position, bell_.watcher());
  }
  bell_.Wait(wait, stop);
  return ReadNextBucket(visit);
}

Result<bool> ChangeReader::ReadNextBucket(const ChangeVisitor& visit) {
  bool any = false;
  // The visitor's error is kept apart from those of the bucket, some of which are mended here.
  Status visited;
  const ChangeVisitor note = [&](const ChangedRows& changes) {
    any = true;
    const Result<bool> go_on = visit(changes);
    if (!go_on) visited = std::unexpected(go_on.error());
    if (go_on) request_.from[changes.bucket.id().storage()] = changes.next;
    return go_on.value_or(false);
  };
  if (at_cut()) TRY(BeginRound());
  for (size_t left = turns_.size(); left > 0 && !any; --left) {
    const Result<bool> read =
        turns_.front().stored ? ReadRowsets(note).transform([] { return true; }) : ReadLog(note);
    TRY(visited);
    if (!read && read.error().code != Errc::kPartitionMissing) return read;
    if (read == false) return BeginRound().and_then([&] { return ReadNextBucket(visit); });
    if (read && cursor_ && !cursor_->done()) break;
    cursor_.reset();
    const Turn& turn = turns_.front();
    if (read && PositionOf(*turn.bucket) < turn.end) turns_.emplace_back(turn.bucket, turn.end);
    turns_.pop_front();
  }
  return any;
}

Result<bool> ChangeReader::ReadLog(const ChangeVisitor& visit) {
  const auto& [bucket, end, stored] = turns_.front();
  const Bucket::Hold pin = bucket->Pin();
  const Offset log_start = TRY(bucket->Bounds()).begin;
  if (NeedsRowsets(*bucket, log_start)) return false;
  if (request_.start == Start::kLogOnly) {
    if (request_.from.try_emplace(bucket->id().storage(), log_start).first->second < log_start)
      return Lost(*bucket, log_start);
  }
  const Offset position = PositionOf(*bucket);
  std::string archived;
  if (position < log_start) {
    const ScanOptions options{.max_bytes = kArchiveReadBytes, .at_least_one = true};
    archived = TRY(request_.archive->Read(bucket, position, options, bell_.watcher())).built;
  }
  const auto view = ViewOfLog(bucket, {position, end}, pin);
  const auto table = bucket->table();
  ChangeCursor cursor(*view, *table, shape_,
                      {.offsets = view->tail, .reports_undecodable = request_.reports_undecodable});
  // Another node's log may have lost the offsets since it gave its bounds. They may be elsewhere.
  return (position < log_start ? cursor.ReadCopy(archived, visit) : cursor.Read(visit))
      .transform([] { return true; })
      .transform_error(Recode(Errc::kOffsetOutOfRange, Errc::kConflict));
}

Status ChangeReader::ReadRowsets(const ChangeVisitor& visit) {
  if (!cursor_) {
    const auto& [bucket, end, view] = turns_.front();
    const Offset position = PositionOf(*bucket);
    const Offset log_start = TRY(bucket->Bounds()).begin;
    const Offset kept = bucket->keyed() ? log_start : view->first;
    if (position > Offset{} && position < kept && !request_.skip_lost) return Lost(*bucket, kept);
    ChangeCursor::Request request{.offsets = {position, std::min(end, log_start)}};
    if (bucket->keyed() && position == Offset{} && request_.start != Start::kWholeLog)
      request = {{position, end}, ChangeCursor::Selection::kLive};
    cursor_table_ = bucket->table();
    cursor_.emplace(*view, *cursor_table_, shape_, request);
  }
  // The reader's job is to try again, as a damaged rowset gets repaired.
  return cursor_->Read(visit).transform_error(Recode(Errc::kDamaged, Errc::kIo));
}

Status ChangeReader::Secure() {
  std::vector<std::pair<std::shared_ptr<BucketReader>, Offset>> read;
  read.reserve(buckets_.size());
  for (const auto& bucket : buckets_) {
    // During its turn, a bucket gives rows from beyond its position.
    const bool in_turn = !at_cut() && bucket == turns_.front().bucket;
    read.emplace_back(bucket, in_turn ? turns_.front().end : PositionOf(*bucket));
  }
  return tables_.Secure(read);
}

}  // namespace freshet
