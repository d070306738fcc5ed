#pragma once

#include "node/node.h"

namespace freshet::backup {

// The file of an image that stands for the meta store.
constexpr auto kMetaFile = "meta.entries";

// A running node's data folder at one moment, with every acknowledged write and no part of a
// transaction. Its files are hard links, so it takes space only as the node removes the originals.
class Image {
 public:
  struct Entry {
    std::string path;    // Below the folder.
    uint64_t bytes = 0;  // A log's file may have grown since.
    std::string stamp;
  };

  // Writes wait while it links the files. `scratch` is on the node's filesystem, which is the
  // system's.
  static Result<std::unique_ptr<Image>> Take(Node& node, const std::string& scratch);
  Image(const Image&) = delete;
  Image& operator=(const Image&) = delete;
  ~Image();

  // The meta store's entries. The caller removes their secrets, and then has the file written anew.
  MetaStore::Entries& meta() { return meta_; }
  Status WriteMetaFile();

  [[nodiscard]] const std::string& folder() const { return folder_; }
  [[nodiscard]] Timestamp taken() const { return taken_; }
  [[nodiscard]] const std::vector<Entry>& files() const { return files_; }

 private:
  Image(Node& node, std::string folder) : node_(node), folder_(std::move(folder)) {}
  // Nothing is committed meanwhile.
  Status Cut(std::span<const std::string> staged);
  // Of a file in the data folder.
  Status Link(const std::string& original);
  Status Note(const std::string& path);

  Node& node_;
  const std::string folder_;
  Timestamp taken_;
  std::vector<Entry> files_;
  MetaStore::Entries meta_;
};

Result<MetaStore::Entries> DecodeMetaFile(std::string_view bytes);
// Makes a meta store with those entries in a new folder.
Result<std::unique_ptr<MetaStore>> WriteMetaStore(rocksdb::Env& env, const std::string& folder,
                                                  MetaStore::Entries entries);

}  // namespace freshet::backup
