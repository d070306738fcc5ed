// One round, for any format: write the new rows as files, then commit them together with the
// removal of what they supersede.

#include <boost/scope/scope_exit.hpp>
#include <future>
#include <ranges>

#include "base/crash_note.h"
#include "base/mutex.h"
#include "lake/rows/dead_rows.h"
#include "lake/rows/sorted_runs.h"
#include "lake/tiering/job_run.h"

namespace freshet {
namespace {

using Content = DataFile::Content;

// Whether it is worth a second thread.
bool IsLarge(const RoundPlan::Piece& piece) { return piece.end - piece.begin > 100'000; }

class Round {
 public:
  explicit Round(JobRun& run) : run_(run), space_(run.space()) {}

  Result<Outcome> Run() {
    const Head start = TRY(run_.Start());
    known_ = start.progress;
    const Progress held = known_.value_or(run_.job().recorded);
    plan_ = TRY(run_.coordinator().Begin(run_.job().id, held, run_.keeps_changelog()));
    const bool never_written =
        plan_.pieces.empty() && held.ends.empty() && known_ && !run_.table().partitioned();
    if (plan_.target == known_ || never_written) return OutcomeOf(start);
    TRY(WriteAll());
    return OutcomeOf(TRY(run_.Commit([&](const Head& head) { return Plan(head); })));
  }

 private:
  // Two threads take a piece each, unless a piece needs the job's memory for sorting. When only one
  // is writing, the other reads ahead for it.
  Status WriteAll() {
    const bool two =
        run_.removal() != Removal::kSortedRuns && std::ranges::count_if(plan_.pieces, IsLarge) > 1;
    writers_ = two ? 2 : 1;
    std::atomic<size_t> next = 0;
    const auto work = [&]() -> Status {
      const boost::scope::scope_exit leave([&] {
        next = plan_.pieces.size();
        --writers_;
      });
      for (size_t piece = next++; piece < plan_.pieces.size(); piece = next++) TRY(Write(piece));
      return {};
    };
    if (!two) return work();
    std::future<Status> other = std::async(std::launch::async, [&, job = JobScope::Current()] {
      const JobScope scope(job);
      return work();
    });
    TRY(work());
    return other.get();
  }

  Status Write(size_t number) {
    const RoundPlan::Piece& piece = plan_.pieces[number];
    const OffsetSet superseded = TRY(run_.coordinator().Open(run_.job().id, number));
    const bool sorted = run_.removal() == Removal::kSortedRuns;
    FileWriter plain(
        space_, {sorted ? Content::kChangelog : Content::kRows, piece.partition, piece.bucket});
    RunWriter runs(space_, {Content::kRows, piece.partition, piece.bucket});
    const auto ask = [&] {
      return std::async(
          IsLarge(piece) && writers_ == 1 ? std::launch::async : std::launch::deferred,
          [&, job = JobScope::Current()] {
            const JobScope scope(job);
            return run_.coordinator().Next(run_.job().id, number);
          });
    };
    for (auto next = ask(); const Batch batch = TRY(next.get());) {
      next = ask();
      TRY(space_.check());
      if (!run_.table().keyed()) {
        TRY(plain.Add(batch));
        continue;
      }
      const auto kinds = NumbersOf<RowKind>(batch, kKindColumn);
      const auto offsets = NumbersOf<Offset>(batch, kOffsetColumn);
      const auto [least, greatest] = std::ranges::minmax(offsets);
      const OffsetFilter dead(superseded, {least, greatest + 1}, batch->num_rows());
      const Batch live = TRY(KeepRows(batch, [&](uint32_t row) {
        return kinds[row] != RowKind::kUpdateBefore && (sorted || kinds[row] != RowKind::kDelete) &&
               !dead.Has(offsets[row]);
      }));
      if (run_.keeps_changelog()) TRY(plain.Add(batch));
      TRY(sorted ? runs.Add(live) : plain.Add(live));
    }
    Files files;
    TRY(plain.Finish(files));
    TRY(runs.Finish(files));

    const MutexLock lock(mutex_);
    written_.append_range(files);
    if (sorted) return {};
    OffsetSet gone = superseded.Within({Offset{}, piece.begin});
    // A commit that the server never heard of may have added some of these rows.
    if (!known_) gone.Add({piece.begin, piece.end});
    if (!gone.empty()) gone_[piece.partition][piece.bucket] = std::move(gone);
    return {};
  }

  Result<std::optional<Edit>> Plan(const Head& head) {
    if (head.progress != known_)
      return Fail(Errc::kConflict, "another worker has tiered table {} meanwhile",
                  run_.table().path);
    const MutexLock lock(mutex_);
    Edit edit{plan_.target, written_};
    const std::set<PartitionValues> fresh(std::from_range, plan_.fresh);
    std::map<PartitionValues, Files> touched;
    for (const FilePtr& file : head.files) {
      if (fresh.contains(file->partition)) {
        edit.removed.push_back(file);
      } else if (gone_.contains(file->partition)) {
        touched[file->partition].push_back(file);
      }
    }
    for (auto& [partition, files] : touched) {
      const RowIds& rows = gone_.at(partition);
      if (run_.removal() == Removal::kPositionDeletes) {
        for (const auto& [bucket, offsets] : rows)
          TRY(WriteDeletes(space_, partition, bucket,
                           TRY(FindRows(space_, files, {{bucket, offsets}})), edit.added));
        continue;
      }
      const DeadRows dead = TRY(FindRows(space_, files, rows));
      std::erase_if(files, [&](const FilePtr& file) { return !dead.contains(file->path); });
      TRY(RewriteFiles(space_, files, dead, edit.added));
      edit.removed.append_range(files);
    }
    return edit;
  }

  JobRun& run_;
  const FileSpace& space_;
  std::optional<Progress> known_;  // What the lake said it held when the round began.
  RoundPlan plan_;
  std::atomic<int> writers_ = 0;
  Mutex mutex_;
  Files written_ GUARDED_BY(mutex_);
  std::map<PartitionValues, RowIds> gone_ GUARDED_BY(mutex_);
};

}  // namespace

Result<Outcome> RunRound(JobRun& run) { return Round(run).Run(); }

}  // namespace freshet
