#pragma once

#include "base/mutex.h"
#include "transaction/context.h"
#include "transaction/records.h"

namespace freshet::transaction {

// One commit log, for one epoch in which this node leads it. Thread-safe.
//
// A transaction is committed once its record is. The record is finished once each of its buckets
// has committed its parts, and settled once a marker says that all records up to it are finished. A
// new leader takes every record that is not settled for unfinished.
class CommitLog {
 public:
  using Record = std::shared_ptr<const pb::Record>;

  // Does not wait for a failover of the markers, but fails with kNotLeader.
  static Result<std::shared_ptr<CommitLog>> Open(const Context& context, LedBucket led);
  // The key of the marker that says how far a log is settled.
  static std::string SettledKey(const BucketId& log);

  [[nodiscard]] const LedBucket& led() const { return led_; }

  // Returns once the record is committed. After kNotLeader or kIo it may yet be, and Inquire()
  // tells. It refuses a transaction that was prepared by an earlier leader of any of its buckets.
  Result<pb::Decision> Commit(pb::Record record);
  // If the transaction has no record, it never gets one.
  Result<pb::Outcome> Inquire(const pb::Inquiry& inquiry);
  // With the unfinished records that have any of those buckets.
  Result<pb::LogStates::State> Describe(const std::set<BucketId>& buckets) const;

  void NoteFinished(int64_t id);
  // Says that whoever has asked for the commit will not finish it.
  void Abandon(int64_t id);
  // Those that are committed, in their order.
  [[nodiscard]] std::vector<Record> Abandoned() const;
  [[nodiscard]] Status CheckFinished() const;
  // Only one thread may call it.
  Status Settle();

 private:
  struct Entry {
    Record record;  // Null once it is finished.
    Timestamp time;
    int64_t staged = 0;  // The transaction whose files it names, if any.
    bool abandoned = false;
  };

  CommitLog(const Context& context, LedBucket led) : context_(context), led_(std::move(led)) {}

  [[nodiscard]] Status CheckLeading(int32_t min_in_sync = 0) const;
  Status VisitRecords(OffsetRange offsets, const std::function<void(Offset, pb::Record)>& visit);
  Status StoreSettled(Offset settled, int64_t order);
  Status CheckEpochs(const pb::Record& record) const REQUIRES(mutex_);
  void Note(Offset offset, const Record& record, bool abandoned) REQUIRES(mutex_);

  const Context context_;
  const LedBucket led_;

  mutable Mutex mutex_;
  Offset settled_ GUARDED_BY(mutex_){};
  int64_t last_order_ GUARDED_BY(mutex_) = 0;
  std::map<Offset, Entry> unsettled_ GUARDED_BY(mutex_);
  std::map<int64_t, Offset> unfinished_ GUARDED_BY(mutex_);  // By the id.
  std::set<int64_t> refused_ GUARDED_BY(mutex_);
};

}  // namespace freshet::transaction
