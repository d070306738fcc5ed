#pragma once

#include "base/mutex.h"
#include "cluster/peer/link.h"

namespace freshet::cluster {

// What this node keeps as the leader of one bucket for one epoch: how far each follower is, which
// of them a commit waits for, and what etcd should say of that. Thread-safe.
//
// A commit waits for all that etcd may have as in sync. So a follower counts from before it is
// proposed, and until etcd is known to have dropped it.
class LeaderState : public std::enable_shared_from_this<LeaderState> {
 public:
  // What to send to a follower.
  struct Order {
    std::optional<BucketReplica::History> probe;
    bool may_erase = false;
    Shipment shipment;
    Offset committed{};
    Offset end{};  // Of the log, at that time.
    Lease::Time time;
  };
  using Links = std::function<Link&(ServerId)>;

  // The bucket refers to it until End(), and then follows again. `wake` asks for a call of Tend(),
  // and must not block.
  static std::shared_ptr<LeaderState> Begin(const Context& context, std::shared_ptr<Bucket> bucket,
                                            int32_t epoch, std::shared_ptr<const Lease> lease,
                                            std::function<void()> wake);
  void End() { bucket_->replica().Follow(epoch_); }

  [[nodiscard]] Bucket& bucket() const { return *bucket_; }
  [[nodiscard]] int32_t epoch() const { return epoch_; }

  // Takes in etcd's word, has the links do what is overdue, and returns what etcd should be told.
  std::optional<Etcd::Transaction> Tend(const Layout& layout, const Placement& placement,
                                        const Links& links);

  // For a link, which then gives the follower's answer.
  std::optional<Order> Next(ServerId to, int64_t session, uint64_t max_bytes);
  void Heard(ServerId from, const Order& order, Offset end, bool incomplete);
  void Missed(ServerId from, const std::string& why, bool lasting);

 private:
  struct Follower {
    Link* link = nullptr;
    int64_t session = 0;
    bool matched = false;   // Whether `end` is its answer in that session, with no failure since.
    bool compared = false;  // Whether it has ever been matched.
    bool counts = false;
    bool failing = false;
    bool incomplete = false;  // It is being cloned.
    Offset backlog{};         // Where the log ended when it was matched.
    Offset end{};
    Offset told{};          // The committed offset.
    Lease::Time caught_up;  // It has all that the log had then.
    Lease::Time next_try;
  };

  LeaderState(const Context& context, std::shared_ptr<Bucket> bucket, int32_t epoch,
              std::function<void()> wake)
      : context_(context), bucket_(std::move(bucket)), epoch_(epoch), wake_(std::move(wake)) {}

  void NotifyLinks();
  [[nodiscard]] bool IsFit() const;
  void Adopt(const Placement& placement, const Links& links) REQUIRES(mutex_);
  void Publish() REQUIRES(mutex_);
  [[nodiscard]] Servers ChooseInSync(const Layout& layout, const Placement& placement)
      REQUIRES(mutex_);
  [[nodiscard]] ServerId ChooseLeader(const Layout& layout, const Placement& next) const
      REQUIRES(mutex_);

  const Context& context_;
  const std::shared_ptr<Bucket> bucket_;
  const int32_t epoch_;
  const std::function<void()> wake_;

  Mutex mutex_;  // Taken before the bucket's lock.
  int64_t revision_ GUARDED_BY(mutex_) = 0;
  int32_t in_sync_ GUARDED_BY(mutex_) = 1;
  int32_t majority_ GUARDED_BY(mutex_) = 1;
  int32_t lossless_since_ GUARDED_BY(mutex_) = 0;
  std::map<ServerId, Follower> followers_ GUARDED_BY(mutex_);
  std::optional<Lease::Time> resigned_ GUARDED_BY(mutex_);

  Mutex notifying_;  // Taken under the bucket's lock.
  std::vector<Link*> links_ GUARDED_BY(notifying_);
};

}  // namespace freshet::cluster
