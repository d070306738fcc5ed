#pragma once

#include <map>
#include <memory>
#include <vector>

#include "base/mutex.h"
#include "cli/rpc_client.h"
#include "lake/tiering/job.h"

namespace freshet {

// A worker's view of all nodes of a cluster, each of which hands out the jobs of its own tables.
// Take() asks the nodes in turn, and a job's other calls go to the node that gave it. Thread-safe.
//
// A thread for each address asks it for the cluster's metadata once a second. That finds new
// nodes, and shows which have died or hang. Those are not asked for work until they answer again.
class ClusterCoordinator final : public Coordinator {
 public:
  // A node that takes longer to give its metadata counts as hung.
  static constexpr std::chrono::seconds kAnswerTime{5};

  // The options' addresses are the bootstrap addresses.
  explicit ClusterCoordinator(RpcClient::Options options);
  ~ClusterCoordinator() override;

  // It logs a node's failure instead of returning it, so that the worker does not pause.
  Result<std::optional<Job>> Take(const Claim& claim) override;
  Result<std::vector<std::string>> Renew(const std::string& job) override;
  Status Finish(const std::string& job, const Result<Outcome>& outcome) override;
  Result<RoundPlan> Begin(const std::string& job, const Progress& held, bool every_change) override;
  Result<OffsetSet> Open(const std::string& job, size_t piece) override;
  Result<std::shared_ptr<arrow::RecordBatch>> Next(const std::string& job, size_t piece) override;

 private:
  struct Route;

  [[nodiscard]] RpcClient::Options OptionsFor(const Address& address) const;
  std::vector<std::shared_ptr<Route>> RoutesToAsk();
  Result<std::shared_ptr<Route>> RouteOf(const std::string& job);
  void Watch(Route& route, const std::stop_token& stop);

  // `node` is the id of the node that advertises the address, and a bootstrap
  // address has none.
  void AddRoute(const Address& address, std::optional<int32_t> node) REQUIRES(mutex_);
  void NoteAnswer(Route& route, const RpcClient::Nodes& nodes) REQUIRES(mutex_);
  void NoteSilence(Route& route, const Error& error) REQUIRES(mutex_);

  const RpcClient::Options options_;
  Mutex mutex_;  // Guards the state of each route too.
  std::vector<std::shared_ptr<Route>> routes_ GUARDED_BY(mutex_);
  std::map<std::string, std::shared_ptr<Route>> jobs_
      GUARDED_BY(mutex_);                                  // By id, from Take() until Finish().
  std::map<int32_t, Address> members_ GUARDED_BY(mutex_);  // From the latest metadata.
  std::map<JobKind, size_t> turns_ GUARDED_BY(mutex_);     // Which of the routes to ask first.
};

}  // namespace freshet
