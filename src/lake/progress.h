#pragma once

#include <map>
#include <string>
#include <vector>

#include "base/ids.h"
#include "base/result.h"

namespace freshet {

// What a lake table holds of its table. Each of its commits carries this.
struct Progress {
  bool operator==(const Progress&) const = default;

  [[nodiscard]] Offset Of(StorageId bucket) const {
    const auto found = ends.find(bucket.owner);
    return found != ends.end() && std::cmp_less(bucket.bucket, found->second.size())
               ? found->second[bucket.bucket]
               : Offset{};
  }
  // Whether the rows of a dropped partition have been removed, given the id of the drop. Ids rise,
  // and a round does every drop that is older than an id that it knows.
  [[nodiscard]] bool HasDone(PartitionId drop) const { return drop <= newest(); }
  [[nodiscard]] PartitionId newest() const {
    return PartitionId{ends.empty() ? 0 : ends.rbegin()->first};
  }
  // Of all buckets together.
  [[nodiscard]] int64_t offsets() const {
    int64_t sum = 0;
    for (const auto& [id, buckets] : ends) {
      for (const Offset end : buckets) sum += std::to_underlying(end);
    }
    return sum;
  }
  void Set(StorageId bucket, Offset end) {
    std::vector<Offset>& owner = ends[bucket.owner];
    if (std::cmp_less_equal(owner.size(), bucket.bucket)) owner.resize(bucket.bucket + 1);
    owner[bucket.bucket] = end;
  }

  std::string owner;  // The table's tiering id. Empty if nobody has committed.
  SchemaId schema = 0;
  // For each partition that the table has, or for the table itself: where each bucket's rows end.
  // The id of a recent drop is here too, with no rows.
  std::map<int64_t, std::vector<Offset>> ends;
};

std::string Encode(const Progress& progress);
Result<Progress> DecodeProgress(std::string_view text);

}  // namespace freshet
