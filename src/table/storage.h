#pragma once

#include <atomic>
#include <cstdint>
#include <memory>

#include "base/clock.h"
#include "base/memory_budget.h"
#include "base/mutex.h"
#include "base/settings.h"
#include "catalog/catalog.h"
#include "catalog/job_crashes.h"
#include "keys/key_index.h"
#include "log/journal.h"
#include "table/tiered_offsets.h"
#include "table/write_gate.h"

namespace freshet {

struct StorageCounters {
  std::atomic<uint64_t> rows = 0;   // Appended to logs, changelogs included.
  std::atomic<uint64_t> syncs = 0;  // That writes waited for.
  std::atomic<uint64_t> checkpoints = 0;
  std::atomic<uint64_t> elections = 0;         // That this node's replicas have won.
  std::atomic<uint64_t> rowset_cpu_nanos = 0;  // Of the thread that builds and compacts them.
  // What a restart would replay. A changelog's bytes count several times, as they cost more.
  std::atomic<uint64_t> uncheckpointed_bytes = 0;
};

// What the buckets of a node share. Each part is thread-safe.
struct Storage {
  Storage(const Settings& settings, Disk& disk, const Clock& clock)
      : settings(settings),
        replicated(settings.clustered()),
        live(settings),
        disk(disk),
        clock(clock),
        budget(settings.memory_bytes),
        rows(budget.rows()),
        gate(disk, live),
        files(disk, settings.data_dir + "/log", settings.max_open_log_files),
        journal(disk, settings.data_dir + "/journal") {}

  const Settings& settings;
  // Whether its buckets are replicas, which are placed here and lead only once they are elected.
  const bool replicated;
  LiveSettings live;
  Disk& disk;
  const Clock& clock;
  const MemoryBudget budget;
  RowMemory rows;
  WriteGate gate;
  StorageCounters counters;
  TieredOffsets tiered;

  std::shared_ptr<File> lock;
  LogFiles files;
  Journal journal;
  std::unique_ptr<MetaStore> meta;
  std::shared_ptr<SharedStore> shared;
  std::unique_ptr<Catalog> catalog;
  std::unique_ptr<JobCrashes> crashes;
  std::unique_ptr<KeyStore> keys;
  // Held to sync logs' own files. The kernel reports a lost write to only one of two syncs that
  // overlap, and the other must not take its success for true.
  Mutex syncing;
};

}  // namespace freshet
