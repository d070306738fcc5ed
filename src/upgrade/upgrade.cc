#include "upgrade/upgrade.h"

#include "base/background.h"
#include "job/backend.h"
#include "upgrade/misplaced_keys.h"
#include "upgrade/rowset_checksums.h"
#include "upgrade/stored_passwords.h"

namespace freshet::upgrade {
namespace {

// Makes a table of the catalog's version 1 one of version 2.
void MigrateTable(const Settings& settings, TableInfo& table) {
  // Version 1 stored its default of one replica as if it had been chosen. More replicas are safe
  // either way, so the table keeps that number only if the operator has set it.
  if (table.options.replication_factor == 1 && settings.default_replication_factor != 1)
    table.descriptor.properties.erase(kReplicationProperty);
  if (MayHaveMisplacedKeys(table)) table.descriptor.properties[kMovingKeysProperty] = "true";
}

Status MigrateCatalog(const Settings& settings, Catalog& catalog) {
  if (catalog.stored_version() == Catalog::kVersion) return {};
  for (const auto& table : catalog.AllTables()) {
    TRY(catalog.RewriteTable(table->id, [&](TableInfo& stored) {
      // Another node may have finished meanwhile.
      if (catalog.stored_version() == 1) MigrateTable(settings, stored);
    }));
  }
  return catalog.MarkUpgraded();
}

// Works on the tables that are this node's to migrate. Returns whether none is left on any node.
bool TryMigratingRows(const Backend& backend, const std::stop_token& stop) {
  bool done = true;
  for (const auto& table : backend.catalog.AllTables()) {
    if (stop.stop_requested()) return false;
    if (!table->options.moving_keys) continue;
    const std::string work = fmt::format("upgrading {}", table->path);
    const bool own = backend.peers.Owns(work) && backend.tables.IsLed(table->id);
    const Status moved = own ? MoveMisplacedKeys(backend, table->id, stop) : Status();
    backend.background_errors.Report(work, moved, table->id);
    done = done && own && moved;
  }
  return done;
}

}  // namespace

Status MigrateMetadata(LocalStore& store) {
  TRY(MigrateCatalog(store.storage().settings, store.catalog()));
  TRY(HashStoredPasswords(store));
  return AddRowsetChecksums(store);
}

std::jthread MigrateRows(const Backend& backend) {
  if (!backend.storage.settings.clustered() && TryMigratingRows(backend, {})) return {};
  return std::jthread([backend](const std::stop_token& stop) {
    constexpr Millis kRetryInterval{500};
    while (!stop.stop_requested() && !TryMigratingRows(backend, stop)) Sleep(kRetryInterval, stop);
  });
}

}  // namespace freshet::upgrade
