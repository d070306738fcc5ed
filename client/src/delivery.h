#pragma once

#include <functional>
#include <map>

#include "link_set.h"
#include "write_batch.h"

namespace freshet::client {

// Gets batches stored: once each, and in order within a bucket. Not thread-safe.
//
// A batch keeps its writer id and sequence through every retry, by which a server knows a repeat.
// It gets new ones only when it is certain not to have been stored.
class Delivery {
 public:
  using Finished = std::function<void(const Batch&)>;

  // `cluster` outlives it.
  Delivery(Cluster& cluster, Finished finished);

  void Add(std::unique_ptr<Batch> batch);
  // Sends what it can. Then waits for replies, until `wake` can be read or the time has come.
  void Step(Deadline until, int wake);

 private:
  struct Part {
    Lane* lane;
    Batch* batch;
  };

  [[nodiscard]] Deadline DeadlineOf(const Batch& batch) const;
  [[nodiscard]] Deadline AttemptDeadline(const Batch& batch) const;
  // Reports the finished batches at the front, and starts a new round if it is time for one.
  void Settle(Lane& lane);
  // Sends the next batch of each lane that may. False if none did.
  bool SendRound();
  // Gives the batch its sequence, and returns the server to send it to.
  Outcome<Endpoint> Prepare(Lane& lane, Batch& batch);
  void Send(Link& link, std::vector<Part> parts);
  void Receive(std::span<const Part> parts, const Outcome<std::string>& reply);
  void Fail(Lane& lane, Batch& batch, Fault fault, bool sent);

  Cluster& cluster_;
  const fluss::Configuration& config_;
  Finished finished_;
  size_t window_;
  int32_t acks_;
  std::optional<int64_t> writer_id_;  // For the lanes that need one.
  std::map<Lane*, std::shared_ptr<Destination>> busy_;
  LinkSet links_;
};

}  // namespace freshet::client
