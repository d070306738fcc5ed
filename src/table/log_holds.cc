#include "table/log_holds.h"

namespace freshet {

void LogHolds::Hold::Move(std::map<StorageId, Offset> positions) {
  const MutexLock lock(mutex_);
  positions_ = std::move(positions);
}

std::shared_ptr<LogHolds::Hold> LogHolds::Add(TableId table) {
  auto hold = std::make_shared<Hold>();
  const MutexLock lock(mutex_);
  std::erase_if(holds_[table], [](const auto& other) { return other.expired(); });
  holds_[table].push_back(hold);
  return hold;
}

void LogHolds::HoldAll() {
  const MutexLock lock(mutex_);
  all_held_ = true;
}

Offset LogHolds::FirstHeld(const BucketId& bucket) {
  const MutexLock lock(mutex_);
  if (all_held_) return Offset{};
  Offset first{INT64_MAX};
  if (!holds_.contains(bucket.table)) return first;
  for (const std::weak_ptr<Hold>& each : holds_.at(bucket.table)) {
    const std::shared_ptr<Hold> hold = each.lock();
    if (!hold) continue;
    const MutexLock reading(hold->mutex_);
    const auto position = hold->positions_.find(bucket.storage());
    first = std::min(first, position == hold->positions_.end() ? Offset{} : position->second);
  }
  return first;
}

}  // namespace freshet
