#pragma once

#include "job/supervisor.h"
#include "transaction/table_lifecycle.h"

namespace freshet {

// What statements and jobs may use of their server. They write by transactions and read by
// `tables`, so it has no way to a bucket's replica, or to start or stop anything. All of it
// outlives them, and is thread-safe.
struct Backend {
  Storage& storage;
  Catalog& catalog;
  AccessControl& access;
  Peers& peers;
  Tables& tables;
  Transactions& transactions;
  TableLifecycle& lifecycle;
  job::Supervisor& supervisor;
  RowKeeper& row_keeper;
  LogHolds& log_holds;
  BackgroundErrors& background_errors;
  const RowsetBuilder& rowset_builder;
};

}  // namespace freshet
