#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "base/ids.h"

namespace freshet {

// Which leaders wrote a log. An epoch has one leader, who only appends, so two logs are the same up
// to any offset that has the same epoch in both.
struct Lineage {
  struct Run {
    int32_t epoch = 0;
    Offset end{};
  };

  [[nodiscard]] Offset end() const { return runs.empty() ? start : runs.back().end; }

  Offset start{};
  std::vector<Run> runs;  // Their epochs rise.
};

// The offset to which a follower must cut its log to go on with that of the leader of `epoch`. None
// if it would lose what it holds for `committed`, or if the leader no longer has what follows.
std::optional<Offset> FindAgreement(const Lineage& own, Offset committed, const Lineage& leader,
                                    int32_t epoch);

}  // namespace freshet
