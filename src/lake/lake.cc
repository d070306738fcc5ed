#include "lake/lake.h"

#include <spdlog/spdlog.h>

#include <ranges>

#include "base/random.h"
#include "lake/guarded.h"
#include "lake/tiering/unlisted_partitions.h"

namespace freshet {

Lake::Lake(Node& node, LakeConfigs configs)
    : node_(node),
      tables_(std::move(configs), stop_.get_token()),
      records_(node),
      scheduler_(node, records_, tables_),
      tiering_(node, records_, scheduler_),
      scanner_(node, records_, tables_),
      replay_(node, records_, tables_, stop_.get_token()) {}

Lake::~Lake() {
  Stop();
  node_.catalog().SetLakeGate(nullptr);
}

Result<std::unique_ptr<Lake>> Lake::Open(Node& node) {
  const Settings& settings = node.storage().settings;
  auto lakes = settings.lakes;
  // As in Fluss, a format without a lake only chooses tables' keys and buckets.
  if (!settings.lake_format.empty() && settings.lake_enabled)
    lakes.try_emplace(settings.lake_format);
  std::unique_ptr<Lake> lake(new Lake(node, TRY(ParseLakeConfigs(lakes))));
  TRY(lake->records_.Load());
  node.catalog().SetLakeGate(lake.get());
  return lake;
}

void Lake::Start() {
  for (const auto& table : node_.catalog().AllTables()) {
    if (const Status status = table->options.tiering.enabled ? CheckConfigured(table) : Status();
        !status)
      spdlog::warn("{}; it keeps its whole log meanwhile", status.error().message);
  }
  if (tables_.configs().empty()) return;
  if (const int32_t threads = node_.storage().settings.tiering_threads; threads > 0)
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

Status Lake::CheckNewColumns(const TableInfo& table) {
  auto opened = tables_.Open(std::make_shared<TableInfo>(table));
  if (!table.options.tiering.enabled && (opened || opened.error().code != Errc::kInvalidTable))
    return {};
  const std::unique_ptr<LakeTable> lake = TRY(std::move(opened));
  const Result<Head> head = Guarded([&] { return lake->Load(); });
  // A store that does not answer gets the columns later.
  if (head || head.error().code == Errc::kIo) return {};
  return std::unexpected(head.error());
}

Status Lake::ListExpiredPartitions(const std::shared_ptr<const TableInfo>& table) {
  return ListUnlistedPartitions(node_, records_, tables_, table);
}

Status Lake::Admit(TableInfo& table) {
  return Guarded([&] { return Prepare(table); });
}

Status Lake::Prepare(TableInfo& table) {
  if (!node_.storage().settings.lake_enabled)
    return Fail(Errc::kLakeNotConfigured, "table {} cannot be tiered, as datalake.enabled is false",
                table.path);
  std::string& id = table.options.tiering.id;
  const bool first = id.empty();
  if (first) table.descriptor.properties[kTieringIdProperty] = id = NewUuid();
  const std::unique_ptr<LakeTable> lake = TRY(tables_.Open(std::make_shared<TableInfo>(table)));
  const LakeConfig& config = tables_.configs().at(table.options.tiering.format);
  if (first) TRY(ProbeWarehouse(config, stop_.get_token()));

  const auto occupied = [&] {
    return Fail(Errc::kLakeTableExists,
                "the lake already has rows of another table {}, at {}; drop that one in the lake, "
                "or choose another name",
                table.path, lake->location());
  };
  const auto admit = [&]() -> Status {
    // Another's table must not be given columns.
    if (const auto before = lake->Load(); first && before && !before->files.empty())
      return occupied();
    const bool existed = TRY(lake->Establish());
    const Head head = TRY(lake->Load());
    if (head.progress ? head.progress->owner == id : !first) return {};
    if (!head.files.empty()) return occupied();
    // A round of the table that it was may still be on its way, and must find its parent gone.
    if (FileNames names(NewUuid()); existed && !TRY(lake->Commit({{id}}, names, {})))
      return Fail(Errc::kConflict, "another writer has just changed the lake table at {}",
                  lake->location());
    return {};
  };
  // The table's own rounds and compactions go on meanwhile.
  Status admitted = admit();
  for (int attempt = 1;
       attempt < kCommitAttempts && !admitted && admitted.error().code == Errc::kConflict;
       ++attempt)
    admitted = admit();
  TRY(admitted.transform_error([&](Error error) {
    if (error.code == Errc::kIo)
      error = {Errc::kInvalidConfig, fmt::format("the lake of datalake.{}.* cannot be used: {}",
                                                 config.format, error.message)};
    return error;
  }));
  return first ? records_.Forget(table.id) : Status();
}

}  // namespace freshet
