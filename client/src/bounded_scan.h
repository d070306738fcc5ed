#pragma once

#include "snapshot_reader.h"

namespace freshet::client {

// One pass over one bucket: some rows up to a limit, or else a snapshot. Not thread-safe.
class BoundedScan {
 public:
  BoundedScan(RowDecoder decoder, Placement placement, int32_t bucket,
              std::optional<int32_t> limit);

  // Rows in Arrow's layout, or null at the end.
  Outcome<std::shared_ptr<Rows>> Next();

 private:
  Outcome<std::vector<fluss::detail::Run>> ReadLimited(Deadline deadline);

  RowDecoder decoder_;
  Placement placement_;
  int32_t bucket_;
  std::optional<int32_t> limit_;
  SnapshotReader snapshot_;
  bool done_ = false;
};

}  // namespace freshet::client
