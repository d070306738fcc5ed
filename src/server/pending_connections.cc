#include "server/pending_connections.h"

#include <sys/socket.h>

#include <algorithm>
#include <utility>

namespace freshet {

std::shared_ptr<PendingConnections::Entry> PendingConnections::Add(int socket,
                                                                   const std::string& address) {
  auto entry = std::make_shared<Entry>(shared_from_this(), socket);
  const MutexLock lock(mutex_);
  if (entries_.size() >= capacity_) {
    Entry& victim = **std::ranges::max_element(
        entries_, {}, [](const Entry* each) { return each->count_->second; });
    // Whatever serves the socket sees its end, and closes it.
    shutdown(victim.socket_, SHUT_RDWR);
    victim.evicted_ = true;
    Remove(victim);
  }
  entry->place_ = entries_.insert(entries_.end(), entry.get());
  entry->count_ = counts_.try_emplace(address).first;
  ++entry->count_->second;
  return entry;
}

void PendingConnections::Remove(Entry& entry) {
  if (!std::exchange(entry.listed_, false)) return;
  entries_.erase(entry.place_);
  if (--entry.count_->second == 0) counts_.erase(entry.count_);
}

bool PendingConnections::Entry::Admit() {
  const MutexLock lock(owner_->mutex_);
  owner_->Remove(*this);
  return !evicted_;
}

bool PendingConnections::Entry::evicted() const {
  const MutexLock lock(owner_->mutex_);
  return evicted_;
}

}  // namespace freshet
