#pragma once

#include <deque>
#include <map>
#include <optional>
#include <vector>

#include "base/ids.h"
#include "simulation/scheduler.h"

// What the clients have asked and been told, and what the cluster has in the end.
namespace freshet::simulation {

// A write's place in History::writes. Each of its rows holds it.
using WriteId = size_t;

struct RowName {
  auto operator<=>(const RowName&) const = default;

  bool keyed = false;  // Which of the two tables it is in.
  int64_t key = 0;
};

struct Write {
  enum class Outcome : uint8_t { kUnknown, kRefused, kCommitted };

  WriteId id = 0;
  std::string_view kind;
  bool transaction = true;
  std::vector<RowName> rows;
  size_t padding = 0;  // Of each row.
  Time started = Now();
  Time visible = kNever;  // From when its client was promised that readers see it.
  Outcome outcome = Outcome::kUnknown;
  std::map<int64_t, WriteId> replaces;  // Of an UPDATE: what it has read of each key.
  std::optional<int64_t> step;          // Of the job.
  std::optional<std::string> label;
};

struct Lookup {
  Time started;
  int64_t key = 0;
  std::optional<WriteId> found;
};

struct Cut {
  Time started;
  std::map<BucketId, Offset> ends;
};

struct History {
  std::deque<Write> writes;
  std::vector<Lookup> lookups;
  std::vector<Cut> cuts;
};

struct LoggedRow {
  bool operator==(const LoggedRow&) const = default;

  Offset offset{};
  RowName name;
  WriteId write = 0;
};

struct FinalState {
  std::map<BucketId, std::vector<LoggedRow>> logs;
  std::map<WriteId, bool> labels;  // Whether each one is set.
  int64_t job_position = 0;
};

}  // namespace freshet::simulation
