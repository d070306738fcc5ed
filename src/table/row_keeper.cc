#include "table/row_keeper.h"

namespace freshet {
namespace {

constexpr size_t kEvictionStep = 1024;

// Whether unstored rows fill that share of their memory. A quarter as many do while so much has
// been borrowed that evicting the others does not make up for it.
bool HasUnstored(const RowMemory& rows, int64_t percent) {
  const bool overdrawn = rows.all.used() > rows.all.limit();
  return rows.unstored.used() * (overdrawn ? 400 : 100) > rows.unstored.limit() * percent;
}

}  // namespace

bool RowKeeper::NeedsCheckpoint() const { return HasUnstored(storage_.rows, 50); }

bool RowKeeper::Overloaded() { return HasUnstored(storage_.rows, 80) && storage_.gate.Admit(0); }

void RowKeeper::Evict(bool wait_for_busy_buckets) {
  if (NeedsCheckpoint()) want_checkpoint_();
  const MemoryPool& pool = storage_.rows.all;
  const auto is_tight = [&] { return !pool.HasRoomFor(pool.limit() / 50); };
  if (!is_tight()) return;
  const std::unique_lock lock(evicting_, std::try_to_lock);
  if (!lock) return;
  evicting_.AssumeHeld();
  // Each bucket gives in turn, until a whole round of all finds nothing to give. Nobody reads a
  // follower's rows, so the others are passed over for as long as followers have any.
  for (int bare_laps = 0; bare_laps < 3 && is_tight();) {
    const std::shared_ptr<Bucket> bucket = buckets_.After(last_evicted_);
    if (!bucket) return;
    if (bucket->id().storage() <= last_evicted_) {
      ++bare_laps;
      only_followers_ = std::exchange(follower_gave_, false);
    }
    last_evicted_ = bucket->id().storage();
    const BucketUpkeep::Evicted evicted =
        bucket->upkeep().EvictRows({kEvictionStep, only_followers_, wait_for_busy_buckets});
    if (evicted == BucketUpkeep::Evicted::kNothing) continue;
    bare_laps = 0;
    follower_gave_ = follower_gave_ || evicted == BucketUpkeep::Evicted::kAsFollower;
  }
}

void RowKeeper::MakeRoom() {
  // If it fails, the next write is refused.
  if (Overloaded()) std::ignore = checkpointer_.Run();
  Trim();
}

void RowKeeper::MakeRoomAfterSmallWrite() {
  const RowMemory& rows = storage_.rows;
  const bool far_overdrawn = rows.all.used() > rows.all.limit() * 3 / 2;
  rows.unstored.HasRoomFor(0) && !far_overdrawn ? Evict(false) : MakeRoom();
}

std::unique_ptr<MemoryCharge> RowKeeper::Borrow(uint64_t bytes) {
  auto charge = std::make_unique<MemoryCharge>(storage_.rows.all);
  charge->Set(static_cast<int64_t>(bytes));
  Evict(false);
  return charge;
}

}  // namespace freshet
