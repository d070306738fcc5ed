#pragma once

#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "base/ids.h"
#include "base/result.h"
#include "wire/frame.h"

namespace freshet {

// The most buckets that one request may name.
constexpr size_t kMaxBucketsPerRequest = 100'000;

inline std::unexpected<Error> TooManyBuckets() {
  return Fail(Errc::kTooLarge, "a request may name {} buckets", kMaxBucketsPerRequest);
}

// A PRODUCE_LOG or PUT_KV request whose records stay in the frame that they came in.
struct WriteRequest {
  struct Bucket {
    std::optional<PartitionId> partition;
    int32_t index = 0;
    std::optional<int32_t> routing_bucket_count;
    std::string_view records;
  };

  static Result<WriteRequest> Parse(ApiKey key, std::string_view body);

  int32_t acks = 0;
  TableId table{};
  std::vector<int32_t> target_columns;
  int32_t merge_mode = 0;
  std::vector<Bucket> buckets;
};

}  // namespace freshet
