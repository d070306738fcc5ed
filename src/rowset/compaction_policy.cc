#include "rowset/compaction_policy.h"

#include <algorithm>

namespace freshet {
namespace {

using Rowsets = std::span<const Rowset>;

constexpr size_t kMinInputs = 5;
constexpr size_t kMaxInputs = 10;
// A log's rowset of this size gains nothing from growing.
constexpr int64_t kFullBytes = 16 << 20;
constexpr int64_t kMaxDeadPercent = 30;

int64_t Sum(Rowsets rowsets, int64_t RowsetMeta::* count) {
  int64_t sum = 0;
  for (const Rowset& rowset : rowsets) sum += rowset.meta.*count;
  return sum;
}

// The run of `count` that is cheapest to merge.
Rowsets Smallest(Rowsets rowsets, size_t count) {
  Rowsets best = rowsets.first(std::min(count, rowsets.size()));
  for (size_t i = 1; i + count <= rowsets.size(); ++i) {
    const Rowsets run = rowsets.subspan(i, count);
    if (Sum(run, &RowsetMeta::bytes) < Sum(best, &RowsetMeta::bytes)) best = run;
  }
  return best;
}

// A rowset is merged only with at least as many bytes of others, so each row is written again a
// number of times that grows with the logarithm of the bucket's size.
Rowsets PickCumulative(Rowsets live, bool keyed) {
  for (size_t i = 0; i + kMinInputs <= live.size(); ++i) {
    Rowsets run = live.subspan(i, std::min(kMaxInputs, live.size() - i));
    const auto full = std::ranges::find_if(
        run, [&](const Rowset& rowset) { return !keyed && rowset.meta.bytes >= kFullBytes; });
    run = {run.begin(), full};
    if (run.size() >= kMinInputs && run.front().meta.bytes * 2 <= Sum(run, &RowsetMeta::bytes))
      return run;
  }
  return {};
}

}  // namespace

Rowsets CompactionPolicy::Pick(Rowsets live, Compaction wanted) const {
  if (live.empty()) return {};
  if (wanted == Compaction::kCumulative)
    return live.size() > 2 ? Smallest(live.subspan(1), kMaxInputs) : Rowsets();

  const RowsetMeta& first = live.front().meta;
  const int64_t dead = Sum(live, &RowsetMeta::supersedes) + Sum(live, &RowsetMeta::deletes);
  const bool base_due = dead > 0 && (dead * 100 >= Sum(live, &RowsetMeta::rows) * kMaxDeadPercent ||
                                     first.created < oldest_base);
  if (base_due || (wanted == Compaction::kBase && (live.size() > 1 || dead > 0))) {
    if (live.size() <= kMaxInputs) return live;
    return Smallest(live.subspan(1), std::min(kMaxInputs, live.size() - kMaxInputs + 1));
  }
  const Offset first_held = first.version.end + -first.rows;
  if (!keyed && first.rows > 0 && (first_kept - first_held) * 100 >= first.rows * kMaxDeadPercent &&
      first_kept > first.version.begin)
    return live.first(1);
  return PickCumulative(live, keyed);
}

}  // namespace freshet
