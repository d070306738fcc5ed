#pragma once

#include <memory>
#include <vector>

#include "rowset/rowset.h"

namespace freshet {

// A bucket's rowsets, live and stale, as edges between offsets. The live ones follow each other. A
// stale one lies within the one that replaced it.
class VersionGraph {
 public:
  // By their start, and then the longest first.
  [[nodiscard]] const std::vector<std::shared_ptr<const Rowset>>& all() const { return rowsets_; }
  [[nodiscard]] std::vector<Rowset> Live() const;
  // Where the live ones start and end. Both are 0 if there are none.
  [[nodiscard]] OffsetRange span() const { return span_; }
  // The fewest rowsets that lead on from the one that holds `offsets.begin`, as far as they can
  // without passing `offsets.end`.
  [[nodiscard]] std::vector<Rowset> Path(OffsetRange offsets) const;
  // Rowsets that hold all of `offsets` and as little else as they can, stale ones included. Any may
  // start before the one before it ends. Empty unless there are such.
  [[nodiscard]] std::vector<Rowset> Cover(OffsetRange offsets) const;

  // Adds `put`, each in place of any with its id, and takes out `removed`.
  [[nodiscard]] VersionGraph With(const std::vector<Rowset>& put,
                                  const std::vector<Rowset>& removed) const;

 private:
  std::vector<std::shared_ptr<const Rowset>> rowsets_;
  OffsetRange span_;
};

}  // namespace freshet
