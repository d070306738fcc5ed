#pragma once

#include <deque>

#include "table/bell.h"
#include "table/log_scan.h"
#include "transaction/change_cursor.h"
#include "transaction/transactions.h"

namespace freshet {

// Keeps the batches that have left the logs of some tables, as a lake does. Thread-safe.
class LogArchive {
 public:
  virtual ~LogArchive() = default;

  // Whether it has all that the bucket's log has lost.
  [[nodiscard]] virtual bool Covers(const BucketReader& bucket) const = 0;
  // It does not wait. If the rows are not at hand it gives none, and tells `watcher` when they are.
  virtual Result<ScanResult> Read(const std::shared_ptr<BucketReader>& bucket, Offset from,
                                  const ScanOptions& options,
                                  const std::weak_ptr<Watcher>& watcher) = 0;
};

// Reads a table's rows at a cut, and then exactly the changes after it. Not thread-safe, and of no
// further use after a failure.
//
// It reads in rounds. Each takes a cut, and gives the buckets turns until all have come to it. So
// between rounds, what has been read amounts to the table at one moment, with all or none of each
// transaction. A later reader can go on from the positions at any time.
class ChangeReader {
 public:
  // The next offset to read in each bucket. One that is missing is read from its start.
  using Positions = std::map<StorageId, Offset>;

  // What is read of a bucket that has no position.
  enum class Start : uint8_t {
    kSnapshot,  // Its rows at the first cut.
    // Every change since the table was made. If neither the log nor the archive has those any
    // longer, a snapshot stands for them.
    kHistory,
    // As kHistory, but rowsets stand only for what the log has lost. The log may then update and
    // delete rows that were never given. That suits a reader that has kept part of an earlier
    // snapshot, and one that ends before the present.
    kWholeLog,
    kLogOnly,  // What its log has. Rowsets are never read.
  };
  struct Request {
    Positions from;
    std::optional<Positions> until;  // If set, only these are read, and no cut is aimed at.
    Start start = Start::kHistory;
    // Whether to go on where changes have expired unread. Otherwise that is kOffsetOutOfRange.
    bool skip_lost = false;
    bool reports_undecodable = false;  // As for a ChangeCursor.
    LogArchive* archive = nullptr;
  };

  // The references and the archive outlive it. `shape` has all stored columns of some version of
  // the table, and the batches have its layout.
  ChangeReader(const Catalog& catalog, Tables& tables, Transactions& transactions, TableId table,
               const RowShape& shape, Request request);

  // Passes over all that the table has now.
  Status SkipToEnd();
  // Gives one bucket a turn, which lasts until the cut or until `visit` returns false. It waits no
  // longer than `wait` for changes, and returns whether there were any.
  Result<bool> Read(Millis wait, const std::stop_token& stop, const ChangeVisitor& visit);
  // Whether it is between rounds.
  [[nodiscard]] bool at_cut() const { return turns_.empty(); }
  // Makes sure that what has been read outlasts a power cut. A visitor may call it.
  Status Secure();

  // Both lose the buckets of partitions that have been dropped.
  [[nodiscard]] const Positions& positions() const { return request_.from; }
  [[nodiscard]] const std::optional<Positions>& until() const { return request_.until; }

 private:
  // A bucket that has yet to come to the round's end.
  struct Turn {
    std::shared_ptr<BucketReader> bucket;
    Offset end{};
    std::shared_ptr<const BucketView> stored;  // Set if its rowsets are to be read next.
  };

  [[nodiscard]] Offset PositionOf(const BucketReader& bucket) const;
  [[nodiscard]] Offset LimitOf(const BucketReader& bucket) const;
  [[nodiscard]] bool NeedsRowsets(const BucketReader& bucket, Offset log_start) const;
  [[nodiscard]] std::unexpected<Error> Lost(const BucketReader& bucket, Offset end) const;

  Status ListBuckets();
  Status BeginRound();
  Result<bool> ReadNextBucket(const ChangeVisitor& visit);
  // For the first turn. Returns false if its log has expired since the round began.
  Result<bool> ReadLog(const ChangeVisitor& visit);
  Status ReadRowsets(const ChangeVisitor& visit);

  const Catalog& catalog_;
  Tables& tables_;
  Transactions& transactions_;
  const TableId table_;
  const RowShape& shape_;
  Request request_;

  std::shared_ptr<const TableInfo> info_;
  Tables::Readers buckets_;
  std::deque<Turn> turns_;
  // The first turn's cursor while it is in rowsets. No other bucket has a turn meanwhile, as an
  // open rowset takes much memory.
  std::shared_ptr<const Table> cursor_table_;
  std::optional<ChangeCursor> cursor_;
  Bell bell_;
};

}  // namespace freshet
