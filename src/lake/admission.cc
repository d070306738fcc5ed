#include "lake/admission.h"

#include "base/random.h"
#include "lake/guarded.h"
#include "lake/tiering/unlisted_partitions.h"

namespace freshet {

Result<std::unique_ptr<LakeAdmission>> LakeAdmission::Open(const Settings& settings) {
  return std::unique_ptr<LakeAdmission>(
      new LakeAdmission(settings, TRY(ConfiguredLakes(settings))));
}

Status LakeAdmission::CheckNewColumns(const TableInfo& table) {
  auto opened = tables_.Open(std::make_shared<TableInfo>(table));
  if (!table.options.tiering.enabled && (opened || opened.error().code != Errc::kInvalidTable))
    return {};
  const std::unique_ptr<LakeTable> lake = TRY(std::move(opened));
  const Result<Head> head = Guarded([&] { return lake->Load(); });
  // A store that does not answer gets the columns later.
  if (head || head.error().code == Errc::kIo) return {};
  return std::unexpected(head.error());
}

Status LakeAdmission::ListExpiredPartitions(Catalog& catalog, SharedStore& store,
                                            const std::shared_ptr<const TableInfo>& table) {
  TieringRecords records(store, catalog, nullptr);
  TRY(records.Load(table->id));
  return ListUnlistedPartitions(catalog, records, tables_, table);
}

Status LakeAdmission::Admit(const Catalog& catalog, SharedStore& store, TableInfo& table) {
  const bool first = table.options.tiering.id.empty();
  TRY(Guarded([&] { return Prepare(table); }));
  if (!first) return {};
  TieringRecords records(store, catalog, nullptr);
  TRY(records.Load(table.id));
  return records.Forget(table.id);
}

Status LakeAdmission::Prepare(TableInfo& table) {
  if (!settings_.lake_enabled)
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
  return admitted.transform_error([&](Error error) {
    if (error.code == Errc::kIo)
      error = {Errc::kInvalidConfig, fmt::format("the lake of datalake.{}.* cannot be used: {}",
                                                 config.format, error.message)};
    return error;
  });
}

}  // namespace freshet
