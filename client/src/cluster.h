#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <thread>

#include "link.h"

namespace freshet::client {

// Where the buckets of a table or partition are.
struct Placement {
  [[nodiscard]] BucketId Bucket(int32_t index) const { return {table, owner.partition, index}; }
  [[nodiscard]] Done CheckBucket(int32_t index) const;
  [[nodiscard]] Outcome<Endpoint> Leader(int32_t index) const;
  // Such as "partition 'eu' of shop.orders".
  [[nodiscard]] std::string Name() const;

  Owner owner;  // A partition has both its name and its id.
  TableId table{};
  std::vector<std::optional<Endpoint>> leaders;
};

// The servers, and calls to them that wait for their replies. Thread-safe: each call has a link to
// itself, so no thread waits behind another.
class Cluster {
 public:
  // Checks the configuration, and reaches a bootstrap server.
  static Outcome<std::shared_ptr<Cluster>> Connect(const fluss::Configuration& config);

  [[nodiscard]] const fluss::Configuration& config() const { return config_; }

  // These make one attempt.
  Outcome<std::string> Call(const Endpoint& server, Request request, Deadline deadline);
  Outcome<Metadata> Describe(const Owner* owner, Deadline deadline);
  // Fails with TABLE_NOT_EXIST if the name now belongs to another table than `table`.
  Outcome<Placement> Place(const Owner& owner, TableId table, Deadline deadline);

  // These retry. A change is retried only until it has been sent.
  Outcome<std::string> Ask(const Request& request);
  Done Change(const Request& request);
  Outcome<Placement> Place(const Owner& owner, TableId table);

  // Calls `attempt` with a deadline until it succeeds, fails for good, or the time is up.
  auto Retry(const auto& attempt, int64_t max_retries = INT64_MAX) const {
    const Deadline last = After(config_.operation_timeout_ms);
    for (int64_t failures = 0;; ++failures) {
      auto outcome = attempt(std::min(last, After(config_.request_timeout_ms)));
      const Deadline next = Backoff(failures);
      if (outcome || !outcome.error().retriable() || failures >= max_retries || next >= last) {
        return outcome;
      }
      std::this_thread::sleep_until(next);
    }
  }

  // The same for a call about buckets, which are looked for again after each failure.
  auto RetryAt(Placement& placement, const auto& attempt, int64_t max_retries = INT64_MAX) {
    bool stale = false;
    return Retry(
        [&](Deadline deadline) -> decltype(attempt(deadline)) {
          if (std::exchange(stale, true)) {
            placement = TRY(Place(placement.owner, placement.table, deadline));
          }
          return attempt(deadline);
        },
        max_retries);
  }

 private:
  struct Lease {
    Endpoint server;
    std::unique_ptr<Link> link;
  };

  explicit Cluster(fluss::Configuration config) : config_(std::move(config)) {}
  Outcome<Lease> Take(const Endpoint& server, Deadline deadline);
  Outcome<Lease> TakeCoordinator(Deadline deadline);
  // Gives the link back afterwards.
  Outcome<std::string> Call(Lease lease, Request request, Deadline deadline);

  const fluss::Configuration config_;
  std::vector<Endpoint> bootstrap_;

  std::mutex mutex_;
  std::optional<Endpoint> coordinator_;
  std::vector<Metadata::Server> tablet_servers_;
  std::multimap<Endpoint, std::unique_ptr<Link>> idle_;
};

}  // namespace freshet::client
