#include "upgrade/upgrade.h"

#include "base/background.h"
#include "node/node.h"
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
bool TryMigratingRows(Node& node, const std::stop_token& stop) {
  bool done = true;
  for (const auto& table : node.catalog().AllTables()) {
    if (stop.stop_requested()) return false;
    if (!table->options.moving_keys) continue;
    const std::string work = fmt::format("upgrading {}", table->path);
    const bool own = node.peers().Owns(work) && node.tables().IsLed(table->id);
    const Status moved = own ? MoveMisplacedKeys(node, table->id, stop) : Status();
    node.background_errors().Report(work, moved, table->id);
    done = done && own && moved;
  }
  return done;
}

}  // namespace

Status MigrateMetadata(Node& node) {
  TRY(MigrateCatalog(node.storage().settings, node.catalog()));
  TRY(HashStoredPasswords(node));
  return AddRowsetChecksums(node);
}

std::jthread MigrateRows(Node& node) {
  if (!node.storage().settings.clustered() && TryMigratingRows(node, {})) return {};
  return std::jthread([&node](const std::stop_token& stop) {
    constexpr Millis kRetryInterval{500};
    while (!stop.stop_requested() && !TryMigratingRows(node, stop)) Sleep(kRetryInterval, stop);
  });
}

}  // namespace freshet::upgrade
