#pragma once

#include <deque>

#include "backup/manifest.h"
#include "backup/node_image.h"

namespace freshet::backup {

// Answers the requests of any node's Image while the result exists. The node outlives that.
std::vector<Peers::Serving> ServeImages(const Context& context, const std::string& scratch);

// A single node or a whole cluster at one moment, with every acknowledged write and no part of a
// transaction, as the files of one data folder. Each stays at its node until it is read. Not
// thread-safe.
class Image {
 public:
  // Writes wait while the nodes link their files. Those then verify the files that the `earlier`
  // backup does not have, and repair damaged rowsets. It fails with kDamaged if any damage is left.
  static Result<Image> Take(const Context& context, const Manifest& earlier);

  // The meta store's entries. The caller removes their secrets.
  MetaStore::Entries& meta() { return meta_; }
  [[nodiscard]] Timestamp taken() const { return taken_; }
  // The last call, but for Read().
  std::vector<ImageFile> ListFiles();
  // Fails unless the file has that many bytes there.
  Result<std::string> Read(const std::string& path, uint64_t position, uint64_t size);

 private:
  struct Source {
    Peers::Session* session = nullptr;
    ImageFile file;  // With its path at that node.
  };

  Status Cut(const Context& context, std::vector<Share>& shares);
  void Merge(std::span<const Share> shares);

  std::deque<Peers::Session> sessions_;
  Timestamp taken_;
  MetaStore::Entries meta_;
  std::map<std::string, Source> files_;
  std::map<std::string, std::string> made_files_;  // These are on no disk.
};

// Where a backup of several nodes has their key stores, each in a folder with the list of the
// buckets that are to be taken from it.
constexpr auto kNodesFolder = "nodes";
constexpr auto kBucketsFile = "buckets";
Result<std::vector<StorageId>> DecodeBucketsFile(std::string_view bytes);

}  // namespace freshet::backup
