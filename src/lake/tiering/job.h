#pragma once

#include "catalog/entries.h"
#include "lake/data_file.h"
#include "lake/progress.h"
#include "rowset/offset_set.h"

namespace arrow {
class RecordBatch;
}

// What passes between a server and the workers that tier its tables.
namespace freshet {

enum class JobKind : uint8_t {
  kRound,   // Brings the lake table up to date.
  kUpkeep,  // Compacts it, and removes what it no longer needs.
};

struct Job {
  std::string id;
  JobKind kind = JobKind::kRound;
  std::shared_ptr<const TableInfo> table;
  Progress recorded;  // What the server last heard.
  Millis lease;       // How long it stays this worker's without a call.
  Millis retention;
  size_t buffer_bytes = 0;
};

// What a round is to add to the lake.
struct RoundPlan {
  // The rows of one bucket, from where the lake's end. The offsets are as the lake has them.
  struct Piece {
    PartitionValues partition;
    int32_t bucket = 0;
    Offset begin{};
    Offset end{};
  };

  Progress target;
  std::vector<Piece> pieces;
  // Partitions whose files in the lake, if there are any, give way to the pieces.
  std::vector<PartitionValues> fresh;
};

// The head that a job has left.
struct Outcome {
  int64_t version = 0;
  int64_t snapshot = -1;
  std::optional<Progress> progress;
  bool more = false;  // Whether upkeep has work left.
};

struct Claim {
  JobKind kind = JobKind::kRound;
  std::vector<std::string> formats;
  bool remote = false;
};

// A worker's view of its server. Thread-safe, though a piece is read by one thread at a time.
//
// Once a job is no longer the caller's, its calls fail with kCancelled. That only spares work: the
// lake's own commit is what keeps a row from being added twice.
class Coordinator {
 public:
  virtual ~Coordinator() = default;

  // It waits only a moment for one.
  virtual Result<std::optional<Job>> Take(const Claim& claim) = 0;
  // Returns the ids of all the table's jobs.
  virtual Result<std::vector<std::string>> Renew(const std::string& job) = 0;
  virtual Status Finish(const std::string& job, const Result<Outcome>& outcome) = 0;

  // Fixes a round's end. `held` is what the lake has. Without `every_change`, rows that the round
  // itself supersedes are left out.
  virtual Result<RoundPlan> Begin(const std::string& job, const Progress& held,
                                  bool every_change) = 0;
  // Starts a piece, and returns the offsets that its rows supersede.
  virtual Result<OffsetSet> Open(const std::string& job, size_t piece) = 0;
  // The piece's next rows: the lake's columns, and their kind. Null at its end.
  virtual Result<std::shared_ptr<arrow::RecordBatch>> Next(const std::string& job,
                                                           size_t piece) = 0;
};

}  // namespace freshet
