#pragma once

#include "cluster/peer/calls.h"

namespace freshet::cluster {

// A node's transactions, which it stages by itself and then hands to the leader of the commit log.
class ClusterTransactions final : public Transactions {
 public:
  // `calls` outlives it.
  explicit ClusterTransactions(Calls& calls)
      : Transactions(calls.context.node.storage()), calls_(calls) {}
  // Removes what was being staged when the node stopped.
  Status Recover();

  Status Prepare(Transaction& transaction, Timestamp expiry) override;
  // Several nodes may resume one. The commit or abort of all but the first fails with kConflict.
  Result<std::unique_ptr<Transaction>> Resume(int64_t id) override;
  Status Abort(Transaction& transaction) override;
  Status Between(std::vector<TableId> tables, const std::function<Status()>& cut) override;
  // FindMarker() waits by itself.
  [[nodiscard]] Status CheckFinished() const override { return {}; }
  [[nodiscard]] Result<std::optional<std::string>> FindMarker(std::string_view key) override;
  // As RefreshHorizon() has last heard it.
  Unsettled Settle() override;

  Status RefreshHorizon();
  // Removes the markers that have expired, if this node leads them.
  Status Sweep(const std::stop_token& stop);

 private:
  Status TryToCommit(Transaction& transaction) override;

  Calls& calls_;
  Unsettled unsettled_;  // It needs `mutex_`.
};

}  // namespace freshet::cluster
