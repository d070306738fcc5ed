#pragma once

#include "base/settings.h"
#include "catalog/lake_gate.h"
#include "lake/tiering/open_tables.h"

namespace freshet {

// Makes and checks lake tables while the catalog defines or alters their tables. Thread-safe.
class LakeAdmission final : public LakeGate {
 public:
  // `settings` outlives it. Settings that can never work are refused.
  static Result<std::unique_ptr<LakeAdmission>> Open(const Settings& settings);

  // Has whatever waits for a store fail.
  void Stop() { stop_.request_stop(); }

  Status Admit(const Catalog& catalog, SharedStore& store, TableInfo& table) override;
  Status CheckNewColumns(const TableInfo& table) override;
  Status ListExpiredPartitions(Catalog& catalog, SharedStore& store,
                               const std::shared_ptr<const TableInfo>& table) override;

 private:
  LakeAdmission(const Settings& settings, LakeConfigs configs)
      : settings_(settings), tables_(std::move(configs), stop_.get_token()) {}
  // The lake's part of Admit(). It may throw.
  Status Prepare(TableInfo& table);

  const Settings& settings_;
  std::stop_source stop_;
  OpenTables tables_;
};

}  // namespace freshet
