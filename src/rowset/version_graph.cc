#include "rowset/version_graph.h"

#include <algorithm>
#include <set>
#include <tuple>

namespace freshet {

std::vector<Rowset> VersionGraph::Live() const {
  std::vector<Rowset> live;
  for (const auto& rowset : rowsets_) {
    if (!rowset->meta.stale_since) live.push_back(*rowset);
  }
  return live;
}

std::vector<Rowset> VersionGraph::Path(OffsetRange offsets) const {
  std::vector<Rowset> path;
  // Versions nest, so the first that fits is the longest.
  for (const auto& rowset : rowsets_) {
    const auto [begin, end] = rowset->meta.version;
    if (begin > offsets.begin || end <= offsets.begin || end > offsets.end) continue;
    path.push_back(*rowset);
    offsets.begin = end;
  }
  return path;
}

std::vector<Rowset> VersionGraph::Cover(OffsetRange offsets) const {
  std::vector<Rowset> path;
  for (Offset at = offsets.begin; at < offsets.end; at = path.back().meta.version.end) {
    const Rowset* best = nullptr;
    // Of those that hold an offset, each lies within the one before.
    for (const auto& rowset : rowsets_) {
      const auto [begin, end] = rowset->meta.version;
      if (begin <= at && at < end && (!best || best->meta.version.begin < at || end >= offsets.end))
        best = rowset.get();
    }
    if (!best) return {};
    path.push_back(*best);
  }
  return path;
}

VersionGraph VersionGraph::With(const std::vector<Rowset>& put,
                                const std::vector<Rowset>& removed) const {
  std::set<std::string_view> gone;
  for (const auto* list : {&put, &removed}) {
    for (const Rowset& rowset : *list) gone.insert(rowset.meta.id);
  }
  VersionGraph next;
  for (const auto& rowset : rowsets_) {
    if (!gone.contains(rowset->meta.id)) next.rowsets_.push_back(rowset);
  }
  for (const Rowset& rowset : put) next.rowsets_.push_back(std::make_shared<Rowset>(rowset));
  std::ranges::sort(next.rowsets_, {}, [](const auto& rowset) {
    const auto [begin, end] = rowset->meta.version;
    return std::tuple(begin, begin - end, rowset->meta.stale_since.has_value());
  });
  for (const auto& rowset : next.rowsets_) {
    if (rowset->meta.stale_since) continue;
    if (next.span_.end == Offset{}) next.span_.begin = rowset->meta.version.begin;
    next.span_.end = rowset->meta.version.end;
  }
  return next;
}

}  // namespace freshet
