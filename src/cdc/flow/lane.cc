#include "cdc/flow/lane.h"

namespace freshet::cdc {
namespace {

constexpr size_t kBatchBytes = 1 << 20;
constexpr size_t kMaxMovingKeys = 100'000;
// Debezium's word for a large value that can no longer be found.
constexpr std::string_view kUnavailable = "__debezium_unavailable_value";

bool SameLayout(const Layout& a, const Layout& b) {
  const auto same = [](const Field& x, const Field& y) {
    return x.name == y.name && ToString(x.type) == ToString(y.type);
  };
  return a.key == b.key && std::ranges::equal(a.columns, b.columns, same);
}

}  // namespace

SinkTransaction& Lane::transaction() {
  if (!transaction_) transaction_ = job_.sink.Begin(allowance_);
  return *transaction_;
}

Result<std::unique_ptr<Lane::Flow>> Lane::MakeFlow(const ShapePtr& shape) {
  auto flow = std::make_unique<Flow>(shape, HashOf(shape->name),
                                     TRY(Transform::Make(job_.sql, job_.spec, shape)));
  const Layout& layout = flow->transform.layout();
  const MutexLock lock(job_.mutex);
  const Layout known = job_.progress.tables().at(shape->name).output;
  for (const TableName& name : job_.spec.SinksOf(shape->name)) {
    DestinationPtr to =
        TRY(job_.evolution.Open(shape->name, name, known.columns.empty() ? nullptr : &known, layout,
                                flow->transform.table_options()));
    flow->outlets.push_back(TRY(Outlet::Make(job_, *shape, flow->transform, std::move(to))));
  }
  if ((role_ == Role::kLog || known.columns.empty()) && !SameLayout(known, layout))
    job_.progress.Edit(shape->name).output = layout;
  return flow;
}

Result<Lane::Flow*> Lane::FlowOf(const ShapePtr& shape) {
  if (last_ && last_->shape == shape) return last_;
  std::unique_ptr<Flow>& flow = flows_[shape->name];
  if (!flow || flow->shape != shape) {
    // A sink that prints shows the change of the table in its place.
    if (!queued_.empty()) TRY(Pass());
    if (flow) replaced_.push_back(std::move(flow));
    flow = TRY(MakeFlow(shape));
  }
  return last_ = flow.get();
}

void Lane::Close(const TableName& table) {
  flows_.erase(table);
  last_ = nullptr;
}

Status Lane::Excuse(const ShapePtr& shape, size_t column, const Error& why) {
  if (!TRY(FlowOf(shape))->transform.Reads(column)) return {};
  const Field& field = shape->columns[column];
  if (job_.spec.behavior != Behavior::kTryEvolve)
    return Fail(Errc::kMalformed,
                "column {:?} of {}: {}. Leave it out in a projection, or choose "
                "schema.change.behavior: try_evolve to make such values null",
                field.name, shape->name, why.message);
  job_.monitor.Notice(fmt::format("a value of column {:?} of {} that is no {} has become null",
                                  field.name, shape->name, ToString(field.type)));
  return {};
}

Status Lane::Complete(Flow& flow, std::span<const Value> old, std::span<Value> row, bool deleted) {
  std::vector<size_t> wanted;
  for (size_t i = 0; i < row.size(); ++i) {
    if (IsAbsent(row[i]) && flow.transform.Reads(i)) wanted.push_back(i);
  }
  if (wanted.empty()) return {};
  const Shape& shape = *flow.shape;
  if (!recent_.Recall(flow.hash, shape, old, row)) {
    for (const Outlet& outlet : flow.outlets) TRY(outlet.Recall(old, row, arena_));
  }
  if (deleted) return {};
  // What was left out of an update is not null.
  std::erase_if(wanted, [&](size_t i) { return !row[i].null && row[i].bytes != kUnavailable; });
  if (wanted.empty()) return {};
  for (const size_t i : wanted) row[i] = kAbsent;
  TRY(job_.source.Reread(shape, row, arena_));
  for (const size_t i : wanted) {
    const TypeKind kind = shape.columns[i].type.kind;
    if (IsAbsent(row[i]))
      row[i] = kind == TypeKind::kString || kind == TypeKind::kBytes ? Value::Bytes(kUnavailable)
                                                                     : Value();
  }
  return {};
}

Status Lane::Take(const ShapePtr& shape, const Change& change) {
  Flow& flow = *TRY(FlowOf(shape));
  const bool moves = change.op == Op::kUpdate && !Agree(shape->key, change.before, change.after);
  if (shape->partial && role_ == Role::kLog && !shape->key.empty()) {
    const bool soft = flow.transform.soft_deletes();
    if (soft && change.op != Op::kInsert) TRY(Complete(flow, change.before, change.before, true));
    if (change.op != Op::kDelete) {
      if (std::ranges::any_of(change.after, IsAbsent))
        TRY(Complete(flow, change.before.empty() ? change.after : change.before, change.after,
                     false));
      recent_.Add(flow.hash, *shape, change.after, soft);
    }
  }
  ++taken_;
  if (moves) {
    TRY(Queue(flow, {Op::kDelete, change.before, {}, change.time}));
    TRY(Queue(flow, {Op::kInsert, {}, change.after, change.time}));
  } else {
    TRY(Queue(flow, change));
  }
  if (queued_rows_ + 2 <= RowExpressions::kMaxRows && arena_.bytes() < kBatchBytes) return {};
  if (job_.stop.stop_requested()) return Fail(Errc::kCancelled, "it was stopped");
  allowance_.Want();
  return Flush();
}

Status Lane::Queue(Flow& flow, const Change& change) {
  queued_.emplace_back(&flow, change);
  queued_rows_ += change.op == Op::kUpdate ? 2 : 1;
  return flow.transform.Add(change);
}

Status Lane::Flush() {
  TRY(Pass());
  arena_.Clear();
  return {};
}

Status Lane::Pass() {
  const Timestamp now = job_.clock.Now();
  for (const auto& [flow, given] : queued_) {
    TRY(flow->transform.Evaluate(now));
    const std::optional<Change> change = TRY(flow->transform.Take(given, arena_));
    if (!change) continue;
    for (Outlet& outlet : flow->outlets) {
      const Destination& to = *outlet.to;
      const std::span<Value> before = TRY(outlet.Fit(change->before, arena_));
      const std::span<Value> after = TRY(outlet.Fit(change->after, arena_));
      if (!before.empty() &&
          std::ranges::any_of(to.identity, [&](size_t i) { return IsAbsent(before[i]); }))
        return Fail(
            Errc::kInvalidConfig,
            "the source does not tell which key a changed row had in {}; run ALTER TABLE {} "
            "REPLICA IDENTITY FULL, and drop the sink's table to have it copied anew",
            to.name, flow->shape->name);
      if (change->op == Op::kUpdate && !Agree(to.key, before, after)) {
        TRY(Share(outlet, {Op::kDelete, before}));
        TRY(Share(outlet, {Op::kInsert, {}, after}));
      } else {
        TRY(Share(outlet, {change->op, before, after}));
      }
    }
  }
  queued_.clear();
  queued_rows_ = 0;
  return Write();
}

Status Lane::Share(Outlet& outlet, const Change& change) {
  const Destination& to = *outlet.to;
  const size_t writer =
      shares_.size() == 1 ? 0 : outlet.strategy.hash(change.row()) % shares_.size();
  if (outlet.strategy.moves_keys && role_ == Role::kLog && shares_.size() > 1) {
    const uint64_t key = HashOf(to.hash, to.identity, change.row());
    if (writer_of_.try_emplace(key, writer).first->second != writer ||
        writer_of_.size() > kMaxMovingKeys) {
      TRY(Write());
      TRY(transaction().Drain());
      writer_of_ = {{key, writer}};
    }
  }
  if (outlet.counts[writer]++ == 0) counted_.insert(&outlet);
  shares_[writer].emplace_back(&to, change);
  return {};
}

Status Lane::Write() {
  TRY(job_.writers.Write(transaction(), shares_));
  for (std::vector<Outgoing>& share : shares_) share.clear();
  return {};
}

Status Lane::Truncate(const ShapePtr& shape) {
  const Flow& flow = *TRY(FlowOf(shape));
  TRY(Flush());
  ++taken_;
  const MutexLock lock(job_.mutex);
  for (const Outlet& outlet : flow.outlets)
    TRY(job_.evolution.Truncate(shape->name, *outlet.to, transaction()));
  return {};
}

Status Lane::Commit(const std::function<void(Progress&)>& advance) {
  TRY(Flush());
  TRY(transaction().Drain());
  {
    const MutexLock lock(job_.mutex);
    if (std::exchange(job_.spoiled, true))
      return Fail(Errc::kCancelled, "another reader has failed");
    advance(job_.progress);
    TRY(transaction().Commit(job_.progress.TakeMarkers()));
    job_.spoiled = false;
  }
  job_.monitor.Update([&](Figures& figures) {
    for (Outlet* outlet : counted_) {
      for (const auto& [count, tables] : std::views::zip(outlet->counts, figures.writers)) {
        if (count > 0) tables[format_as(outlet->to->name)] += std::exchange(count, 0);
      }
    }
  });
  counted_.clear();
  transaction_.reset();
  recent_.Clear();
  replaced_.clear();
  writer_of_.clear();
  taken_ = 0;
  allowance_.EndTransaction(job_.stop);
  return {};
}

}  // namespace freshet::cdc
