#pragma once

#include "transaction/transactions.h"

namespace freshet {

// What must follow a change of the catalog, or the passing of time. Thread-safe.
class TableLifecycle {
 public:
  // The arguments outlive it.
  TableLifecycle(LocalStore& store, Peers& peers, Tables& tables, Transactions& transactions)
      : store_(store), peers_(peers), tables_(tables), transactions_(transactions) {}

  // As LocalStore::NoteDrop().
  void NoteDrop() { store_.NoteDrop(); }
  // Brings a table's automatic partitions up to date. A failure is logged, and tried again later.
  void RollPartitions(const TablePath& path);
  // The same for all tables whose turn falls to this node.
  void RollOwnPartitions();

 private:
  LocalStore& store_;
  Peers& peers_;
  Tables& tables_;
  Transactions& transactions_;
};

}  // namespace freshet
