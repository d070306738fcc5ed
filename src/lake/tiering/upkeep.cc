// Compaction, which runs beside the rounds and commits on whatever they have made of the table.

#include <ranges>

#include "lake/rows/dead_rows.h"
#include "lake/rows/sorted_runs.h"
#include "lake/tiering/compaction_choice.h"
#include "lake/tiering/job_run.h"

namespace freshet {
namespace {

using Content = DataFile::Content;

constexpr int kTopLevel = 5;
constexpr size_t kMaxDeleteFiles = 8;
// A file is rewritten once one in this many of its rows is dead.
constexpr int64_t kDeadShare = 3;
// One commit has about this much work.
constexpr int64_t kCommitBytes = 4 * kTargetFileBytes;

Files WithContent(Files files, Content content) {
  std::erase_if(files, [&](const FilePtr& file) { return file->content != content; });
  return files;
}

struct Merge {
  FilePlace place;
  Files inputs;
  DeadRows dead;  // As they were when the inputs were read.
  Files outputs;
};

Result<std::optional<Merge>> MergeSorted(const FileSpace& space, const FilePlace& place,
                                         const Files& files) {
  const RunChoice choice = ChooseRuns(files, kTargetFileBytes, space.buffer_bytes);
  if (choice.files.empty()) return std::nullopt;
  Merge merge{place, choice.files};
  FileWriter writer(
      space,
      {.partition = place.first, .bucket = place.second, .level = choice.oldest ? kTopLevel : 0});
  TRY(writer.AddAll(TRY(MergeRuns(space, choice.files, RunColumns(space.layout),
                                  choice.oldest ? Deletes::kDrop : Deletes::kKeep))));
  TRY(writer.Finish(merge.outputs));
  return merge;
}

Result<std::optional<Merge>> MergePlain(const FileSpace& space, const FilePlace& place,
                                        const Files& files) {
  const Files rows = WithContent(files, Content::kRows);
  const Files deletes = WithContent(files, Content::kPositionDeletes);
  Merge merge{place, ChooseSmallFiles(rows, kTargetFileBytes)};
  const bool much_dead = deletes.size() > 1 && RowsOf(deletes) * kDeadShare >= RowsOf(rows);
  if (merge.inputs.empty() && !much_dead && deletes.size() < kMaxDeleteFiles) return std::nullopt;
  merge.dead = TRY(ReadDeletes(space, deletes));
  for (const FilePtr& file : rows) {
    const Positions* dead = DeadIn(merge.dead, *file);
    if (dead && dead->size() * kDeadShare >= file->rows &&
        !std::ranges::contains(merge.inputs, file))
      merge.inputs.push_back(file);
  }
  TRY(RewriteFiles(space, merge.inputs, merge.dead, merge.outputs));
  return merge;
}

// Adds a merge to the edit, unless one of its inputs has left the table. `files` are those that its
// place now has. The place's position deletes become one file.
Status Rebase(const FileSpace& space, const Merge& merge, const Files& files, Edit& edit) {
  Files inputs;
  for (const FilePtr& input : merge.inputs) {
    const auto found = std::ranges::find_if(files, [&](const FilePtr& file) {
      return file->path == input->path && file->level == input->level;
    });
    if (found == files.end()) return {};
    inputs.push_back(*found);
  }
  edit.removed.append_range(inputs);
  edit.added.append_range(merge.outputs);
  const Files deletes = WithContent(files, Content::kPositionDeletes);
  if (deletes.empty()) return {};

  DeadRows now = TRY(ReadDeletes(space, deletes));
  RowIds died_since;
  for (const FilePtr& input : inputs) {
    Positions positions = std::exchange(now[input->path], {});
    if (const Positions* before = DeadIn(merge.dead, *input)) positions.Remove(*before);
    TRY(IdentifyRows(space, *input, positions, died_since));
  }
  DeadRows dead = TRY(FindRows(space, merge.outputs, died_since));
  for (const FilePtr& file : files) dead.insert(now.extract(file->path));
  edit.removed.append_range(deletes);
  return WriteDeletes(space, merge.place.first, *merge.place.second, dead, edit.added);
}

Result<Outcome> Compact(JobRun& run, const Head& start) {
  std::vector<Merge> merges;
  int64_t bytes = 0;
  for (const auto& [place, files] : ByPlace(start.files)) {
    if (bytes >= kCommitBytes) break;
    std::optional<Merge> merge =
        TRY((run.removal() == Removal::kSortedRuns ? MergeSorted : MergePlain)(run.space(), place,
                                                                               files));
    if (!merge) continue;
    for (const FilePtr& input : merge->inputs) bytes += input->bytes;
    merges.push_back(*std::move(merge));
  }
  if (merges.empty()) return OutcomeOf(start);
  bool changed = false;
  Outcome outcome = OutcomeOf(TRY(run.Commit([&](const Head& head) -> Result<std::optional<Edit>> {
    if (!head.progress) return std::nullopt;
    Edit edit{.progress = *head.progress, .same_rows = true};
    std::map<FilePlace, Files> places = ByPlace(head.files);
    for (const Merge& merge : merges) TRY(Rebase(run.space(), merge, places[merge.place], edit));
    changed = !edit.removed.empty();
    return changed ? std::optional(std::move(edit)) : std::nullopt;
  })));
  outcome.more = changed;
  return outcome;
}

}  // namespace

Result<Outcome> RunUpkeep(JobRun& run) {
  const Head start = TRY(run.Start());
  // A round must restore it first.
  if (!start.progress || start.progress->owner.empty()) return OutcomeOf(start);
  const TieringOptions& options = run.table().options.tiering;
  Outcome outcome = options.compact ? TRY(Compact(run, start)) : OutcomeOf(start);
  if (const Timestamp now = SystemClock().Now(); options.expire && now >= run.entry().next_expiry) {
    constexpr int kExpiriesInRetention = 20;
    run.entry().next_expiry = now + run.job().retention / kExpiriesInRetention;
    TRY(run.WithTable([&](LakeTable& table) { return table.Expire(run.Expiry()); }));
  }
  TRY(Sweep(run));
  return outcome;
}

}  // namespace freshet
