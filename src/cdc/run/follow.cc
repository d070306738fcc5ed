#include "base/background.h"
#include "cdc/flow/lane.h"
#include "cdc/run/phases.h"

namespace freshet::cdc {
namespace {

using std::chrono::steady_clock;

// Commits are at least that far apart, and gather for at most that long while more is at hand.
constexpr Millis kShortestGap{10};
constexpr Millis kLongestGathering{100};
// How often a position is stored that brings no change of ours.
constexpr Millis kQuietGap{1000};

class Tail final : public Follower {
 public:
  Tail(Job& job, Progress& progress, Evolution& evolution, Following& following)
      : job_(job),
        progress_(progress),
        evolution_(evolution),
        following_(following),
        lane_(job, Lane::Role::kLog) {}

  Status Run() {
    log_ = TRY(job_.source.OpenLog(*progress_.position, *this));
    following_.uncommitted = 0;
    TRY(Commit());
    const Status status = ReadUntilStopped();
    // What came before a fault is of use to whoever looks for it.
    if (!status && !job_.sink.has_tables() && !lane_failed_) std::ignore = lane_.Flush();
    return status;
  }

  Arena& arena() override { return lane_.arena(); }

  Status Take(const ShapePtr& shape, const Change& change) override {
    if (shape != plain_) {
      const auto table = progress_.tables().find(shape->name);
      if (table == progress_.tables().end()) return {};
      if (!table->second.pieces.empty()) return TakeIfNew(table->second, shape, change);
      plain_ = shape;
    }
    return Note(lane_.Take(shape, change));
  }

  Status Excuse(const ShapePtr& shape, size_t column, const Error& why) override {
    return IsInSnapshot(shape->name) ? Status() : lane_.Excuse(shape, column, why);
  }

  [[nodiscard]] ShapePtr Find(const TableName& name) const override {
    const auto table = progress_.tables().find(name);
    return table == progress_.tables().end() ? nullptr : table->second.shape;
  }

  [[nodiscard]] std::vector<ShapePtr> All() const override {
    return {std::from_range,
            progress_.tables() | std::views::values | std::views::transform(&Captured::shape)};
  }

  bool Wants(const TableName& name) override { return caught_up_ || !IsInSnapshot(name); }

  Status Define(const ShapePtr& shape) override {
    if (IsBeforeCapture(shape->name)) return {};
    progress_.Edit(shape->name).shape = shape;
    return lane_.Open(shape);
  }

  Status Truncate(const ShapePtr& shape) override {
    if (IsInSnapshot(shape->name)) return {};
    // The log has all that the table holds from now on, if the sink has been emptied as well.
    if (job_.spec.forwarded.contains(SchemaChange::kTruncate) && !shape->key.empty() &&
        !progress_.tables().at(shape->name).pieces.empty())
      progress_.Edit(shape->name).pieces.clear();
    return Note(lane_.Truncate(shape));
  }

  Status Drop(const ShapePtr& shape) override {
    if (IsInSnapshot(shape->name)) return {};
    // A drop is a transaction of its own.
    TRY(Commit());
    TRY(evolution_.Drop(shape->name));
    lane_.Close(shape->name);
    progress_.Forget(shape->name);
    plain_ = nullptr;
    job_.monitor.Update([&](Figures& figures) { figures.copies.erase(format_as(shape->name)); });
    return {};
  }

  void Discover() override { discovered_ = true; }
  void Notice(const std::string& text) override { job_.monitor.Notice(text); }

 private:
  Status Note(Status status) {
    lane_failed_ = !status;
    return status;
  }

  bool IsBeforeCapture(const TableName& name) {
    const auto table = progress_.tables().find(name);
    return table != progress_.tables().end() && !table->second.since.empty() &&
           log_->Precedes(table->second.since);
  }

  // Whether nothing that the transaction does to the table concerns the sink.
  bool IsInSnapshot(const TableName& name) {
    const auto table = progress_.tables().find(name);
    if (table == progress_.tables().end()) return true;
    const std::vector<Piece>& pieces = table->second.pieces;
    return !pieces.empty() && std::ranges::all_of(pieces, [&](const Piece& piece) {
      return log_->Precedes(*piece.copied_at);
    });
  }

