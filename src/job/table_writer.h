#pragma once

#include "base/mutex.h"
#include "transaction/transactions.h"

namespace freshet::job {

// Commits a job's rows to this server's tables together with its progress, one transaction after
// another. Each is fenced by the job's claim. Add() is thread-safe, and overlaps no other call.
class TableWriter {
 public:
  // The transactions outlive it.
  TableWriter(Transactions& transactions, std::vector<Marker> claim)
      : transactions_(transactions), claim_(std::move(claim)) {}

  // The open transaction, which it begins if there is none.
  Result<Transaction*> Open();
  Status Add(std::span<const Part> parts);
  // These end the open transaction, whether they succeed or not.
  Status Commit(std::vector<Marker> markers);
  // As Transactions::Prepare(), with no expiry.
  Status Prepare(std::vector<Marker> markers);
  // Commits or aborts a transaction that has been prepared, and sets the markers either way.
  Status Decide(int64_t prepared, bool commit, std::vector<Marker> markers);

 private:
  Result<Transaction*> OpenLocked() REQUIRES(mutex_);
  Result<std::unique_ptr<Transaction>> Close(std::vector<Marker> markers);

  Transactions& transactions_;
  const std::vector<Marker> claim_;
  Mutex mutex_;
  std::unique_ptr<Transaction> open_ GUARDED_BY(mutex_);
};

}  // namespace freshet::job
