#pragma once

#include "transaction/transactions.h"

namespace freshet::backup {

// What a backup uses of a running node. All of it outlives the backup.
struct Context {
  LocalStore& store;
  Peers& peers;
  Transactions& transactions;
};

struct ImageFile {
  std::string path;    // Below the data folder.
  uint64_t bytes = 0;  // A log's file may have grown since.
  std::string stamp;
};

// What one node gives to a backup.
struct Share {
  [[nodiscard]] std::string Encode() const;
  static Result<Share> Decode(std::string_view bytes);

  std::set<StorageId> buckets;  // Those that it leads.
  int32_t epoch = 0;            // The latest of theirs.
  std::vector<ImageFile> files;
  MetaStore::Entries own;  // Of its meta store, but for what is of other buckets.
  MetaStore::Entries shared;
};

// All but the commit logs.
std::vector<BucketId> BucketsToBackUp(const Catalog& catalog);

// The buckets that a node leads, at one moment, as a data folder of hard links. It takes space only
// as the node removes the originals.
//
// One thread takes it in the steps below, and each node of a cluster does a step before any does
// the next. A step fails with kNotLeader if all should start again.
class NodeImage {
 public:
  // Waits for the commits that have begun at this node, and holds back the next. `scratch` is on
  // the node's filesystem, which is the system's.
  NodeImage(const Context& context, const std::string& scratch);
  NodeImage(const NodeImage&) = delete;
  NodeImage& operator=(const NodeImage&) = delete;
  ~NodeImage();

  Status PauseCheckpoints();
  // From here on, no synced write is acknowledged.
  Status Cut();
  void Resume();

  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] const Share& share() const { return share_; }

 private:
  Status NoteLed(std::span<const BucketId> buckets);
  Status LinkFilesOf(const Rowset& rowset);
  // Of a file in the data folder.
  Status Link(const std::string& original);
  Status Note(const std::string& path);

  const Context context_;
  const std::string folder_;
  std::unique_lock<std::shared_mutex> commits_;
  std::unique_lock<std::mutex> checkpoints_;
  Committer::Paused writes_;
  std::vector<LedBucket> led_;
  Share share_;
};

}  // namespace freshet::backup
