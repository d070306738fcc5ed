#pragma once

#include <span>

#include "rowset/rowset.h"

namespace freshet {

// A compaction that takes in a bucket's first rowset is a base compaction, and drops deleted rows.
// Any other is cumulative.
enum class Compaction : uint8_t {
  kIfDue,
  kCumulative,  // Of all but the first, now.
  kBase,        // Of all, now.
};

struct CompactionPolicy {
  // The neighbours among a bucket's live rowsets to merge next, or none. A merge takes only a few,
  // so it may need several to do all that was asked.
  [[nodiscard]] std::span<const Rowset> Pick(std::span<const Rowset> live, Compaction wanted) const;

  bool keyed = false;
  Offset first_kept{};  // Earlier rows have expired.
  // Dead rows, however few, are not left in a first rowset that was made before this.
  Timestamp oldest_base;
};

}  // namespace freshet
