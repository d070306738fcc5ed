#pragma once

#include <condition_variable>
#include <set>

#include "base/mutex.h"
#include "cluster/context.h"

namespace freshet::cluster {

class LeaderState;

// The thread that sends one other node what it lacks of the buckets that this one leads. What is
// written while a request is under way goes with the next. Thread-safe.
class Link {
 public:
  Link(const Context& context, ServerId to)
      : context_(context), to_(to), thread_(std::bind_front(&Link::Run, this)) {}

  // It does not block.
  void Notify(const std::weak_ptr<LeaderState>& leader_state);

 private:
  void Run(const std::stop_token& stop);
  void Exchange(std::span<const std::shared_ptr<LeaderState>> leader_states,
                const std::stop_token& stop);
  Status Connect(const Member& member, const std::stop_token& stop);

  const Context& context_;
  const ServerId to_;

  Mutex mutex_;
  std::condition_variable_any notified_;
  std::deque<std::weak_ptr<LeaderState>> queue_ GUARDED_BY(mutex_);
  std::set<std::weak_ptr<LeaderState>, std::owner_less<>> queued_ GUARDED_BY(mutex_);

  // Only the thread uses these.
  std::unique_ptr<Channel> channel_;
  int64_t session_ = 0;  // Of the other node, as the channel was made.
  bool failing_ = false;
  std::jthread thread_;
};

}  // namespace freshet::cluster
