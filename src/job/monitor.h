#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "cluster/topology.h"
#include "table/background_errors.h"

namespace freshet::job {

enum class State : uint8_t { kStarting, kRunning, kRetrying, kStopped, kFinished, kFailed };

// Something that a user must know, though the job goes on.
struct Notice {
  std::string text;
  int64_t count = 0;
};

// How a job of any kind is doing. The error, the notices and the server outlive a restart.
struct JobStatus {
  [[nodiscard]] bool active() const { return state <= State::kRetrying; }

  State state = State::kStopped;
  std::optional<Timestamp> next_attempt;
  std::optional<BackgroundError> error;  // The last one.
  std::vector<Notice> notices;           // The newest are last.
  std::optional<ServerId> server;        // That last ran it.
};

std::string EncodeStatus(const JobStatus& status);
Result<JobStatus> DecodeStatus(std::string_view encoded);

// The status of one job, as this node knows it. Thread-safe.
class Monitor {
 public:
  [[nodiscard]] JobStatus Get() const;
  // Whether this node runs the job, which it does from Begin() until End().
  [[nodiscard]] bool running() const;

  void Begin(ServerId server);
  void SetState(State state, std::optional<Timestamp> next_attempt = {});
  void End(State state);

  // These two return whether the text is new, and so worth a line in the log.
  bool NoteError(BackgroundError error);
  bool AddNotice(const std::string& text);
  void ClearError();

  // Gives the status if it has changed since it was last taken. Unless `at_once`, a change of no
  // more than a count, or of one error to another, waits until the last was taken a while ago.
  std::optional<JobStatus> TakeUnsaved(bool at_once);
  // For when what was taken could not be stored.
  void MarkUnsaved();
  // Takes over what has been stored. While the job runs here, it only gains the notices.
  void Restore(JobStatus stored);

 private:
  enum class Change : uint8_t { kNone, kMinor, kMajor };

  void Note(Change change) REQUIRES(mutex_) { unsaved_ = std::max(unsaved_, change); }
  Notice* FindNotice(const std::string& text) REQUIRES(mutex_);
  void Append(Notice notice) REQUIRES(mutex_);

  mutable Mutex mutex_;
  JobStatus status_ GUARDED_BY(mutex_);
  bool running_ GUARDED_BY(mutex_) = false;
  Change unsaved_ GUARDED_BY(mutex_) = Change::kNone;
  std::chrono::steady_clock::time_point taken_ GUARDED_BY(mutex_);
};

}  // namespace freshet::job
