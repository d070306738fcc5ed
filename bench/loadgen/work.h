#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>

#include "base/result.h"

// The load generator's kinds of work. Each prepares, does its measured part, and checks the result.
namespace freshet::loadgen {

constexpr int32_t kRowsPerBatch = 1000;

struct Options {
  uint16_t port = 0;
  std::string table;
  std::string copy;  // A table to subscribe to in its place, into which the server copies it.
  int32_t buckets = 4;
  int64_t rows = 0;  // To write, fetch or look up.
  int64_t keys = 0;  // That the table holds before the work.
  int64_t round = 0;
  int32_t max_wait_ms = 500;
  bool project = false;
};

using Figures = std::map<std::string, double>;

// Runs `part` between two pauses, in which the caller of the program reads the server's counters.
// The figures have its "seconds".
Result<Figures> Measure(const std::function<Status()>& part);

// Waits for a starting server, creates a table and appends one row.
Result<Figures> FirstWrite(const Options& options);

Result<Figures> Create(const Options& options);
// Sends requests that each have one row for 100 buckets, one at a time.
Result<Figures> Scatter(const Options& options);
Result<Figures> Append(const Options& options);
// Reads what Append() wrote, from the start again as often as it takes.
Result<Figures> Fetch(const Options& options);
// Adds new keys, in a shuffled order.
Result<Figures> Insert(const Options& options);
// Overwrites random keys.
Result<Figures> Upsert(const Options& options);
// Writes a key to every bucket, `rows` times, through a failover. It gives the longest wait.
Result<Figures> Probe(const Options& options);
Result<Figures> Lookup(const Options& options);
// Writes 1,000 single rows a second, and times their way to a subscriber.
Result<Figures> Latency(const Options& options);
// Turns tiering on for a table that has been written, and waits until the lake has it all.
Result<Figures> Tier(const Options& options);

}  // namespace freshet::loadgen
