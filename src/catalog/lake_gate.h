#pragma once

#include "catalog/entries.h"
#include "catalog/shared_store.h"

namespace freshet {

class Catalog;

// What the catalog asks of the lake when a tiered table changes. The calls may wait for a store. A
// gate is made before the catalog, which therefore passes itself and its store to the calls.
class LakeGate {
 public:
  virtual ~LakeGate() = default;

  // Readies the lake for a table that is to be tiered as it now is, and may give it a tiering id.
  // It is called for one table at a time.
  virtual Status Admit(const Catalog& catalog, SharedStore& store, TableInfo& table) = 0;
  // Fails if the lake table could not take the table's new columns. It changes nothing.
  virtual Status CheckNewColumns(const TableInfo& table) = 0;
  // Sees to it that the catalog has an entry for each expired partition that the lake table holds.
  virtual Status ListExpiredPartitions(Catalog& catalog, SharedStore& store,
                                       const std::shared_ptr<const TableInfo>& table) = 0;
};

}  // namespace freshet
