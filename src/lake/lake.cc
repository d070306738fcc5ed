#include "lake/lake.h"

#include <spdlog/spdlog.h>

#include <ranges>

#include "lake/tiering/change_feed.h"

namespace freshet {

Lake::Lake(Node& node, LakeConfigs configs)
    : storage_(node.storage()),
      tables_(std::move(configs), stop_.get_token()),
      records_(*node.storage().shared, node.catalog(), &node.storage().tiered),
      scheduler_(node.storage(), node.tables(), node.supervisor(), node.row_keeper(), records_,
                 tables_,
                 [&node](const Job& job) { return std::make_shared<ChangeFeed>(node, job); }),
      tiering_(node.storage(), node.peers(), node.supervisor(), records_, scheduler_),
      scanner_(node.catalog(), records_, tables_),
      replay_(node.catalog(), node.row_keeper(), node.storage().budget.rowset_buffer(), records_,
              tables_, stop_.get_token()) {}

Result<std::unique_ptr<Lake>> Lake::Open(Node& node) {
  std::unique_ptr<Lake> lake(new Lake(node, TRY(ConfiguredLakes(node.storage().settings))));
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
