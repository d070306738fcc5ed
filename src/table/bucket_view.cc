#include "table/bucket_view.h"

#include <fmt/chrono.h>

#include "table/log_rows.h"
#include "table/rowset_source.h"

namespace freshet {
namespace {

// Without rowsets, a changelog that is this many times its table's rows is not worth reading.
constexpr int64_t kMaxChangesEach = 8;
constexpr int64_t kShortChangelog = 1'000'000;

std::unexpected<Error> BeyondHistory(const ViewRequest& request, Timestamp oldest) {
  return Fail(Errc::kInvalidTimestamp,
              "table {} cannot be read at {:%F %T}: the oldest time that can be read is {:%F %T} "
              "(UTC), and {} sets how far back that goes",
              request.table->path, *request.at, oldest, kHistoryProperty);
}

}  // namespace

Status CheckTime(const ViewRequest& request, Timestamp now) {
  if (!request.at) return {};
  const TableInfo& table = *request.table;
  Millis history = table.options.history;
  if (!table.keyed() && !table.options.keep_rows)
    history = std::min(history, table.options.log_ttl.value_or(history));
  if (const Timestamp oldest = std::max(now - history, table.created); *request.at < oldest)
    return BeyondHistory(request, oldest);
  if (*request.at <= now) return {};
  return Fail(Errc::kInvalidTimestamp, "{:%F %T} is in the future: it is {:%F %T} (UTC)",
              *request.at, now);
}

Result<PendingView> PendingView::Begin(LocalStore& store, std::shared_ptr<Bucket> bucket,
                                       ViewRequest request) {
  PendingView view(store, std::move(bucket), std::move(request));
  Bucket& own = *view.bucket_;
  view.pin_ = own.Pin();
  // Before the log's end, so that its live rowsets end no later.
  view.graph_ = store.rowsets().Of(own.id().storage());
  const OffsetRange log = TRY(own.Bounds());
  view.log_start_ = log.begin;
  if (own.keyed() && !view.request_.at && !view.request_.log_only) {
    const Offset covered = view.graph_->span().end;
    const bool long_way =
        !store.storage().settings.build_rowsets &&
        log.end - covered > std::max(kShortChangelog, kMaxChangesEach * TRY(own.CountRows()));
    if (covered < log.begin || long_way) view.index_ = TRY(store.Capture(own));
  }
  return view;
}

Result<std::shared_ptr<BucketView>> PendingView::Finish(Offset end) && {
  auto view = std::make_shared<BucketView>();
  view->bucket = bucket_;
  view->pin = pin_;
  view->tail = {log_start_, end};
  if (request_.at && *request_.at < store_.storage().clock.Now())
    view->tail.end = std::min(end, TRY(bucket_->FindTime(*request_.at + Millis(1))));
  if (index_) {
    Rowset& copy = view->path.emplace_back(TRY(store_.rowsets().New(bucket_->id().storage())));
    view->tail.begin = index_->end();
    TRY(WriteFromIndex(*bucket_->table(), *index_, store_.storage().budget.rowset_buffer(), copy));
  } else if (!request_.log_only) {
    TRY(FindPath(*view));
  }
  *pin_ = view->tail.begin;
  return view;
}

Status PendingView::FindPath(BucketView& view) {
  view.first = FirstKept(*bucket_, *graph_, log_start_);
  view.path = graph_->Path({view.first, view.tail.end});
  view.tail.begin = view.path.empty() ? view.first : view.path.back().meta.version.end;
  if (!request_.at || (view.tail.begin >= log_start_ &&
                       (view.path.empty() || view.path.back().meta.newest <= *request_.at)))
    return {};

  // The history has been made longer than what was kept.
  Timestamp oldest = store_.storage().clock.Now();
  for (const Rowset& rowset : graph_->Live()) {
    if (rowset.meta.version.end >= log_start_) oldest = std::min(oldest, rowset.meta.newest);
  }
  return BeyondHistory(request_, oldest);
}

Status CheckNothingSetAside(const TableView& view) {
  for (const auto& bucket : view.buckets) {
    for (const Rowset& rowset : bucket->path) {
      for (const OffsetRange batch : rowset.meta.set_aside) {
        if (batch.end > bucket->first)
          TRY(CheckMaySkip(*view.table->info, bucket->bucket->id(), batch,
                           "SHOW ROWSETS lists them as set aside"));
      }
    }
  }
  return {};
}

Result<const OffsetSet*> BucketView::Hidden(bool with_deletes) const {
  const MutexLock lock(mutex_);
  if (const auto found = hidden_.find(with_deletes); found != hidden_.end()) return &found->second;
  OffsetSet hidden;
  if (!path.empty()) hidden.Add({path.front().meta.version.begin, first});
  for (const Rowset& rowset : path) {
    const auto marks = TRY(rowset.Marks());
    hidden.Add(marks->superseded);
    if (!with_deletes) hidden.Add(marks->deletes);
  }
  if (bucket->keyed() && tail.begin < tail.end) hidden.Add(TRY(bucket->Superseded(tail)));
  return &(hidden_[with_deletes] = std::move(hidden));
}

}  // namespace freshet
