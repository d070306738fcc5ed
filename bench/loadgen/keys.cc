#include "loadgen/keys.h"

#include <array>

namespace freshet::loadgen {

Result<Keys> Keys::Of(const TableDescriptor& table) {
  Keys keys;
  keys.table_ = std::make_unique<TableDescriptor>(table);
  keys.codec_ = TRY(KeyCodec::ForStoredKey(*keys.table_, TRY(ParseEncodings(table.properties))));
  keys.ids_.resize(table.bucket_count.value_or(1));
  return keys;
}

std::string Keys::Encode(int64_t id) const {
  std::string key;
  // The id is the first column, and is not null.
  std::ignore = codec_.Encode(std::array{Value::Number(id)}, key);
  return key;
}

int64_t Keys::IdAt(int32_t bucket, int64_t slot) {
  for (; std::ssize(ids_[bucket]) <= slot; ++next_id_)
    ids_[codec_.BucketOf(Encode(next_id_), static_cast<int32_t>(ids_.size()))].push_back(next_id_);
  return ids_[bucket][slot];
}

}  // namespace freshet::loadgen
