#pragma once

#include "base/mutex.h"
#include "cdc/flow/evolution.h"
#include "cdc/flow/writers.h"
#include "sql/sql.h"

namespace freshet::cdc {

// What the threads of one attempt at a pipeline share. The references outlive it.
struct Job {
  // Says that no other thread has the job, as is so at all times but during Copy().
  void AssumeAlone() const FRESHET_LOCKING(assert_capability(mutex)) {}

  Sql& sql;
  const Spec& spec;
  Monitor& monitor;
  Source& source;
  Sink& sink;
  std::stop_token stop;
  const Clock& clock;
  job::Memory& memory;

  Mutex mutex;
  Progress progress GUARDED_BY(mutex);
  // Whether the progress is ahead of what is stored, after a failure.
  bool spoiled GUARDED_BY(mutex) = false;
  Evolution evolution GUARDED_BY(mutex){spec, sink, progress, monitor};

  Writers writers{spec.parallelism};
};

}  // namespace freshet::cdc
