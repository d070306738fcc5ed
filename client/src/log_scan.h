#pragma once

#include <deque>
#include <map>

#include "format/batch_records.h"
#include "link_set.h"
#include "snapshot_reader.h"

namespace freshet::client {

// Follows buckets. It has no thread: each poll leaves the next fetches under way. Not thread-safe.
class LogScan {
 public:
  struct Start {
    std::optional<int64_t> partition;
    int32_t bucket = 0;
    int64_t offset = 0;
  };

  LogScan(RowDecoder decoder, bool arrow);

  [[nodiscard]] bool arrow() const { return arrow_; }

  Done Subscribe(std::span<const Start> starts);
  Done Unsubscribe(std::optional<int64_t> partition, int32_t bucket);
  // The runs are not empty, and those of a bucket are next to each other.
  Outcome<std::vector<fluss::detail::Run>> Poll(int64_t timeout_ms);

 private:
  using Key = std::pair<std::optional<PartitionId>, int32_t>;

  struct Place {
    Placement placement;
    bool stale = false;
  };
  struct Fetched {
    WholeBatch batch;
    std::shared_ptr<const std::string> reply;
  };
  struct Subscription {
    std::shared_ptr<Place> place;
    int32_t bucket = 0;
    int64_t first = 0;  // Records before this offset are passed over.
    int64_t next_fetch = 0;
    std::unique_ptr<SnapshotReader> snapshot;
    fluss::detail::Run current{};
    std::deque<Fetched> fetched;
    size_t fetched_bytes = 0;
    bool fetching = false;
    int64_t failures = 0;
    Deadline failing_since;
    Deadline not_before;
    std::optional<Fault> fault;  // To report once the records before it have been given.
    bool ends_with_fault = false;
  };

  Outcome<std::vector<fluss::detail::Run>> Collect();
  // Makes `current` the next rows that are at hand. False if there are none.
  Outcome<bool> Advance(Subscription& subscription);
  // Returns when to call it again at the latest.
  Deadline StartFetches(Deadline deadline);
  Outcome<Link*> LinkOf(Subscription& subscription, Deadline deadline);
  void Receive(std::span<const std::shared_ptr<Subscription>> asked, Outcome<std::string> reply);
  void Fail(Subscription& subscription, const Fault& fault) const;

  RowDecoder decoder_;
  const fluss::Configuration& config_;
  bool arrow_;
  std::map<Key, std::shared_ptr<Subscription>> subscriptions_;
  Key turn_;  // Where the next poll starts, so that no bucket starves.
  size_t fetch_count_ = 0;
  LinkSet links_;
};

}  // namespace freshet::client
