#pragma once

#include <cstdint>
#include <optional>

#include "base/disk.h"
#include "base/live_settings.h"
#include "base/mutex.h"

namespace freshet {

// Decides whether the node takes writes. Thread-safe.
//
// Writes stop a little before the disk is full, so that checkpoints and drops, which are what frees
// space, still work.
class WriteGate {
 public:
  WriteGate(Disk& disk, const LiveSettings& settings) : disk_(disk), settings_(settings) {}

  // Fails with kDiskFull while space is short, and with kIo for good once closed.
  Status Admit(uint64_t bytes);
  // Makes the next write measure the free space again.
  void Remeasure();

  // After a failed sync nobody knows what the disk holds, so only a restart opens the gate again.
  // Returns the error that writes get from now on.
  Error Close(const Error& cause);
  // Fails once closed.
  [[nodiscard]] Status CheckOpen() const;

 private:
  Disk& disk_;
  const LiveSettings& settings_;

  mutable Mutex mutex_;
  std::optional<Error> closed_ GUARDED_BY(mutex_);
  uint64_t allowance_ GUARDED_BY(mutex_) = 0;  // What may be written before the next measurement.
};

}  // namespace freshet
