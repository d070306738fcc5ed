#pragma once

#include <map>

#include "table/part.h"
#include "transaction/part_file.h"

namespace freshet {

// The parts of one transaction, and their targets, each numbered as they come. Not thread-safe.
class Staging {
 public:
  // The disk outlives it.
  Staging(Disk& disk, std::string path) : parts_(disk, std::move(path)) {}

  Status Add(const Part& part);
  // Makes the file durable, if there is one. Nothing can be added afterwards.
  Status Seal();
  // Visits the parts in order.
  [[nodiscard]] Status Read(const PartWriter::Visitor& visit) const { return parts_.Read(visit); }

  [[nodiscard]] const std::vector<Target>& targets() const { return targets_; }
  // The number of each target's last part.
  [[nodiscard]] const std::vector<int32_t>& last_parts() const { return last_parts_; }
  [[nodiscard]] uint64_t bytes() const { return parts_.bytes(); }
  [[nodiscard]] bool has_file() const { return parts_.has_file(); }
  [[nodiscard]] const std::string& path() const { return parts_.path(); }

 private:
  PartWriter parts_;
  std::vector<Target> targets_;
  std::map<Target, int32_t> numbers_;
  std::vector<int32_t> last_parts_;
  int32_t count_ = 0;
};

}  // namespace freshet
