#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "base/bytes.h"
#include "base/disk.h"
#include "table/row_merger.h"

namespace freshet {

// Where a part of a transaction goes, and how it is written there. The partition need not exist
// yet.
struct Target {
  auto operator<=>(const Target&) const = default;

  TableId table{};
  std::string partition;  // Its name.
  int32_t bucket = 0;
  std::vector<int32_t> columns;  // As WriteMode::targets.
  MergeMode merge = MergeMode::kEngine;
};

// One batch for one bucket: of a log, or of upserts and deletes.
struct Part {
  Target target;
  std::string batch;
  std::string deletes;  // As in WriteMode.
};

// The parts of one transaction: in memory while they are few, and then in a file. Not thread-safe.
class Staging {
 public:
  struct Staged {
    int32_t number;
    size_t target;
    std::string_view batch;
    std::string_view deletes;
  };

  // The disk outlives it.
  Staging(Disk& disk, std::string path) : disk_(&disk), path_(std::move(path)) {}

  Status Add(const Part& part);
  // Makes the parts durable, but for those that Encode() gives. Parts may still be added.
  Status Sync();
  // Visits the parts in order.
  Status Read(const std::function<Status(const Staged&)>& visit) const;

  [[nodiscard]] const std::vector<Target>& targets() const { return targets_; }
  // The number of each target's last part.
  [[nodiscard]] const std::vector<int32_t>& last_parts() const { return last_parts_; }
  [[nodiscard]] uint64_t bytes() const { return file_bytes_ + held_.size(); }
  [[nodiscard]] bool has_file() const { return file_ || file_bytes_ > 0; }
  [[nodiscard]] const std::string& path() const { return path_; }

  void Encode(std::string& out) const;
  void Decode(ByteReader& in);

 private:
  Status Spill();

  Disk* disk_;
  std::string path_;
  std::vector<Target> targets_;
  std::map<Target, size_t> numbers_;
  std::vector<int32_t> last_parts_;
  int32_t count_ = 0;
  std::shared_ptr<File> file_;
  uint64_t file_bytes_ = 0;
  std::string held_;  // The parts after those in the file.
};

}  // namespace freshet
