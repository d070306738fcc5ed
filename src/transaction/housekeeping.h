#pragma once

#include <thread>

#include "base/mutex.h"
#include "transaction/coordinator.h"
#include "transaction/markers.h"
#include "transaction/participant.h"

namespace freshet::transaction {

// The background work of the commit protocol. Thread-safe.
class Housekeeping {
 public:
  // The references outlive it.
  Housekeeping(const Context& context, PartStore& parts, Coordinator& coordinator,
               Participant& participant)
      : context_(context), parts_(parts), coordinator_(coordinator), participant_(participant) {}

  // `remove_markers` commits the removal of those that have expired.
  void Start(const MarkerRemover& remove_markers);
  void Stop();

  // These do the threads' work once, for a node that has none.
  Status FinishAndSettle();
  Status Sweep(const MarkerRemover& remove_markers);

  // An offset of a commit log before which no record that is written from now on can be.
  Result<Offset> FloorOf(const BucketId& log);

  // Copies the parts that open two-phase transactions have for this node's replicas.
  Status ObtainPrepared(const std::function<bool(int64_t transaction)>& wanted);

 private:
  // Does `step` again and again, on a thread of its own, and reports it under that name.
  void Repeat(const char* work, Millis pause, std::function<Status(const std::stop_token&)> step);
  // Returns the transactions whose files the commit logs need.
  Result<std::set<int64_t>> RefreshHorizon();
  Status SweepMarkers(const MarkerRemover& remove_markers, const std::stop_token& stop);
  Status SweepFiles();
  Status CopyPreparedParts();

  const Context context_;
  PartStore& parts_;
  Coordinator& coordinator_;
  Participant& participant_;
  Mutex mutex_;
  std::map<BucketId, Offset> floors_ GUARDED_BY(mutex_);
  std::set<int64_t> seen_prepared_;  // Only CopyPreparedParts() uses it.
  std::vector<std::jthread> threads_;
};

// The key of the marker that holds a two-phase transaction between its phases.
std::string PreparedKey(int64_t id);
// As Transactions::FindMarker().
Result<std::optional<std::string>> AskForMarker(Peers& peers, std::string_view key,
                                                const Peers::Patience& patience);

}  // namespace freshet::transaction
