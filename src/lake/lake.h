#pragma once

#include "job/backend.h"
#include "lake/reading/lake_scan.h"
#include "lake/reading/replay.h"
#include "lake/tiering/cluster_tiering.h"
#include "lake/tiering/worker.h"

namespace freshet {

// A server's side of its lakes: which tables are tiered and how far, its own worker, and reads.
// Thread-safe.
class Lake final {
 public:
  // Call it before the node's background work starts. The node outlives it. Settings that can never
  // work are refused; a store that does not answer is not.
  static Result<std::unique_ptr<Lake>> Open(const Backend& backend);
  Lake(const Lake&) = delete;
  Lake& operator=(const Lake&) = delete;
  ~Lake() { Stop(); }

  void Start();
  // Ends the worker, and has whatever waits for a store fail.
  void Stop();

  Scheduler& scheduler() { return scheduler_; }
  ClusterTiering& tiering() { return tiering_; }
  [[nodiscard]] const TieringRecords& records() const { return records_; }
  LakeScanner& scanner() { return scanner_; }
  Replay& replay() { return replay_; }
  // Fails unless this server can tier the table.
  [[nodiscard]] Status CheckConfigured(const std::shared_ptr<const TableInfo>& table) const {
    return tables_.Open(table).transform([](const auto&) {});
  }
  // Why the table is not being tiered, if it is not.
  [[nodiscard]] std::optional<BackgroundError> LastErrorOf(
      const Scheduler::TableStatus& status) const {
    const Status configured = CheckConfigured(status.table);
    return configured ? status.last_error
                      : BackgroundError{configured.error().message, storage_.clock.Now()};
  }

 private:
  Lake(const Backend& backend, LakeConfigs configs);

  const Storage& storage_;
  std::stop_source stop_;
  OpenTables tables_;
  TieringRecords records_;
  Scheduler scheduler_;
  ClusterTiering tiering_;
  LakeScanner scanner_;
  Replay replay_;
  std::optional<Worker> worker_;
  std::jthread prober_;
};

}  // namespace freshet
