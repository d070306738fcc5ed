#pragma once

#include "cdc/flow/job.h"
#include "cdc/flow/strategy.h"
#include "cdc/flow/transform.h"

namespace freshet::cdc {

// The way from one version of a source table into one version of a sink's. Not thread-safe.
class Outlet {
 public:
  // The job outlives it.
  static Result<Outlet> Make(Job& job, const Shape& shape, const Transform& transform,
                             DestinationPtr to) REQUIRES(job.mutex);

  // A row of the transform's layout as one of the destination's.
  Result<std::span<Value>> Fit(std::span<Value> row, Arena& arena) const;
  // Gives the absent values of a source's row what the sink has committed under the key of `old`,
  // as far as it holds them unchanged.
  Status Recall(std::span<const Value> old, std::span<Value> row, Arena& arena) const;

  DestinationPtr to;
  Strategy strategy;
  std::vector<int64_t> counts;  // Of each writer, since the last commit.

 private:
  // One for each of the destination's columns.
  struct Feed {
    std::optional<size_t> input;
    std::optional<DataType> from;  // If it has another type.
    bool quiet = false;            // Whether a column beside it has what does not fit.
    std::optional<size_t> source;  // The source's column that it holds unchanged.
  };

  Result<Value> Convert(size_t column, const Value& value, Arena& arena) const;

  Job* job_ = nullptr;
  std::vector<Feed> feeds_;
  bool same_ = false;
  bool mirrors_ = false;  // Whether the source's key finds its row there.
};

}  // namespace freshet::cdc