  Result<bool> IsNew(const Captured& table, const Shape& shape, std::span<const Value> row) {
    if (row.empty()) return false;
    const auto is_new = [&](const Piece& piece) { return !log_->Precedes(*piece.copied_at); };
    for (auto piece = table.pieces.begin();; ++piece) {
      const auto alike = [&](const Piece& later) { return is_new(later) == is_new(*piece); };
      if (std::all_of(piece, table.pieces.end(), alike) || shape.key.empty() ||
          TRY(job_.source.AtMost(shape, row[shape.key.front()], *piece->upper)))
        return is_new(*piece);
    }
  }

  // A change of key may leave a piece that has it for one that lacks it, or the other way.
  Status TakeIfNew(const Captured& table, const ShapePtr& shape, const Change& change) {
    const bool before = TRY(IsNew(table, *shape, change.before));
    const bool after = TRY(IsNew(table, *shape, change.after));
    if (before && after) return Note(lane_.Take(shape, change));
    if (before) return Note(lane_.Take(shape, {Op::kDelete, change.before, {}, change.time}));
    if (after) return Note(lane_.Take(shape, {Op::kInsert, {}, change.after, change.time}));
    return Note(lane_.Flush());
  }

  Status ReadUntilStopped() {
    auto gathering_since = steady_clock::now();
    int64_t seen = 0;
    while (!job_.stop.stop_requested()) {
      const bool waiting = lane_.taken() > 0 || progress_.dirty();
      const bool any = TRY(log_->Read(waiting && !log_->in_transaction() ? Millis() : Millis(100)));
      if (log_->in_transaction()) continue;
      const auto now = steady_clock::now();
      if (lane_.taken() != std::exchange(seen, lane_.taken()) && following_.uncommitted++ == 0)
        gathering_since = now;
      bool due = discovered_ || following_.uncommitted >= following_.most_together;
      if (lane_.taken() == 0 && !progress_.dirty()) {
        if (!any) job_.monitor.Update([](Figures& figures) { figures.lag = Millis(); });
        if (!any) lane_.Rest();
        due = due || (now - committed_ >= (caught_up_ ? kQuietGap : kLongestGathering) &&
                      log_->position() != progress_.position);
      } else if (any) {
        due = due || now - gathering_since >= kLongestGathering;
      } else if (now - committed_ >= kShortestGap) {
        due = true;
      } else {
        std::this_thread::sleep_until(committed_ + kShortestGap);
      }
      if (!due) continue;
      TRY(Note(Commit()));
      seen = 0;
      if (discovered_) break;
    }
    return {};
  }

  void ForgetPassedPieces() {
    caught_up_ = true;
    for (const auto& [name, table] : progress_.tables()) {
      if (table.pieces.empty() && table.since.empty()) continue;
      const auto passed = [&](const Piece& piece) { return log_->Reached(*piece.copied_at); };
      if (std::ranges::all_of(table.pieces, passed)) {
        Captured& edited = progress_.Edit(name);
        edited.pieces.clear();
        edited.since.clear();
      } else {
        caught_up_ = false;
      }
    }
  }

  Status Commit() {
    committed_ = steady_clock::now();
    const bool any = lane_.taken() > 0;
    TRY(lane_.Commit([&](Progress& progress) {
      progress.position = log_->position();
      if (!caught_up_) ForgetPassedPieces();
    }));
    following_.uncommitted = 0;
    const Timestamp now = job_.clock.Now();
    job_.monitor.Update([&](Figures& figures) {
      figures.position = *progress_.position;
      if (any) figures.lag = std::max(now - log_->time(), Millis());
    });
    job_.monitor.Enter(caught_up_ ? State::kStreaming : State::kCatchingUp);
    return log_->Confirm();
  }

  Job& job_;
  Progress& progress_;
  Evolution& evolution_;
  Following& following_;
  Lane lane_;
  std::unique_ptr<Log> log_;
  ShapePtr plain_;  // One whose changes all count.
  steady_clock::time_point committed_;
  bool caught_up_ = false;
  bool discovered_ = false;
  bool lane_failed_ = false;
};

}  // namespace

Status Follow(Job& job, Following& following) {
  job.AssumeAlone();
  return Tail(job, job.progress, job.evolution, following).Run();
}

}  // namespace freshet::cdc
