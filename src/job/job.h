#pragma once

#include <stop_token>

#include "job/monitor.h"
#include "transaction/markers.h"

namespace freshet::job {

// What the supervisor gives a job each time that it tries it.
struct Attempt {
  std::stop_token stop;
  // What the job's transactions are to expect, so that they fail once it has a new owner.
  std::vector<Marker> claim;
  // The job sets the state to kRunning there once it works.
  Monitor& monitor;
  bool first = false;  // Since this node has started the job.
};

enum class Next : uint8_t { kDone, kAgain };

// Long-running work that has a stored definition: a stream query, a pipeline or a load.
class Job {
 public:
  struct Description {
    std::string id;  // Its definition's key, after the prefix of its kind.
    // That of its claim, crashes and status. It has the prefix, and no later job gets it again.
    std::string name;
    std::string title;               // For the log.
    std::string_view remedy;         // The command that runs it again after it has crashed servers.
    State wanted = State::kRunning;  // Or kStopped, or kFinished.
  };

  explicit Job(Description description) : description_(std::move(description)) {}
  Job(const Job&) = delete;
  Job& operator=(const Job&) = delete;
  virtual ~Job() = default;

  [[nodiscard]] const Description& description() const { return description_; }

  // Does the work, on a thread of the job's own, until it is done, stopped or has failed. After an
  // error that MayPass(), it is called again and goes on from what it has committed.
  virtual Result<Next> Run(const Attempt& attempt) = 0;
  // Called on that thread after any other error. If it fails with one that may pass, the job is
  // tried again.
  virtual Status GiveUp(const Error& /*cause*/) { return {}; }

  // The server that is to run it for as long as that is up. Without one, its key chooses a server.
  [[nodiscard]] virtual ServerId home() const { return kNobody; }
  // What only its kind shows of it, such as counts, as text for any node. Thread-safe.
  virtual std::string Figures() = 0;

 private:
  const Description description_;
};

}  // namespace freshet::job
