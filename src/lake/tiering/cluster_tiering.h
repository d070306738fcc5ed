#pragma once

#include "lake/tiering/scheduler.h"

namespace freshet {

// What users ask of tiering, whichever node has the table. Thread-safe.
class ClusterTiering {
 public:
  // The arguments outlive it.
  ClusterTiering(const Storage& storage, Peers& peers, job::Supervisor& supervisor,
                 const TieringRecords& records, Scheduler& scheduler);

  // As the scheduler's.
  Status TierNow(const TableInfo& table, const std::stop_token& stop);
  std::vector<Scheduler::TableStatus> Statuses();

 private:
  const Storage& storage_;
  Peers& peers_;
  job::Supervisor& supervisor_;
  const TieringRecords& records_;
  Scheduler& scheduler_;
  std::vector<Peers::Serving> serving_;
};

}  // namespace freshet
