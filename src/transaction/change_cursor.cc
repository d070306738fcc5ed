#include "transaction/change_cursor.h"

#include <numeric>

#include "format/batch_records.h"

namespace freshet {

ChangeCursor::ChangeCursor(const BucketView& view, const Table& table, const RowShape& shape,
                           Request request)
    : view_(view),
      shape_(shape),
      request_(request),
      in_snapshot_(view.bucket->keyed() && (request.offsets.begin < view.tail.begin ||
                                            request.selection == Selection::kLive)),
      left_(request.offsets),
      log_(*view.bucket, table, shape) {}

Status ChangeCursor::Read(const ChangeVisitor& visit) {
  const bool stored = left_.begin < view_.tail.begin;
  if (!hidden_ && (stored || request_.selection != Selection::kAll))
    hidden_ = TRY(view_.Hidden(false))->Within({left_.begin, view_.tail.end});
  if (done() || (stored && !TRY(ReadRowsets(visit)))) return {};
  TRY(view_.bucket->Visit(left_, Annotations::kSkip, [&](LoggedBatch& batch) -> Result<bool> {
    if (!request_.whole_batches || batch.header().base >= left_.begin)
      return VisitLogged(batch.header(), TRY(batch.ReadChecked()), visit);
    left_.begin = batch.header().end();
    return true;
  }));
  return {};
}

Status ChangeCursor::ReadCopy(std::string_view batches, const ChangeVisitor& visit) {
  for (const WholeBatch& batch : TRY(SplitBatches(batches))) {
    if (done() || !TRY(VisitLogged(batch.header, batch.bytes, visit))) break;
  }
  return {};
}

Result<bool> ChangeCursor::ReadRowsets(const ChangeVisitor& visit) {
  for (; next_rowset_ < view_.path.size(); ++next_rowset_, rowset_.reset()) {
    const RowsetMeta& meta = view_.path[next_rowset_].meta;
    if (!rowset_) {
      if (meta.version.end <= left_.begin || meta.version.begin >= left_.end) continue;
      rowset_ = TRY(view_.path[next_rowset_].Read(shape_));
    }
    while (const ArrowView* rows = TRY(rowset_->Next())) {
      if (!TRY(VisitStored(*rows, meta.newest, visit))) return false;
    }
  }
  left_.begin = std::min(view_.tail.begin, left_.end);
  return visit(NewBatch(stored_, {}));
}

Result<bool> ChangeCursor::VisitStored(const ArrowView& rows, Timestamp time,
                                       const ChangeVisitor& visit) {
  const size_t count = rows.nodes.front().length;
  const bool none_hidden = hidden_->empty();
  chosen_.clear();
  for (uint32_t row = 0; row < count; ++row) {
    const Offset offset = OffsetAt(rows, row);
    if (offset >= left_.begin && offset < left_.end && (none_hidden || !hidden_->Has(offset)))
      chosen_.push_back(row);
  }
  if (!in_snapshot_ && !chosen_.empty()) left_.begin = OffsetAt(rows, chosen_.back()) + 1;
  stored_.nodes = rows.nodes;
  ChangedRows batch = NewBatch(stored_, time);
  batch.count = count;
  batch.chosen = chosen_;
  return visit(batch);
}

Result<bool> ChangeCursor::VisitLogged(const BatchHeader& header, std::string_view batch,
                                       const ChangeVisitor& visit) {
  const Offset end = request_.whole_batches ? header.end() : std::min(header.end(), left_.end);
  const Offset begin = std::max(std::exchange(left_.begin, end), header.base);
  std::optional<Error> undecodable;
  if (request_.reports_undecodable)
    log_.on_set_aside = [&](OffsetRange, const Error& why) { undecodable = why; };
  bool decoded = false;
  const bool go_on = TRY(log_.Decode(header, batch, {}, [&](const LogRows& rows) {
    decoded = true;
    chosen_.resize(rows.count() == 0 ? 0 : end - begin);
    std::ranges::iota(chosen_, static_cast<uint32_t>(begin - header.base));
    const bool live = request_.selection == Selection::kLive;
    if (request_.selection != Selection::kAll && !rows.changes.empty()) {
      std::erase_if(chosen_, [&, none_hidden = hidden_->empty()](uint32_t row) {
        const ChangeType kind = rows.ChangeOf(row);
        return kind == ChangeType::kUpdateBefore || (live && kind == ChangeType::kDelete) ||
               (!none_hidden && hidden_->Has(header.base + row));
      });
    }
    ChangedRows changes = NewBatch(rows.view, header.timestamp);
    changes.count = rows.count();
    changes.chosen = chosen_;
    if (!live) changes.kinds = rows.changes;
    return visit(changes);
  }));
  if (decoded) return go_on;
  ChangedRows none = NewBatch(stored_, header.timestamp);
  if (undecodable) none.undecodable = &*undecodable;
  return visit(none);
}

ChangedRows ChangeCursor::NewBatch(const ArrowView& rows, Timestamp time) const {
  return {.bucket = *view_.bucket,
          .rows = rows,
          .time = time,
          .next = in_snapshot_ && !done() ? request_.offsets.begin : left_.begin,
          .in_snapshot = in_snapshot_};
}

std::shared_ptr<BucketView> ViewOfLog(std::shared_ptr<BucketReader> bucket, OffsetRange offsets,
                                      Bucket::Hold pin) {
  auto view = std::make_shared<BucketView>();
  view->bucket = std::move(bucket);
  view->tail = offsets;
  view->pin = std::move(pin);
  return view;
}

}  // namespace freshet
