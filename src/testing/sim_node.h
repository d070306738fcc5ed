#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "node/node.h"
#include "testing/manual_clock.h"
#include "testing/sim_disk.h"
#include "testing/sim_env.h"

namespace freshet {

// A node without threads on a simulated disk and clock. Its helpers throw if a step fails.
struct SimNode {
  explicit SimNode(uint64_t seed = 0);

  // Ends the running node as a crash would, and opens another.
  Status Open();
  // The same, with the power cut in between.
  void Reboot();

  TableId Create(const std::string& name, TableDescriptor descriptor);
  std::shared_ptr<Bucket> Find(const BucketId& id);
  // Commits what the bucket holds, and returns what its writers would be told.
  Status Commit(std::shared_ptr<Bucket> bucket);

  Settings settings;
  SimDisk disk;
  std::unique_ptr<rocksdb::Env> env = MakeSimEnv(disk);
  ManualClock clock;
  std::unique_ptr<Node> node;
};

// Every committed batch, from the log's start.
std::vector<std::string> BatchesOf(Bucket& bucket);
// Each key with its row, by a scan of the index.
std::map<std::string, std::string> RowsOf(Bucket& bucket);
// The row of one key, by a lookup. Empty if it has none.
std::string RowOf(Bucket& bucket, std::string_view key);

}  // namespace freshet
