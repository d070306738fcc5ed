#include "job/memory.h"

namespace freshet::job {
namespace {

// Jobs that are stuck with their grants, as on a broker that is down, slow the others only so far.
constexpr Millis kLongestWaitForMemory{5000};

}  // namespace

Memory::Grant Memory::Take(uint64_t bytes) {
  MutexLock lock(mutex_);
  used_ += bytes;
  lock.Unlock();
  return Borrow(bytes, 0);
}

Memory::Grant Memory::TakeForLoads() {
  const MutexLock lock(sharing_);
  Grant grant = loads_.lock();
  if (!grant) loads_ = grant = Take(budget_.loads());
  return grant;
}

Memory::Grant Memory::Request(uint64_t bytes, Millis patience, const std::stop_token& stop) {
  MutexLock lock(mutex_);
  const auto own = waiting_.insert(waiting_.end(), bytes);
  const auto has_room = [&] {
    mutex_.AssumeHeld();
    return own == waiting_.begin() && (requested_ == 0 || used_ + bytes <= budget_.jobs());
  };
  const bool granted =
      patience > Millis() ? changed_.wait_for(lock, stop, patience, has_room) : has_room();
  waiting_.erase(own);
  if (patience > Millis()) changed_.notify_all();
  if (!granted) return nullptr;
  used_ += bytes;
  ++requested_;
  lock.Unlock();
  return Borrow(bytes, 1);
}

Memory::Grant Memory::Borrow(uint64_t bytes, int requested) {
  return {rows_.Borrow(bytes).release(), [this, bytes, requested](const MemoryCharge* charge) {
            delete charge;
            const MutexLock lock(mutex_);
            used_ -= bytes;
            requested_ -= requested;
            changed_.notify_all();
          }};
}

uint64_t Memory::used() const {
  const MutexLock lock(mutex_);
  return used_;
}

bool Allowance::Want() {
  if (wanted_) return granted_;
  const MutexLock lock(mutex_);
  if (!grant_ && !wanted_) grant_ = memory_.Request(bytes_, {}, {});
  granted_ = grant_ != nullptr;
  wanted_ = true;
  return granted_;
}

void Allowance::EndTransaction(const std::stop_token& stop) {
  const MutexLock lock(mutex_);
  grant_ = nullptr;
  if (wanted_.exchange(false)) grant_ = memory_.Request(bytes_, kLongestWaitForMemory, stop);
}

}  // namespace freshet::job
