#include "transaction/intents.h"

namespace freshet::transaction {
namespace {

using enum Intent::State;

// Shorter than that of whoever has asked, so that the reason reaches it.
constexpr Millis kPatienceWithOrphans{20'000};
constexpr Millis kIntentPoll{50};

// Both are sorted.
bool Intersect(const auto& some, const auto& others) {
  return std::ranges::any_of(
      some, [&](int64_t hash) { return std::ranges::binary_search(others, hash); });
}

bool ShareMarker(const Intent& one, const Intent& other) {
  const pb::Record& a = one.prepared->record;
  const pb::Record& b = other.prepared->record;
  return Intersect(a.markers(), b.markers()) || Intersect(a.markers(), b.read_markers()) ||
         Intersect(a.read_markers(), b.markers());
}

bool InMarkers(const Intent& intent) { return IsInternal(intent.led.bucket->id()); }

bool Conflict(const Intent& one, const Intent& other) {
  return InMarkers(one) ? ShareMarker(one, other)
                        : one.prepared->exclusive || other.prepared->exclusive;
}

std::pair<int64_t, int64_t> RankOf(const Intent& intent) {
  return {intent.order, intent.prepared->record.id()};
}

// The last one that is to be written before it. Waiting for that one wakes the fewest threads.
std::shared_ptr<Intent> FindPredecessor(const Intents::Some& queue, const Intent& own) {
  std::shared_ptr<Intent> found;
  for (const std::shared_ptr<Intent>& other : queue) {
    if (other->state == kLocking || other->state >= kWritten || RankOf(*other) >= RankOf(own) ||
        (InMarkers(own) && !ShareMarker(own, *other)))
      continue;
    if (other->stalled) return other;
    if (!found || RankOf(*other) > RankOf(*found)) found = other;
  }
  return found;
}

std::shared_ptr<Intent> FindFirst(const Intents::Some& intents, const auto& matches) {
  const auto found =
      std::ranges::find_if(intents, [&](const auto& intent) { return matches(*intent); });
  return found == intents.end() ? nullptr : *found;
}

std::unexpected<Error> Stalled(const Intent& intent) {
  return Fail(Errc::kBusy,
              "transaction {} is committed, but the disk has not yet taken all of its rows",
              intent.prepared->record.id());
}

void Move(Intent& intent, Intent::State state) {
  if (intent.state == kGone) return;
  intent.state = state;
  intent.changed.notify_all();
}

Status CheckStillLed(const LedBucket& led) {
  if (TRY(led.bucket->CheckServing()) == led.epoch) return {};
  return Fail(Errc::kNotLeader, "the bucket has had a new leader meanwhile");
}

}  // namespace

Result<Intents::Queue*> Intents::QueueOf(const LedBucket& led) {
  const auto found = queues_.find(led.bucket->id().storage());
  if (found != queues_.end() && found->second.epoch == led.epoch) return &found->second;
  return Fail(Errc::kNotLeader, "the bucket has had a new leader meanwhile");
}

bool Intents::IsRestored(const LedBucket& led) const {
  const MutexLock lock(mutex_);
  const auto found = queues_.find(led.bucket->id().storage());
  return found != queues_.end() && found->second.epoch >= led.epoch;
}

void Intents::Restore(const LedBucket& led, const Some& intents, int64_t latest) {
  context_.clock.Observe(latest);
  const bool fences = !intents.empty() && !InMarkers(*intents.front());
  const Bucket::Hold fence = fences ? led.bucket->writer().Fence() : nullptr;
  const MutexLock lock(mutex_);
  Queue& queue = queues_[led.bucket->id().storage()];
  for (const std::shared_ptr<Intent>& old : Some(queue.intents)) Erase(*old);
  queue = {led.bucket, led.epoch, intents, latest};
  for (const std::shared_ptr<Intent>& intent : intents) {
    intent->state = kPrepared;
    intent->order = intent->prepared->record.order();
    SetFence(*intent, fence);
  }
}

Status Intents::Await(MutexLock& lock, const LedBucket& led, const BlockerFinder& find,
                      bool impatient) {
  for (Millis left = impatient ? kIntentPoll : kPatienceWithOrphans;;) {
    const std::shared_ptr<Intent> blocker = find(*TRY(QueueOf(led)));
    if (!blocker) return {};
    if (blocker->stalled) return Stalled(*blocker);
    if (left <= Millis())
      return Fail(Errc::kBusy, "transaction {} has not yet ended in bucket {} of table {}",
                  blocker->prepared->record.id(), led.bucket->id().index,
                  led.bucket->table()->info->path);
    if (blocker->changed.wait_for(lock, kIntentPoll) == std::cv_status::no_timeout) continue;
    // One whose origin is there goes on or is given up, and one that is being written may be large.
    if (impatient || (blocker->prepared->orphan && blocker->state != kWriting)) left -= kIntentPoll;
    lock.unlock();
    Status going =
        CheckStillLed(led).and_then([&] { return context_.store.storage().gate.CheckOpen(); });
    if (context_.peers.stop().stop_requested())
      going = Fail(Errc::kNotLeader, "server {} is stopping", context_.peers.self());
    lock.lock();
    TRY(going);
  }
}

void Intents::SetFence(Intent& intent, Bucket::Hold fence) {
  const TableId table = intent.led.bucket->id().table;
  if (intent.fence) fenced_.erase(fenced_.find(table));
  intent.fence = intent.state == kGone ? nullptr : std::move(fence);
  if (intent.fence) fenced_.insert(table);
  fence_count_ = fenced_.size();
}

Status Intents::Lock(const Some& intents) {
  MutexLock lock(mutex_);
  // All at once, so that two transactions have the same order of coming in each bucket here.
  for (const std::shared_ptr<Intent>& intent : intents) {
    Queue& queue = *TRY(QueueOf(intent->led));
    if (const auto stalled = FindFirst(queue.intents, std::mem_fn(&Intent::stalled));
        stalled && !InMarkers(*intent))
      return Stalled(*stalled);
    queue.intents.push_back(intent);
  }
  for (const std::shared_ptr<Intent>& own : intents) {
    TRY(Await(lock, own->led, [&](const Queue& queue) {
      std::shared_ptr<Intent> last;
      for (const std::shared_ptr<Intent>& other : queue.intents) {
        if (other == own) break;
        if (Conflict(*own, *other)) last = other;
      }
      return last;
    }));
  }
  for (const std::shared_ptr<Intent>& own : intents) {
    if (!own->prepared->exclusive) continue;
    lock.Unlock();
    Bucket::Hold fence = own->led.bucket->writer().Fence();
    lock.Relock();
    SetFence(*own, std::move(fence));
  }
  return {};
}

int64_t Intents::Propose(const Some& intents) {
  const MutexLock lock(mutex_);
  const int64_t order = context_.clock.Tick();
  for (const std::shared_ptr<Intent>& intent : intents) {
    intent->order = order;
    Move(*intent, kPrepared);
  }
  return order;
}

Result<Intents::Some> Intents::BeginWriting(const pb::Application& decided,
                                            std::span<const LedBucket> buckets) {
  const int64_t order = decided.decision().order();
  MutexLock lock(mutex_);
  context_.clock.Observe(order);
  Some own;
  for (const LedBucket& led : buckets) {
    const auto intent = FindFirst(TRY(QueueOf(led))->intents, [&](const Intent& one) {
      return one.prepared->record.id() == decided.id();
    });
    if (!intent) continue;
    own.push_back(intent);
    intent->order = order;
    intent->stalled = false;
    if (intent->state == kPrepared) Move(*intent, kDecided);
  }
  // Once an intent is next, it stays so. But another thread may be writing the same transaction.
  const auto is_taken = [](const Intent& one) {
    return one.state == kWriting || one.state == kWritten;
  };
  do {
    for (const std::shared_ptr<Intent>& intent : own) {
      const auto find = [&](const Queue& queue) -> std::shared_ptr<Intent> {
        if (intent->state == kDecided) return FindPredecessor(queue.intents, *intent);
        return is_taken(*intent) ? intent : nullptr;
      };
      const Status next = Await(lock, intent->led, find, decided.impatient());
      if (next) continue;
      const Result<Queue*> queue = QueueOf(intent->led);
      if (const auto blocker = queue ? find(**queue) : nullptr; blocker && blocker->stalled) {
        for (const std::shared_ptr<Intent>& each : own) each->stalled = true;
      }
      return std::unexpected(next.error());
    }
  } while (FindFirst(own, is_taken));
  for (const std::shared_ptr<Intent>& intent : own) TRY(QueueOf(intent->led));
  std::erase_if(own, [](const auto& intent) { return intent->state != kDecided; });

  std::vector<std::pair<Bucket*, std::shared_ptr<Starts>>> watched;
  for (const std::shared_ptr<Intent>& intent : own) {
    intent->state = kWriting;
    Queue& queue = **QueueOf(intent->led);
    queue.last_started = std::max(queue.last_started, order);
    std::erase_if(queue.watchers, [](const auto& watcher) { return watcher.expired(); });
    for (const std::weak_ptr<Starts>& watcher : queue.watchers)
      watched.emplace_back(intent->led.bucket.get(), watcher.lock());
  }
  // A bucket's lock can be held for long, so it is not taken under this one.
  for (const auto& [bucket, starts] : watched) {
    lock.Unlock();
    const Offset end = bucket->progress().end;
    lock.Relock();
    if (starts) starts->emplace_back(order, end);
  }
  return own;
}

void Intents::NoteWritten(const Some& intents) {
  const MutexLock lock(mutex_);
  for (const std::shared_ptr<Intent>& intent : intents) Move(*intent, kWritten);
}

void Intents::NoteApplied(const Some& intents) {
  const MutexLock lock(mutex_);
  for (const std::shared_ptr<Intent>& intent : intents)
    InMarkers(*intent) ? Move(*intent, kApplied) : Erase(*intent);
}

void Intents::NoteFailed(const Some& intents, const Error& why) {
  const MutexLock lock(mutex_);
  for (const std::shared_ptr<Intent>& intent : intents) {
    intent->stalled = !IsFailover(why);
    Move(*intent, kDecided);
  }
}

void Intents::Erase(Intent& intent) {
  Move(intent, kGone);
  SetFence(intent, nullptr);
  if (const Result<Queue*> queue = QueueOf(intent.led))
    std::erase_if((*queue)->intents, [&](const auto& one) { return one.get() == &intent; });
}

void Intents::Remove(const Some& intents) {
  const MutexLock lock(mutex_);
  for (const std::shared_ptr<Intent>& intent : intents) Erase(*intent);
}

bool Intents::AnyLeft(const Some& intents) const {
  const MutexLock lock(mutex_);
  return FindFirst(intents, [](const Intent& one) { return one.state != kGone; }) != nullptr;
}

Status Intents::Drain(const LedBucket& led) {
  MutexLock lock(mutex_);
  Some prepared = TRY(QueueOf(led))->intents;
  std::erase_if(prepared, [](const auto& intent) { return intent->state == kLocking; });
  return Await(lock, led, [&](const Queue&) {
    return FindFirst(prepared, [](const Intent& one) { return one.state != kGone; });
  });
}

Result<int64_t> Intents::Watch(const LedBucket& led, const std::shared_ptr<Starts>& starts) {
  const MutexLock lock(mutex_);
  Queue& queue = *TRY(QueueOf(led));
  std::erase_if(queue.watchers, [](const auto& watcher) { return watcher.expired(); });
  queue.watchers.push_back(starts);
  return queue.last_started;
}

Result<Offset> Intents::FindEnd(const LedBucket& led, const Starts& starts, int64_t order) {
  MutexLock lock(mutex_);
  context_.clock.Observe(order);
  TRY(Await(lock, led, [&](const Queue& queue) {
    return FindFirst(queue.intents, [&](const Intent& one) {
      return one.state != kLocking && one.order <= order;
    });
  }));
  lock.Unlock();
  // A transaction's start is noted before it writes, so the starts are looked at afterwards.
  Offset end = TRY(led.bucket->Bounds()).end;
  TRY(CheckStillLed(led));
  lock.Relock();
  for (const auto& [started, offset] : starts) {
    if (started > order) end = std::min(end, offset);
  }
  return end;
}

bool Intents::Fenced(TableId table) const {
  const MutexLock lock(mutex_);
  return fenced_.contains(table);
}

void Intents::Prune() {
  const MutexLock lock(mutex_);
  std::erase_if(queues_, [](const auto& entry) { return entry.second.bucket.expired(); });
}

}  // namespace freshet::transaction
