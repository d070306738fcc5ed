#pragma once

#include "backup/transfer.h"
#include "lake/store/store.h"

namespace freshet::backup {

// The numbered backups of one server, in a folder or an object store. A backup exists once its
// manifest does, which is written last. Not thread-safe.
class Repository {
 public:
  struct Added {
    int64_t number = 0;
    Manifest manifest;
    uint64_t new_bytes = 0;
  };
  // Has a server send its image to the sink, as far as that differs from the manifest.
  using Source = std::function<Status(const Manifest& earlier, const Sink& sink)>;

  // `settings` are a store's, as for a lake.
  static Result<Repository> Open(std::string location, const Properties& settings);

  [[nodiscard]] const std::string& location() const { return location_; }
  // Oldest first.
  Result<std::vector<int64_t>> Numbers();
  Result<Manifest> Read(int64_t number);
  // Its checksum has been checked.
  Result<std::string> Read(const Piece& piece);

  Result<Added> Add(const Source& source);
  // Removes all but that many of the newest, and the pieces that those do not need.
  Status Prune(size_t kept);

 private:
  Repository(std::shared_ptr<FileStore> store, std::string location)
      : store_(std::move(store)), location_(std::move(location)) {}

  [[nodiscard]] std::string PathOf(int64_t number) const;
  [[nodiscard]] std::string PathOf(const std::string& hash) const;
  // With their sizes, by hash.
  Result<std::map<std::string, uint64_t>> ListPieces();

  std::shared_ptr<FileStore> store_;
  std::string location_;
};

}  // namespace freshet::backup
