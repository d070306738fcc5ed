#include "table/table_view.h"

#include <fmt/chrono.h>

#include <ranges>

#include "table/key_locator.h"
#include "table/log_rows.h"
#include "table/rowset_source.h"

namespace freshet {
namespace {

// Without rowsets, a changelog that is this many times its table's rows is not worth reading.
constexpr int64_t kMaxChangesEach = 8;
constexpr int64_t kShortChangelog = 1'000'000;

// A view whose end is fixed, and whose path is yet to be found.
struct Cut {
  const ViewRequest* request;
  std::shared_ptr<Bucket> bucket;
  std::shared_ptr<BucketView> view = std::make_shared<BucketView>();
  std::shared_ptr<std::atomic<Offset>> pin;
  std::shared_ptr<const VersionGraph> graph;
  Offset log_start{};
  std::unique_ptr<RowCursor> index;
};

std::unexpected<Error> BeyondHistory(const ViewRequest& request, Timestamp oldest) {
  return Fail(Errc::kInvalidTimestamp,
              "table {} cannot be read at {:%F %T}: the oldest time that can be read is {:%F %T} "
              "(UTC), and {} sets how far back that goes",
              request.table->path, *request.at, oldest, kHistoryProperty);
}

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

Status Fix(Node& node, Cut& cut) {
  Bucket& bucket = *cut.bucket;
  cut.view->bucket = cut.bucket;
  cut.pin = bucket.Pin();
  // Before the log's end, so that its live rowsets end no later.
  cut.graph = node.rowsets().Of(bucket.id().storage());
  const OffsetRange log = TRY(bucket.Bounds());
  cut.log_start = log.begin;
  cut.view->tail.end = log.end;
  if (const std::optional<Timestamp> at = cut.request->at) {
    if (*at < node.storage().clock.Now())
      cut.view->tail.end = TRY(bucket.FindTime(*at + Millis(1)));
  } else if (const Offset covered = cut.graph->span().end; bucket.keyed()) {
    const bool long_way =
        !node.storage().settings.build_rowsets &&
        log.end - covered > std::max(kShortChangelog, kMaxChangesEach * TRY(bucket.CountRows()));
    if (covered < log.begin || long_way) cut.index = TRY(node.Capture(bucket));
  }
  return {};
}

Status FindPath(Node& node, Cut& cut) {
  BucketView& view = *cut.view;
  if (cut.index) {
    Rowset& copy = view.path.emplace_back(TRY(node.rowsets().New(view.bucket->id().storage())));
    view.tail = {cut.index->end(), cut.index->end()};
    return WriteFromIndex(*view.bucket->table(), *cut.index, node.storage().budget.rowset_buffer(),
                          copy);
  }
  view.first = FirstKept(*cut.bucket, *cut.graph, cut.log_start);
  view.path = cut.graph->Path({view.first, view.tail.end});
  view.tail.begin = view.path.empty() ? view.first : view.path.back().meta.version.end;
  *cut.pin = view.tail.begin;
  view.pin = cut.pin;
  const std::optional<Timestamp> at = cut.request->at;
  if (!at || (view.tail.begin >= cut.log_start &&
              (view.path.empty() || view.path.back().meta.newest <= *at)))
    return {};

  // The history has been made longer than what was kept.
  Timestamp oldest = node.storage().clock.Now();
  for (const Rowset& rowset : cut.graph->Live()) {
    if (rowset.meta.version.end >= cut.log_start) oldest = std::min(oldest, rowset.meta.newest);
  }
  return BeyondHistory(*cut.request, oldest);
}

using Views = std::vector<std::shared_ptr<const BucketView>>;

Result<Views> CutHere(Node& node, const ViewRequest& request, std::vector<Cut>& cuts) {
  Views views;
  for (auto& [bucket, partition] : TRY(BucketsOf(node, *request.table))) {
    Cut& cut = cuts.emplace_back(&request, std::static_pointer_cast<Bucket>(bucket));
    cut.view->partition = std::move(partition);
    TRY(Fix(node, cut));
    views.push_back(cut.view);
  }
  return views;
}

Result<Views> ViewInCluster(Node& node, const ViewRequest& request) {
  const auto partitions = TRY(PartitionsOfBuckets(node, *request.table));
  Views views;
  for (const auto& view : TRY(node.cluster_tables()->View(
           partitions | std::views::keys | std::ranges::to<std::vector>(), request.at))) {
    view->partition = partitions.at(view->bucket->id());
    views.push_back(view);
  }
  return views;
}

// A rowset lacks the rows of the batches that could not be decoded.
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

}  // namespace

Result<const OffsetSet*> BucketView::Hidden(bool with_deletes) const {
  const std::scoped_lock lock(mutex_);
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

Result<std::shared_ptr<BucketView>> ViewBucket(Node& node, std::shared_ptr<Bucket> bucket,
                                               std::optional<Timestamp> at) {
  const ViewRequest request{bucket->table()->info, at};
  Cut cut{&request, std::move(bucket)};
  TRY(Fix(node, cut));
  TRY(FindPath(node, cut));
  return cut.view;
}

Result<std::vector<TableView>> ViewTables(Node& node, std::span<const ViewRequest> requests) {
  std::vector<TableId> tables;
  for (const ViewRequest& request : requests) {
    TRY(CheckTime(request, node.storage().clock.Now()));
    TRY(AwaitKeysInPlace(node.catalog(), request.table->id));
    tables.push_back(request.table->id);
  }
  std::vector<TableView> views(requests.size());
  std::vector<Cut> cuts;
  TRY(node.transactions().Between(std::move(tables), [&]() -> Status {
    cuts.clear();
    for (auto&& [request, view] : std::views::zip(requests, views)) {
      view.buckets =
          TRY(node.cluster_tables() ? ViewInCluster(node, request) : CutHere(node, request, cuts));
      // After the offsets, so that it has the schema of every batch.
      view.table = std::make_shared<Table>(TRY(node.catalog().GetTable(request.table->id)));
    }
    return {};
  }));
  for (Cut& cut : cuts) TRY(FindPath(node, cut));
  for (const TableView& view : views) TRY(CheckNothingSetAside(view));
  return views;
}

}  // namespace freshet
