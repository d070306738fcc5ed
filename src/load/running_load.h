#pragma once

#include "base/mutex.h"
#include "job/roster.h"
#include "load/load_records.h"
#include "load/load_syntax.h"

namespace freshet {

class Loads;

// What a server needs to run a load job. It is only ever in memory, on each node that may have to.
struct JobRequest {
  static JobRequest Decode(std::string_view encoded);
  [[nodiscard]] std::string Encode() const;

  LoadStatement statement;
  std::vector<int64_t> tables;  // The ids of those that it named when it was sent.
  bool local = false;           // If so, no other node gets it.
};

// A load job. Each run begins with the first file, as a load commits once. Thread-safe.
//
// Whoever begins or ends it fences the earlier runs, looks whether the label is committed, and then
// changes the record unless another has done so meanwhile. So a load is committed at most once, and
// never after it has been shown as cancelled.
class RunningLoad final : public job::Job {
 public:
  // The method by which nodes pass requests on.
  static constexpr auto kRequestService = "load request";

  // `loads` outlives it.
  RunningLoad(Loads& loads, const LoadRecord& record);

  void Hold(std::shared_ptr<const JobRequest> request);
  // Null if this node does not have it.
  [[nodiscard]] std::shared_ptr<const JobRequest> request() const;
  // Asks the other nodes for the request, unless this one has it or all have once denied it. It
  // fails with kBusy if one that may have it does not answer.
  Status FetchRequest();
  void MoveTo(ServerId server) { home_ = server; }

  // Ends the job: as finished if it is committed, and otherwise as cancelled for that cause.
  // Returns whether this call has cancelled it.
  Result<bool> Abort(const Error& cause);

  Result<job::Next> Run(const job::Attempt& attempt) override;
  Status GiveUp(const Error& cause) override { return TRY(Abort(cause)), Status(); }
  [[nodiscard]] ServerId home() const override { return home_; }
  // Its record as far as this node's run has come, or nothing.
  std::string Figures() override;

 private:
  // How a run has ended, which is yet to be stored.
  struct Ending {
    LoadRecord read;
    Status outcome;
  };

  Result<Ending> Begin(const job::Attempt& attempt);
  Status Load(const JobRequest& request, const LoadRecord& record, const job::Attempt& attempt);
  [[nodiscard]] Result<bool> IsCommitted(const LoadRecord& record) const;
  Result<bool> End(const LoadRecord& read, Status outcome);
  void Update(const std::function<void(LoadRecord&)>& change);

  Loads& loads_;
  LoadRecords& records_;
  const int64_t id_;
  std::atomic<ServerId> home_;
  std::atomic<bool> request_denied_ = false;
  std::optional<Ending> ending_;  // Only Run() uses it.

  mutable Mutex mutex_;
  std::shared_ptr<const JobRequest> request_ GUARDED_BY(mutex_);
  std::optional<LoadRecord> progress_ GUARDED_BY(mutex_);
};

// The cause of a job that no running server has the request of.
Error LoadWasInterrupted();

}  // namespace freshet
