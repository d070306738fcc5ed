#include "cdc/flow/lane.h"
#include "cdc/run/phases.h"

namespace freshet::cdc {
namespace {

constexpr int64_t kChunkRows = 8096;
constexpr uint64_t kBytesEachReader = 6 << 20;

// Shows how far a chunk has come before it is committed, as a table without a key is only one.
class Counter final : public Receiver {
 public:
  Counter(Lane& lane, Monitor& monitor) : lane_(lane), monitor_(monitor) {}

  Arena& arena() override { return lane_.arena(); }
  Status Take(const ShapePtr& shape, const Change& change) override {
    if (++unshown_ == 4096) Show(shape->name);
    return lane_.Take(shape, change);
  }
  Status Excuse(const ShapePtr& shape, size_t column, const Error& why) override {
    return lane_.Excuse(shape, column, why);
  }
  void Show(const TableName& table) {
    monitor_.Update([&](Figures& figures) {
      figures.copies[format_as(table)].rows += std::exchange(unshown_, 0);
    });
  }

 private:
  Lane& lane_;
  Monitor& monitor_;
  int64_t unshown_ = 0;
};

class Copier {
 public:
  Copier(Job& job, Snapshot& snapshot)
      : job_(job), snapshot_(snapshot), next_(snapshot.tables.begin()) {}

  void Run(size_t reader) {
    const Status status = Read(reader);
    const MutexLock lock(job_.mutex);
    if (!status && (outcome_ || outcome_.error().code == Errc::kCancelled)) outcome_ = status;
  }

  Status outcome() {
    const MutexLock lock(job_.mutex);
    return outcome_;
  }

 private:
  struct Chunk {
    ShapePtr shape;
    KeyRange range;
  };

  static auto PieceOf(std::vector<Piece>& pieces, const KeyRange& range) {
    return std::ranges::find(pieces, range.upper, &Piece::upper);
  }

  std::optional<Chunk> ClaimPiece() REQUIRES(planning_) {
    const MutexLock lock(job_.mutex);
    for (; outcome_ && next_ != snapshot_.tables.end(); ++next_) {
      KeyRange range;
      for (Piece& piece : job_.progress.Edit(next_->first).pieces) {
        range.lower = std::exchange(range.upper, piece.upper);
        if (!piece.copied_at && !std::exchange(piece.claimed, true))
          return Chunk{next_->second, range};
      }
    }
    return std::nullopt;
  }

  // Takes the start of the first piece that is free.
  Result<std::optional<Chunk>> Claim(size_t reader) {
    const MutexLock planning(planning_);
    std::optional<Chunk> chunk = ClaimPiece();
    if (!chunk || chunk->shape->key.empty()) return chunk;
    const std::optional<std::string> end = TRY(snapshot_.Split(
        reader, *chunk->shape, chunk->range,
        job_.spec.source.Number("scan.incremental.snapshot.chunk.size", kChunkRows)));
    if (!end) return chunk;
    const MutexLock lock(job_.mutex);
    std::vector<Piece>& pieces = job_.progress.Edit(chunk->shape->name).pieces;
    const auto rest = PieceOf(pieces, chunk->range);
    rest->claimed = false;
    pieces.insert(rest, {.upper = end, .claimed = true});
    chunk->range.upper = end;
    return chunk;
  }

  Status Read(size_t reader) {
    Lane lane(job_, Lane::Role::kSnapshot);
    Counter counter(lane, job_.monitor);
    TableName last;
    while (const std::optional<Chunk> chunk = TRY(Claim(reader))) {
      const TableName& name = chunk->shape->name;
      if (name != last) lane.Close(std::exchange(last, name));
      TRY(lane.Open(chunk->shape));
      TRY(snapshot_.Read(reader, chunk->shape, chunk->range, counter));
      counter.Show(name);
      bool done = false;
      TRY(lane.Commit([&](Progress& progress) {
        Captured& table = progress.Edit(name);
        table.copied_rows += lane.taken();
        PieceOf(table.pieces, chunk->range)->copied_at = snapshot_.position;
        // Of neighbours that were copied at one point, the last stands for all.
        const auto together = [](const Piece& a, const Piece& b) {
          return a.copied_at && a.copied_at == b.copied_at;
        };
        std::ranges::reverse(table.pieces);
        table.pieces.erase(std::ranges::unique(table.pieces, together).begin(), table.pieces.end());
        std::ranges::reverse(table.pieces);
        done = table.copied();
      }));
      if (done)
        job_.monitor.Update([&](Figures& figures) { figures.copies[format_as(name)].done = true; });
    }
    return {};
  }

  Job& job_;
  Snapshot& snapshot_;
  Mutex planning_;
  std::map<TableName, ShapePtr>::const_iterator next_ GUARDED_BY(job_.mutex);
  Status outcome_ GUARDED_BY(job_.mutex);
};

}  // namespace

size_t ReadersFor(const Job& job) {
  const uint64_t room = job.sql.backend().storage.budget.loads() / kBytesEachReader;
  return std::min<size_t>(job.spec.parallelism, std::clamp<uint64_t>(room, 2, 16));
}

Status Copy(Job& job, Snapshot& snapshot) {
  Copier copier(job, snapshot);
  std::vector<std::jthread> others;
  for (size_t reader = 1; reader < ReadersFor(job); ++reader)
    others.emplace_back([&, reader, name = JobScope::Current()] {
      const JobScope scope(name);
      copier.Run(reader);
    });
  copier.Run(0);
  others.clear();
  return copier.outcome();
}

}  // namespace freshet::cdc
