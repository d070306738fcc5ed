#include "key_reader.h"

#include <fmt/ranges.h>

#include <algorithm>

#include "cells.h"

namespace freshet::client {

Outcome<std::shared_ptr<KeyReader>> KeyReader::Make(const std::shared_ptr<const OpenTable>& table,
                                                    ApiKey call,
                                                    decltype(KeyCodec::ForPrefix) codec) {
  if (!table->info.has_primary_key)
    return Refused("{} has no primary key to look up", table->name());
  auto reader = std::make_shared<KeyReader>(table, call);
  reader->bucket_key_ = TRY(KeyCodec::ForBucketKey(table->descriptor, table->format()));
  reader->key_ = TRY(codec(table->descriptor, table->format()));
  reader->needed_ = table->partition_positions;
  reader->needed_.append_range(reader->key_.positions());
  return reader;
}

Outcome<std::shared_ptr<KeyReader>> KeyReader::ForKeys(
    const std::shared_ptr<const OpenTable>& table) {
  return Make(table, ApiKey::kLookup, KeyCodec::ForStoredKey);
}

Outcome<std::shared_ptr<KeyReader>> KeyReader::ForPrefixes(
    const std::shared_ptr<const OpenTable>& table, std::span<const std::string> columns) {
  auto reader = TRY(Make(table, ApiKey::kPrefixLookup, KeyCodec::ForPrefix));
  const TableDescriptor& descriptor = table->descriptor;
  std::vector<std::string> rest(std::from_range, columns);
  for (const std::string& column : descriptor.partition_key) {
    if (std::erase(rest, column) == 0) {
      return Refused("the lookup columns must contain all partition keys, but lack '{}'", column);
    }
  }
  if (rest == descriptor.bucket_key) return reader;
  return Refused(
      "the lookup columns must contain all bucket keys ({}) in order and no others, not ({})",
      fmt::join(descriptor.bucket_key, ", "), fmt::join(rest, ", "));
}

Outcome<std::shared_ptr<const Placement>> KeyReader::Place(const std::string& partition,
                                                           Deadline deadline) {
  std::unique_lock lock(mutex_);
  if (const auto known = placements_.find(partition); known != placements_.end())
    return known->second;
  lock.unlock();
  const OpenTable& table = decoder_.table();
  Placement placed = TRY(table.cluster().Place(table.OwnerOf(partition), table.id(), deadline));
  lock.lock();
  return placements_[partition] = std::make_shared<Placement>(std::move(placed));
}

Outcome<std::shared_ptr<Rows>> KeyReader::Read(const fluss::GenericRow& key) {
  const OpenTable& table = decoder_.table();
  RowValues taken;
  TRY(taken.Take(key, table.format().columns(), table.format().kv_format, needed_));
  std::string partition;
  std::string bucket_key;
  std::string bytes;
  TRY(table.PartitionOf(taken.values, partition));
  TRY(bucket_key_.Encode(taken.values, bucket_key));
  TRY(key_.Encode(taken.values, bytes));

  const auto attempt = [&](Deadline deadline) -> Outcome<std::shared_ptr<Rows>> {
    const auto placement = Place(partition, deadline);
    if (!placement && placement.error().code == ErrorCode::PARTITION_NOT_EXISTS)
      return decoder_.FromValues({});
    const Placement& at = *TRY(placement);
    const int32_t bucket =
        bucket_key_.BucketOf(bucket_key, static_cast<int32_t>(at.leaders.size()));
    const Endpoint leader = TRY(at.Leader(bucket));
    const std::string reply =
        TRY(table.cluster().Call(leader, Lookup(call_, at.Bucket(bucket), bytes), deadline));
    return decoder_.FromValues(TRY(ReadLookup(reply)));
  };
  return table.cluster().Retry(
      [&](Deadline deadline) {
        return attempt(deadline).transform_error([&](Fault fault) {
          const std::scoped_lock lock(mutex_);
          placements_.erase(partition);
          // Another may have taken its name.
          if (fault.code == ErrorCode::PARTITION_NOT_EXISTS)
            fault.code = ErrorCode::UNKNOWN_TABLE_OR_BUCKET_EXCEPTION;
          return fault;
        });
      },
      table.cluster().config().lookup_max_retries);
}

}  // namespace freshet::client
