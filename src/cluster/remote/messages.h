#pragma once

#include <span>

#include "base/ids.h"
#include "remote/remote.pb.h"

namespace freshet::cluster {

inline void Fill(pb::BucketName& name, const BucketId& id) {
  name.set_table(std::to_underlying(id.table));
  if (id.partition) name.set_partition(std::to_underlying(*id.partition));
  name.set_index(id.index);
  name.set_generation(std::to_underlying(id.generation));
}

inline void Fill(pb::Range& range, OffsetRange offsets) {
  range.set_begin(std::to_underlying(offsets.begin));
  range.set_end(std::to_underlying(offsets.end));
}

inline BucketId IdOf(const pb::BucketName& name) {
  return {TableId{name.table()},
          name.has_partition() ? std::optional(PartitionId{name.partition()}) : std::nullopt,
          name.index(), GenerationId{name.generation()}};
}

inline OffsetRange OffsetsOf(const pb::Range& range) {
  return {Offset{range.begin()}, Offset{range.end()}};
}

inline pb::BucketRequest RequestFor(const BucketId& id, OffsetRange offsets = {}) {
  pb::BucketRequest request;
  Fill(*request.mutable_bucket(), id);
  Fill(*request.mutable_offsets(), offsets);
  return request;
}

inline pb::BucketsRequest RequestFor(std::span<const BucketId> ids) {
  pb::BucketsRequest request;
  for (const BucketId& id : ids) Fill(*request.add_buckets(), id);
  return request;
}

}  // namespace freshet::cluster
