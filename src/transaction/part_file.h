#pragma once

#include <functional>
#include <set>

#include "base/disk.h"

// A file of a transaction's parts is a row of checked records: one for each part, a footer that
// lists the targets whose parts the file has, and the footer's size.
namespace freshet {

// The numbers of some of a transaction's targets.
using TargetSet = std::set<int32_t>;

struct StagedPart {
  int32_t number = 0;
  int32_t target = 0;
  std::string_view batch;
  std::string_view deletes;
};

// Gathers parts in memory while they are few, and then in a file. Not thread-safe.
class PartWriter {
 public:
  using Visitor = std::function<Status(const StagedPart&)>;

  // The disk outlives it.
  PartWriter(Disk& disk, std::string path) : disk_(&disk), path_(std::move(path)) {}

  Status Add(const StagedPart& part);
  // Writes all to the file, and makes that durable. Nothing can be added afterwards.
  Status Finish(const TargetSet& targets);
  // Visits the parts in order.
  [[nodiscard]] Status Read(const Visitor& visit) const;

  [[nodiscard]] uint64_t bytes() const { return file_bytes_ + held_.size(); }
  [[nodiscard]] bool has_file() const { return file_ != nullptr; }
  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  Status Spill();

  Disk* disk_;
  std::string path_;
  std::shared_ptr<File> file_;
  uint64_t file_bytes_ = 0;
  std::string held_;  // The parts after those in the file.
};

// Reads the parts of a file in order. Not thread-safe.
class PartReader {
 public:
  // Fails with kDamaged for a file that was not finished.
  static Result<PartReader> Open(Disk& disk, const std::string& path);
  // For the first `bytes` of a file that is still being written.
  PartReader(std::shared_ptr<File> file, std::string path, uint64_t bytes)
      : file_(std::move(file)), path_(std::move(path)), end_(bytes) {}

  [[nodiscard]] const TargetSet& targets() const { return targets_; }
  // The next part of one of those targets, or of any if given null. It is valid until the next
  // call.
  Result<std::optional<StagedPart>> Next(const TargetSet* wanted);

 private:
  // Returns the record's body.
  Result<std::string_view> ReadRecord(uint64_t position, uint64_t size);

  std::shared_ptr<File> file_;
  std::string path_;
  uint64_t end_;
  uint64_t position_ = 0;
  TargetSet targets_;
  std::string buffer_;
};

}  // namespace freshet
