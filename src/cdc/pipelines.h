#pragma once

#include "cdc/roster.h"
#include "cdc/source.h"

namespace freshet::cdc {

// A server's pipelines. Whoever may alter the cluster may manage them all. Thread-safe.
class Pipelines {
 public:
  using Handle = Roster::Handle;

  // `sql` outlives it.
  static Result<std::unique_ptr<Pipelines>> Open(Sql& sql);

  // Resumes those that were running.
  void Start() { roster_.Start(); }
  // Those that this node has.
  std::vector<Handle> Own() { return roster_.Own(); }
  Result<std::vector<Handle>> List(const Identity& who);

  // Stores and starts it, unless its source fails a check. One of that name that is not running
  // gets the new file and goes on from where it was. Its id and desired state are not looked at.
  //
  // With a printer, it does not resume with the server, and the caller ends it with Detach().
  Result<Handle> Submit(Definition definition, Printer attached = nullptr);
  void Detach(const Handle& pipeline) { roster_.Detach(pipeline); }
  Result<Handle> Stop(const Identity& who, const std::string& name);
  Result<Handle> Resume(const Identity& who, const std::string& name);
  // The sink keeps its rows. With `force` it goes even if the source cannot be tidied.
  Status Drop(const Identity& who, const std::string& name, bool force);

 private:
  explicit Pipelines(Sql& sql) : sql_(sql), roster_(sql) {}

  [[nodiscard]] Status Allow(const Identity& who) const;
  Result<Handle> Find(const std::string& name);
  Status CheckRoom(const std::string& name, const Spec& spec);
  Status RemoveProgress(const Definition& definition);

  Sql& sql_;
  Roster roster_;
  std::mutex changing_;  // Held for the whole of a change.
};

// One line for each problem, and one for its mend.
std::string Describe(std::span<const Finding> findings);

}  // namespace freshet::cdc
