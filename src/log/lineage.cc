#include "log/lineage.h"

#include <algorithm>

namespace freshet {

std::optional<Offset> FindAgreement(const Lineage& own, Offset committed, const Lineage& leader,
                                    int32_t epoch) {
  // What has expired was committed.
  Offset agreed = std::max(own.start, std::min(committed, leader.start));
  for (const Lineage::Run& run : own.runs) {
    const auto same = std::ranges::find(leader.runs, run.epoch, &Lineage::Run::epoch);
    if (same != leader.runs.end()) agreed = std::min(run.end, same->end);
  }
  // The leader may have sent more since it described its log.
  if (!own.runs.empty() && own.runs.back().epoch == epoch) {
    agreed = own.end();
  } else if (agreed > leader.end()) {
    return std::nullopt;
  }
  if (agreed < committed || agreed < leader.start) return std::nullopt;
  return agreed;
}

}  // namespace freshet
