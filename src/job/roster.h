#pragma once

#include <semaphore>

#include "base/mutex.h"
#include "job/stored_jobs.h"
#include "job/supervisor.h"

namespace freshet::job {

// The jobs of one kind. It has each of them be as its stored definition says, and runs those that
// this node owns. Thread-safe, but a job's own thread must not call it, as it may be waiting for
// that thread to end.
class Roster {
 public:
  using Handle = std::shared_ptr<Job>;

  struct Kind {
    std::string prefix;  // Of the definitions' keys in the shared store.
    std::string plural;  // Such as "pipelines".
    // Makes the job of a definition that has been stored. `previous` is that of the definition
    // before, or null. It is stopped, unless it is returned.
    std::function<Result<Handle>(const std::string& definition, const Handle& previous)> make;
    size_t most_at_once = SIZE_MAX;  // On one node. The others wait their turn.
    // If set, it is called several times a second, and may call the roster.
    std::function<void(const std::stop_token&)> tend;
  };

  struct Report {
    Handle job;
    JobStatus status;
    ServerId owner = kNobody;
    std::string figures;  // Empty if the node that has the job does not answer.
  };

  // The supervisor outlives it.
  Roster(Supervisor& supervisor, Kind kind);
  // Stops the jobs.
  ~Roster();

  // Makes the jobs, without running any.
  Status Load();
  void Start();

  // A job's thread may call this.
  StoredJobs& stored() { return stored_; }
  // As StoredJobs::Put(), followed by Settle().
  Status Put(const std::string& id, const std::optional<std::string>& definition,
             const StoredJobs::WasRead& was_read);
  // Returns once this node and the job's owner have acted on what is stored of it.
  Status Settle(const std::string& id);

  // In the order of their ids.
  std::vector<Handle> All();
  // Null if there is none.
  Handle Find(const std::string& id);
  [[nodiscard]] bool Owns(const Job& job) const;

  // One for each job, from the node that has it.
  std::vector<Report> Reports(std::span<const Handle> jobs);
  // Only for those that this node has.
  std::vector<Report> OwnReports(std::span<const Handle> jobs);

  // Runs a job that is stored as stopped, on this node, until Halt() or until it is stored again.
  void RunHere(const Handle& job);
  bool IsRunningHere(const Handle& job);
  void Halt(const Handle& job);

 private:
  struct Entry {
    Handle job;
    int64_t generation = 0;  // Of the definition that it has acted on.
    std::shared_ptr<Monitor> monitor;
    std::jthread thread;  // Joinable from its launch until it is halted, even if it has ended.
  };
  // What a node knows of a job. The one with the greatest standing is believed.
  struct Knowledge {
    Report report;
    int standing = 0;
  };

  Status Reconcile() REQUIRES(mutex_);
  Status Redefine(const std::string& id, const StoredJobs::Entry& newest) REQUIRES(mutex_);
  void Place() REQUIRES(mutex_);
  void Launch(Entry& entry) REQUIRES(mutex_);
  Entry* EntryOf(const Handle& job) REQUIRES(mutex_);

  [[nodiscard]] ServerId OwnerOf(const Job& job) const;
  std::vector<Knowledge> Know(std::span<const Handle> jobs);
  // What another node's Reports() asks for.
  Result<std::string> Tell(std::string_view ids);
  void Supervise(const std::stop_token& stop);

  Supervisor& supervisor_;
  const Kind kind_;
  StoredJobs stored_;
  std::counting_semaphore<> wake_{0};

  Mutex mutex_;
  bool started_ GUARDED_BY(mutex_) = false;
  std::shared_ptr<const StoredJobs::Entries> reconciled_ GUARDED_BY(mutex_);
  std::map<std::string, Entry> entries_ GUARDED_BY(mutex_);
  std::vector<Entry*> wanted_ GUARDED_BY(mutex_);  // Those that are to run somewhere, oldest first.

  Peers::Serving serving_;
  std::jthread thread_;
};

}  // namespace freshet::job
