#pragma once

#include "catalog/stored_jobs.h"
#include "cdc/pipeline.h"

namespace freshet::cdc {

// The pipelines that are stored, each running if it is meant to. In a cluster, each node runs some
// of them. Thread-safe.
class Roster {
 public:
  using Handle = std::shared_ptr<Pipeline>;

  // `sql` outlives it.
  explicit Roster(Sql& sql)
      : sql_(sql), stored_(*sql.node().storage().shared, kDefinitionKeyPrefix) {}
  ~Roster();
  Status Load();
  // Resumes those that were running.
  void Start();

  // With what the other nodes now say of theirs.
  std::map<std::string, Handle> All();
  // Those that this node has.
  std::vector<Handle> Own();

  // These return once the pipeline has been stopped, and started again if that is the desired
  // state. They fail with kConflict if another node has replaced or dropped it since it was read.
  Status Store(Definition definition, Definition::DesiredState desired_state);
  // `old` is null for a new name. With a printer, the pipeline runs here until it is stopped.
  Status Replace(const Handle& old, const Handle& pipeline, Printer attached);
  Status Remove(const Definition& definition);
  // For one that has a printer.
  void Detach(const Handle& pipeline);

 private:
  struct Entry {
    Handle pipeline;
    int64_t generation = 0;  // Of the definition that it has acted on.
    bool here = false;
    bool launched = false;
    bool attached = false;
  };

  Status Put(const Definition& read, const std::optional<std::string>& next);
  // These need `mutex_`.
  Status Reconcile();
  void Launch(Pipeline& pipeline, Printer print);

  Sql& sql_;
  StoredJobs stored_;
  std::mutex mutex_;
  bool started_ = false;
  std::map<std::string, Entry> entries_;
  Peers::Serving serving_;
  std::jthread supervisor_;
};

}  // namespace freshet::cdc
