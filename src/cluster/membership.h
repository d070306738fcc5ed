#pragma once

#include "base/mutex.h"
#include "cluster/layout.h"
#include "table/replica.h"

namespace freshet::cluster {

// Keeps this node a member: renews its lease, and begins a new session if that has expired.
// Thread-safe.
class Membership {
 public:
  struct Session {
    int64_t id = 0;  // 0 between two.
    std::shared_ptr<Lease> lease = std::make_shared<Lease>();
  };

  // The references outlive it.
  Membership(const Settings& settings, Mirror& mirror) : settings_(settings), mirror_(mirror) {}

  // One thread calls these, each at most once and in this order.
  void Start(Member member);
  // Ends the session, so that the others need not wait for its lease to expire.
  void End();

  [[nodiscard]] Session session() const;
  // Fails with the reason unless its lease is valid.
  [[nodiscard]] Status Check() const;
  // Has the others take over its buckets.
  Status AnnounceLeaving();

 private:
  void Run(const std::stop_token& stop);
  Status Begin();
  Status Renew();

  const Settings& settings_;
  Mirror& mirror_;
  mutable Mutex mutex_;
  Member member_ GUARDED_BY(mutex_);
  Session session_ GUARDED_BY(mutex_);
  std::atomic<int64_t> lease_id_ = 0;
  std::string trouble_ GUARDED_BY(mutex_) = "it has not joined yet";
  std::jthread thread_;
};

}  // namespace freshet::cluster
