#pragma once

#include "base/disk.h"

namespace freshet {

// A disk that passes every call on to another. A subclass changes how files are opened.
class ForwardingDisk : public Disk {
 public:
  // `inner` outlives it.
  explicit ForwardingDisk(Disk& inner) : inner_(inner) {}

  Result<std::shared_ptr<File>> Lock(const std::string& path) override { return inner_.Lock(path); }
  Status CreateDirectories(const std::string& path) override {
    return inner_.CreateDirectories(path);
  }
  Result<std::vector<std::string>> List(const std::string& directory) override {
    return inner_.List(directory);
  }
  Status Remove(const std::string& path) override { return inner_.Remove(path); }
  Status SyncDirectory(const std::string& directory) override {
    return inner_.SyncDirectory(directory);
  }
  Status SyncEverything(const std::string& directory) override {
    return inner_.SyncEverything(directory);
  }
  Result<DiskSpace> Space(const std::string& directory) override { return inner_.Space(directory); }

 protected:
  [[nodiscard]] Disk& inner() const { return inner_; }

 private:
  Disk& inner_;
};

}  // namespace freshet
