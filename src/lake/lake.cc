#include "lake/lake.h"

#include <spdlog/spdlog.h>

#include <ranges>

#include "lake/tiering/change_feed.h"

namespace freshet {

Lake::Lake(const Backend& backend, LakeConfigs configs)
    : storage_(backend.storage),
      tables_(std::move(configs), stop_.get_token()),
      records_(*backend.storage.shared, backend.catalog, &backend.storage.tiered),
      scheduler_(backend.storage, backend.tables, backend.supervisor, records_, tables_,
                 [backend](const Job& job) {
                   return std::make_shared<ChangeFeed>(backend.catalog, backend.tables,
                                                       backend.transactions, job);
                 }),
      tiering_(backend.storage, backend.peers, backend.supervisor, records_, scheduler_),
      scanner_(backend.catalog, records_, tables_),
      replay_(backend.catalog, backend.row_keeper, backend.storage.budget.rowset_buffer(), records_,
              tables_, stop_.get_token()) {}

Result<std::unique_ptr<Lake>> Lake::Open(const Backend& backend) {
  std::unique_ptr<Lake> lake(new Lake(backend, TRY(ConfiguredLakes(backend.storage.settings))));
  TRY(lake->records_.Load());
  return lake;
}

void Lake::Start() {
  for (const auto& table : storage_.catalog->AllTables()) {
    if (const Status status = table->options.tiering.enabled ? CheckConfigured(table) : Status();
        !status)
      spdlog::warn("{}; it keeps its whole log meanwhile", status.error().message);
  }
  if (tables_.configs().empty()) return;
  if (const int32_t threads = storage_.settings.tiering_threads; threads > 0)
    worker_.emplace(scheduler_, tables_.configs(), Worker::Options{threads}, stop_.get_token());
  prober_ = std::jthread([this] {
    for (const LakeConfig& config : tables_.configs() | std::views::values) {
      if (const Status status = ProbeWarehouse(config, stop_.get_token());
          !status && !stop_.stop_requested())
        spdlog::error("{}", status.error().message);
    }
  });
}

void Lake::Stop() {
  stop_.request_stop();
  worker_.reset();
  prober_ = {};
}

}  // namespace freshet
