#pragma once

#include "simulation/history.h"
#include "simulation/server.h"

namespace freshet::simulation {

// Clients of a log table and a keyed table, which note what they do in a history.
class Workload {
 public:
  // It makes the tables. The servers outlive it, and are healthy.
  explicit Workload(std::deque<Server>& servers);

  void Start();
  // The clients mostly rest. Until that time they do not.
  void Rush(Time until);
  // These need a cluster without faults. The first waits for the clients' last requests.
  void Finish();
  // Fails while the replicas differ.
  Result<FinalState> ReadFinalState();

  [[nodiscard]] const History& history() const { return history_; }

 private:
  Server& AnyServer() { return servers_[Below(servers_.size())]; }
  Write& NewWrite(std::string_view kind, size_t events, size_t keys);
  [[nodiscard]] std::vector<Part> PartsOf(const Write& write) const;
  Result<std::unique_ptr<Transaction>> Stage(Node& node, const Write& write) const;
  Result<std::optional<WriteId>> LookUp(Node& node, int64_t key);
  Result<std::map<BucketId, Offset>> TakeCut(Node& node);

  // Each of these is a client's next request.
  void WriteDirectly(bool keyed, int64_t writer, std::map<int32_t, int32_t>& sequences);
  void Update();
  void LoadWithLabel();
  void LoadInTwoPhases();
  void RunJob();
  void Read();

  std::deque<Server>& servers_;
  std::array<std::shared_ptr<const Table>, 2> tables_;  // The log table first.
  const size_t key_count_ = 1 + Below(8);
  History history_;
  std::vector<int64_t> doubtful_;  // Transactions that may have been prepared.
  std::vector<Thread*> clients_;
  Time rush_{};
  bool finishing_ = false;
};

}  // namespace freshet::simulation
