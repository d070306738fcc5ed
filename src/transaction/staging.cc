#include "transaction/staging.h"

#include <ranges>

namespace freshet {

Status Staging::Add(const Part& part) {
  const auto [entry, added] = numbers_.try_emplace(part.target, targets_.size());
  if (added) {
    targets_.push_back(part.target);
    last_parts_.emplace_back();
  }
  last_parts_[entry->second] = count_;
  return parts_.Add({count_++, entry->second, part.batch, part.deletes});
}

Status Staging::Seal() {
  return has_file() ? parts_.Finish({std::from_range, numbers_ | std::views::values}) : Status();
}

}  // namespace freshet
