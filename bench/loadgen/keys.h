#pragma once

#include <memory>
#include <string>
#include <vector>

#include "format/key_codec.h"

namespace freshet::loadgen {

// The keys of the events' table, encoded and hashed as the server has asked its clients to.
class Keys {
 public:
  // `table` is as the server describes it.
  static Result<Keys> Of(const TableDescriptor& table);

  [[nodiscard]] std::string Encode(int64_t id) const;
  // The id that comes `slot`-th, from 0, among those that hash to the bucket.
  int64_t IdAt(int32_t bucket, int64_t slot);

 private:
  std::unique_ptr<TableDescriptor> table_;  // The codec borrows it.
  KeyCodec codec_;
  std::vector<std::vector<int64_t>> ids_;  // By bucket.
  int64_t next_id_ = 0;
};

}  // namespace freshet::loadgen
