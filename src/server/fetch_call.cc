#include <algorithm>

#include "base/bytes.h"
#include "lake/lake.h"
#include "server/calls.h"
#include "table/log_scan.h"
#include "wire/filter.h"
#include "wire/write_request.h"

namespace freshet::calls {
namespace {

using Request = pb::FetchLogRequest;

constexpr int64_t kEarliestOffset = -2;
constexpr Millis kDefaultWait(100);
constexpr Millis kMaxWait(60'000);
// A smaller range is copied: that is quicker than sendfile(), and holds no file open.
constexpr uint64_t kMinFileRange = 32 << 10;
// How much larger than its bytes a parsed request is.
constexpr int64_t kParsedGrowth = 8;

// The tag and length of a field of `size` bytes.
std::string FieldStart(int field, uint64_t size) {
  std::string start;
  PutVarint(start, field << 3 | 2);
  PutVarint(start, size);
  return start;
}

struct BucketAnswer {
  std::string head;  // The bucket's field up to its records.
  ScanResult records;
};

// A fetch, which looks at its buckets again whenever one of them commits.
class Fetch : public std::enable_shared_from_this<Fetch> {
 public:
  explicit Fetch(Call call) : call_(std::move(call)), charge_(call_.service->requests) {}

  Status Start(std::string_view body) {
    TRY(ParseBody(request_, body));
    size_t bucket_count = 0;
    for (const Request::Table& table : request_.tables()) bucket_count += table.buckets_size();
    if (bucket_count > kMaxBucketsPerRequest) return TooManyBuckets();

    const Millis wait = request_.has_max_wait_ms() ? Millis(request_.max_wait_ms()) : kDefaultWait;
    const int64_t bytes = std::ssize(body) * kParsedGrowth;
    const MemoryPool& pool = call_.service->requests;
    waiting_ =
        request_.min_bytes() > 0 && wait > Millis(0) && pool.HasRoomFor(bytes + pool.limit() / 4);
    if (Attempt()) return {};
    charge_.Set(bytes);
    // The timer is what keeps the fetch alive.
    timer_ = call_.session->StartTimer(std::min(wait, kMaxWait), [self = shared_from_this()] {
      if (std::exchange(self->waiting_, false)) self->Attempt();
    });
    return {};
  }

 private:
  // Answers, unless there is too little and time left to wait for more.
  bool Attempt() {
    total_bytes_ = 0;
    urgent_ = false;
    watched_.clear();
    watcher_.reset();
    std::vector<std::vector<BucketAnswer>> tables;
    for (const Request::Table& table : request_.tables()) tables.push_back(ReadTable(table));

    if (waiting_ && !urgent_ && std::cmp_less(total_bytes_, request_.min_bytes())) {
      Watch();
      return false;
    }
    waiting_ = false;
    watcher_.reset();
    call_.Answer(Encode(std::move(tables)));
    return true;
  }

  // Of the attempt under way.
  std::weak_ptr<Watcher> TheWatcher() {
    if (watcher_ || !waiting_) return watcher_;
    return watcher_ = std::make_shared<Watcher>([session = std::weak_ptr(call_.session),
                                                 weak = weak_from_this(),
                                                 told = std::make_shared<std::atomic<bool>>()] {
             if (const auto open = session.lock(); open && !told->exchange(true)) {
               open->Defer([weak] {
                 if (const auto self = weak.lock(); self && self->waiting_ && self->Attempt()) {
                   self->call_.session->CancelTimer(self->timer_);
                 }
               });
             }
           });
  }

  void Watch() {
    for (const auto& [bucket, seen] : std::exchange(watched_, {}))
      bucket->Watch(seen, TheWatcher());
  }

  std::vector<BucketAnswer> ReadTable(const Request::Table& table) {
    std::optional<Projection> projection;
    std::optional<Predicate> filter;
    // The format that those two borrow from.
    std::shared_ptr<const Table> version;
    const auto prepare = [&](const TableFormat& format) -> Status {
      if (table.project()) projection = TRY(Projection::Make(format, table.columns()));
      if (table.has_filter() && table.has_filter_schema_id()) {
        filter = ReadFilter(table.filter(), format.columns());
      }
      return {};
    };

    std::vector<BucketAnswer> answers;
    for (const Request::Bucket& part : table.buckets()) {
      pb::FetchLogResponse::Bucket head;
      head.set_bucket_id(part.bucket_id());
      if (part.has_partition_id()) head.set_partition_id(part.partition_id());
      const auto read = [&]() -> Result<ScanResult> {
        const auto bucket =
            TRY(FindBucket(call_, Operation::kRead, table.table_id(), part, part.bucket_id()));
        if (!version) {
          const std::shared_ptr<const Table> current = bucket->table();
          TRY(prepare(current->format));
          version = current;
        }
        return ReadBucket(bucket, part,
                          {projection ? &*projection : nullptr, filter ? &*filter : nullptr,
                           version->format.columns()},
                          head);
      };
      Result<ScanResult> records = read();
      if (!records) FailPart(head, records.error());
      BucketAnswer& answer = answers.emplace_back(head.SerializeAsString());
      if (records) {
        answer.head +=
            FieldStart(pb::FetchLogResponse::Bucket::kRecordsFieldNumber, records->size());
        answer.records = *std::move(records);
      }
      answer.head.insert(0, FieldStart(pb::FetchLogResponse::Table::kBucketsFieldNumber,
                                       answer.head.size() + answer.records.size()));
    }
    return answers;
  }

  Result<ScanResult> ReadBucket(const std::shared_ptr<Bucket>& bucket, const Request::Bucket& part,
                                ScanOptions options, pb::FetchLogResponse::Bucket& head) {
    const OffsetRange bounds = TRY(bucket->Bounds());
    const Offset earliest =
        bounds.begin == Offset{} ? bounds.begin : Replay::Earliest(*bucket, bounds.begin);
    const Offset from = part.offset() == kEarliestOffset ? earliest : Offset{part.offset()};
    const bool in_lake = from >= earliest && from < bounds.begin;
    const int64_t room =
        std::min<int64_t>(request_.max_bytes(), call_.service->max_reply_bytes()) - total_bytes_;
    options.max_bytes = std::max<int64_t>(std::min<int64_t>(room, part.max_bytes()), 0);
    options.at_least_one = total_bytes_ == 0;
    // Younger batches were checked when they arrived, and come from the page cache.
    options.verify_before = call_.service->node.storage().clock.Now() - std::chrono::minutes(10);

    ScanResult result{.end = from};
    if (from != bounds.end && (options.max_bytes > 0 || options.at_least_one)) {
      result = TRY(in_lake ? call_.service->lake.replay().Read(bucket, from, options, TheWatcher())
                           : ScanLog(*bucket, from, options));
    }
    if (const LogSlice& slice = result.stored; slice.size() > 0 && slice.size() < kMinFileRange) {
      result.built.resize(slice.size());
      if (TRY(slice.file->Read(slice.extent.begin, result.built)) < slice.size()) {
        return Fail(Errc::kDamaged, "{} is cut short", bucket->files().Path(slice.extent.file));
      }
      result.stored = {};
    }
    total_bytes_ += static_cast<int64_t>(result.size());
    // Waiting would not help a bucket that already has more than fits.
    if (result.filtered_end || (result.end < bounds.end && (!in_lake || result.end > from)))
      urgent_ = true;
    if (waiting_) watched_.emplace_back(bucket, bounds.end);

    head.set_high_watermark(
        std::to_underlying(result.end > from ? std::max(bounds.end, result.end) : bounds.end));
    head.set_log_start_offset(std::to_underlying(earliest));
    if (result.filtered_end) head.set_filtered_end_offset(std::to_underlying(*result.filtered_end));
    return result;
  }

  void FailPart(pb::FetchLogResponse::Bucket& head, Error error) {
    // A scanner outlives a dropped table only with this code. It asks again at once, so it waits.
    if (IsDrop(error)) error.code = Errc::kBucketMissing;
    if (error.code != Errc::kBucketMissing) urgent_ = true;
    FailBucket(call_, head, error);
  }

  // Protobuf's encoding, by hand around the records so that they are not copied.
  [[nodiscard]] Reply Encode(std::vector<std::vector<BucketAnswer>> tables) const {
    Reply reply;
    for (int i = 0; i < request_.tables_size(); ++i) {
      pb::FetchLogResponse::Table table;
      table.set_table_id(request_.tables(i).table_id());
      const std::string head = table.SerializeAsString();
      uint64_t size = head.size();
      for (const BucketAnswer& answer : tables[i])
        size += answer.head.size() + answer.records.size();
      reply.Append(FieldStart(pb::FetchLogResponse::kTablesFieldNumber, size) + head);
      for (BucketAnswer& answer : tables[i]) {
        reply.Append(std::move(answer.head));
        reply.Append(std::move(answer.records.built));
        reply.Append(answer.records.stored);
      }
    }
    return reply;
  }

  Call call_;
  Request request_;
  MemoryCharge charge_;
  bool waiting_ = false;
  int64_t timer_ = 0;
  std::shared_ptr<Watcher> watcher_;

  // Of the attempt under way.
  int64_t total_bytes_ = 0;
  bool urgent_ = false;
  std::vector<std::pair<std::shared_ptr<Bucket>, Offset>> watched_;
};

}  // namespace

Status FetchLog(const Call& call, std::string_view body) {
  return std::make_shared<Fetch>(call)->Start(body);
}

}  // namespace freshet::calls
