#include "node/node.h"

#include "base/background.h"

namespace freshet {

Node::Node(const Settings& settings, Disk& disk, const Clock& clock, Topology* topology)
    : LocalStore(settings, disk, clock),
      alone_(topology ? nullptr : MakeLoneTopology(settings.server_id)),
      peers_(topology ? *topology : *alone_, storage(), buckets()),
      tables_(*this, peers_),
      transactions_(*this, peers_, tables_),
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
      RollOwnPartitions();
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
  RollOwnPartitions();
  background_errors().Report("finishing transactions", transactions_.Maintain());
  MaintainFiles();
}

void Node::RollOwnPartitions() {
  for (const auto& table : catalog().AllTables()) {
    if (peers_.Owns(fmt::format("partitions/{}", table->id))) RollPartitions(table->path);
  }
}

void Node::RollPartitions(const TablePath& path) {
  const auto table = catalog().GetTable(path);
  const std::string work = fmt::format("updating the partitions of {}", path);
  if (!table || !(*table)->options.auto_partition.enabled) {
    background_errors().Report(work, {});
    return;
  }
  const TieringOptions& tiering = (*table)->options.tiering;
  const auto release = [&](PartitionId partition) -> std::optional<int64_t> {
    const Result<Tables::Readers> buckets = tables_.BucketsOfPartition(partition);
    if (!buckets) return std::nullopt;
    int64_t longest = 0;
    bool in_lake = tiering.enabled;
    bool untiered = false;
    for (const auto& bucket : *buckets) {
      const Result<OffsetRange> log = bucket->Bounds();
      if (!log || log_holds().FirstHeld(bucket->id()) < log->end) return std::nullopt;
      longest = std::max(longest, log->end - Offset{});
      in_lake = in_lake || (!tiering.id.empty() && bucket->tiered() > Offset{});
      untiered = untiered || bucket->tiered() < log->end;
    }
    if (!in_lake || longest == 0) return 0;
    // Late writes need a keyed table's rows here, and queries must not find older ones in the lake.
    const bool needed =
        (*table)->keyed() ? untiered || !tiering.freeze : untiered && tiering.enabled;
    return needed ? std::nullopt : std::optional(longest);
  };
  const auto drain = [&] {
    // A write that has found its partition open is in the log by then, or is not acknowledged.
    Sleep(Catalog::kDrainTime, {});
    return transactions_.Drain(**table);
  };
  background_errors().Report(work, catalog().RollPartitions(**table, release, drain), (*table)->id);
  NoteDrop();
}

}  // namespace freshet
