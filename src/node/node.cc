#include "node/node.h"

#include "base/background.h"

namespace freshet {

Node::Node(const Settings& settings, Disk& disk, const Clock& clock, Topology* topology)
    : LocalStore(settings, disk, clock),
      alone_(topology ? nullptr : MakeLoneTopology(settings.server_id)),
      peers_(topology ? *topology : *alone_, storage(), buckets()),
      tables_(*this, peers_),
      transactions_(*this, peers_, tables_),
      lifecycle_(*this, peers_, tables_, transactions_),
      supervisor_(*this, peers_, transactions_) {}

Result<std::unique_ptr<Node>> Node::Open(const Settings& settings, Disk& disk, rocksdb::Env& env,
                                         const Clock& clock, Topology* topology,
                                         std::shared_ptr<SharedStore> shared, LakeGate* lake_gate) {
  std::unique_ptr<Node> node(new Node(settings, disk, clock, topology));
  TRY(node->LocalStore::Open(env, std::move(shared), lake_gate));
  TRY(node->supervisor_.statuses().Load(*node->storage().shared));
  return node;
}

void Node::StartBackground(CompanionMaker* companions) {
  StartThreads(companions);
  transactions_.StartBackground();
  partition_thread_ = std::jthread([this](const std::stop_token& stop) {
    for (; !stop.stop_requested(); Sleep(storage().settings.auto_partition_interval, stop))
      lifecycle_.RollOwnPartitions();
  });
}

void Node::StopBackground() {
  partition_thread_ = {};
  transactions_.StopBackground();
  StopThreads();
}

Status Node::Stop() {
  StopBackground();
  // It only spares the next start some work.
  std::ignore = transactions_.Maintain();
  return Close();
}

void Node::Maintain() {
  lifecycle_.RollOwnPartitions();
  background_errors().Report("finishing transactions", transactions_.Maintain());
  MaintainFiles();
}

Backend Node::backend() {
  return {storage(),           catalog(),       access(),    peers_,       tables_,
          transactions_,       lifecycle_,      supervisor_, row_keeper(), log_holds(),
          background_errors(), rowset_builder()};
}

}  // namespace freshet
