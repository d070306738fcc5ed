#pragma once

#include "base/mutex.h"
#include "cdc/pipeline.h"
#include "cdc/source.h"

namespace freshet::cdc {

// A server's pipelines. In a cluster, each node runs some of them. Whoever may alter the cluster
// may manage them all. Thread-safe.
class Pipelines {
 public:
  using Handle = std::shared_ptr<Pipeline>;

  // `sql` outlives it.
  static Result<std::unique_ptr<Pipelines>> Open(Sql& sql);

  // Resumes those that were running.
  void Start() { roster_.Start(); }
  // Those that this node has.
  std::vector<Report> Own();
  Result<std::vector<Report>> List(const Identity& who);
  Report Inspect(const Handle& pipeline);

  // Stores and starts it, unless its source fails a check. One of that name that is not running
  // gets the new file and goes on from where it was. Its id and desired state are not looked at.
  //
  // With a printer, it runs on this node and does not resume with the server, and the caller ends
  // it with Detach().
  Result<Report> Submit(Definition definition, Printer attached = nullptr);
  bool IsAttached(const Handle& pipeline) { return roster_.IsRunningHere(pipeline); }
  void Detach(const Handle& pipeline) { roster_.Halt(pipeline); }
  Result<Report> Stop(const Identity& who, const std::string& name);
  Result<Report> Resume(const Identity& who, const std::string& name);
  // The sink keeps its rows. With `force` it goes even if the source cannot be tidied.
  Status Drop(const Identity& who, const std::string& name, bool force);

 private:
  explicit Pipelines(Sql& sql);
  Result<job::Roster::Handle> MakePipeline(const std::string& stored,
                                           const job::Roster::Handle& previous);

  [[nodiscard]] Status Allow(const Identity& who) const;
  Result<Report> Find(const std::string& name);
  Status CheckRoom(const std::string& name, const Spec& spec) REQUIRES(changing_);
  // Returns once the pipeline has been stopped, and started again if that is the desired state. It
  // fails with kConflict if another node has replaced or dropped it since it was read.
  Result<Report> Store(Definition definition, Definition::DesiredState desired_state)
      REQUIRES(changing_);
  Status RemoveProgress(const Pipeline& pipeline) REQUIRES(changing_);

  Sql& sql_;
  Mutex changing_;  // Held for the whole of a change.
  job::Roster roster_;
};

// One line for each problem, and one for its mend.
std::string Describe(std::span<const Finding> findings);

}  // namespace freshet::cdc
