#include "log_scan.h"

#include <algorithm>

#include "fluss/scan.hpp"

namespace freshet::client {
namespace {

using fluss::detail::Run;

// More than one, so that a fetch that waits on quiet buckets does not hold up the busy ones.
constexpr size_t kMaxFetchesPerServer = 4;
constexpr size_t kArrowRowsPerPoll = 100'000;  // It ends with the batch that reaches this.
// However short a poll is, it gives a connection this long to be made.
constexpr uint64_t kShortestAttemptMs = 1000;

std::optional<PartitionId> ToId(std::optional<int64_t> partition) {
  return partition.transform([](int64_t id) { return PartitionId{id}; });
}

}  // namespace

LogScan::LogScan(RowDecoder decoder, bool arrow)
    : decoder_(std::move(decoder)),
      config_(decoder_.table().cluster().config()),
      arrow_(arrow),
      links_(config_) {}

Done LogScan::Subscribe(std::span<const Start> starts) {
  const OpenTable& table = decoder_.table();
  std::map<Key, std::shared_ptr<Subscription>> added;
  std::map<std::optional<int64_t>, std::shared_ptr<Place>> places;
  for (const auto& [partition, bucket, offset] : starts) {
    const Key key(ToId(partition), bucket);
    std::shared_ptr<Place>& place = places[partition];
    if (const auto sibling = subscriptions_.lower_bound({key.first, 0});
        sibling != subscriptions_.end() && sibling->first.first == key.first) {
      place = sibling->second->place;
    }
    if (!place) place = std::make_shared<Place>(TRY(table.Place(partition)));
    TRY(place->placement.CheckBucket(bucket));
    auto& subscription = added[key] = std::make_shared<Subscription>(place, bucket, offset, offset);
    if (offset == fluss::SNAPSHOT_OFFSET) {
      if (!table.info.has_primary_key)
        return Refused("{} has no primary key, so it has no snapshot", table.name());
      subscription->snapshot = std::make_unique<SnapshotReader>(decoder_, place->placement, bucket);
    } else if (offset < 0 && offset != fluss::EARLIEST_OFFSET) {
      return Refused("a subscription cannot start at offset {}", offset);
    }
  }
  for (auto& [key, subscription] : added) subscriptions_[key] = std::move(subscription);
  return {};
}

Done LogScan::Unsubscribe(std::optional<int64_t> partition, int32_t bucket) {
  TRY(CheckPartitioned(decoder_.table().info, partition.has_value()));
  subscriptions_.erase({ToId(partition), bucket});
  return {};
}

Outcome<std::vector<Run>> LogScan::Poll(int64_t timeout_ms) {
  const Deadline deadline = After(std::max<int64_t>(timeout_ms, 0));
  for (bool last = false;;) {
    std::vector<Run> runs = TRY(Collect());
    if (last && runs.empty()) return runs;
    const Deadline again = StartFetches(deadline);
    if (!runs.empty()) return runs;
    links_.Pump(std::min(deadline, again));
    last = Steady::now() >= deadline;
  }
}

Outcome<std::vector<Run>> LogScan::Collect() {
  std::vector<Run> runs;
  size_t room = arrow_ ? kArrowRowsPerPoll : config_.scanner_log_max_poll_records;
  auto next = subscriptions_.lower_bound(turn_);
  for (size_t left = subscriptions_.size(); left > 0 && room > 0; --left, ++next) {
    if (next == subscriptions_.end()) next = subscriptions_.begin();
    Subscription& subscription = *next->second;
    Run& current = subscription.current;
    while (room > 0) {
      // A page of a snapshot may be slow to come, so rows at hand go out first.
      if (current.begin == current.end && subscription.snapshot && !runs.empty()) break;
      const Outcome<bool> more = Advance(subscription);
      if (!more) {
        subscription.fault = more.error();
        subscription.ends_with_fault = true;
        subscription.fetched.clear();
      }
      if (!more.value_or(false)) break;
      const size_t count = std::min(current.end - current.begin, arrow_ ? SIZE_MAX : room);
      runs.push_back({current.rows, current.begin, current.begin + count});
      current.begin += count;
      room -= std::min(room, count);
    }
    // One snapshot is finished before the next is opened, since servers limit how many are open.
    const bool stay = subscription.snapshot || subscription.fault;
    turn_ = {next->first.first, next->first.second + (stay ? 0 : 1)};
    if (!stay) continue;
    if (!runs.empty() || !subscription.fault) break;
    const Fault fault = *std::exchange(subscription.fault, std::nullopt);
    const std::string place = subscription.place->placement.Name();
    const int32_t bucket = subscription.bucket;
    const bool ends = subscription.ends_with_fault;
    if (ends) subscriptions_.erase(next);
    return Failed(fault.code, "bucket {} of {}{}: {}", bucket, place,
                  ends ? " is no longer followed" : "", fault.message);
  }
  return runs;
}

Outcome<bool> LogScan::Advance(Subscription& subscription) {
  Run& current = subscription.current;
  while (current.begin == current.end) {
    current = {};
    std::shared_ptr<Rows> rows;
    int64_t skipped = 0;
    if (subscription.snapshot && !subscription.fault) {
      rows = TRY(subscription.snapshot->Next());
      subscription.first = subscription.next_fetch = subscription.snapshot->log_offset();
      if (subscription.snapshot->done()) subscription.snapshot.reset();
    } else if (subscription.fetched.empty()) {
      return false;
    } else {
      const Fetched next = std::move(subscription.fetched.front());
      subscription.fetched.pop_front();
      subscription.fetched_bytes -= next.batch.bytes.size();
      if (next.batch.header.record_count == 0) continue;
      rows = TRY(
          decoder_.FromLog(next.batch.header, next.batch.bytes, !decoder_.projection().empty()));
      rows->bucket = PublicBucket(subscription.place->placement.Bucket(subscription.bucket));
      skipped = std::clamp<int64_t>(subscription.first - rows->base_offset, 0, rows->count);
    }
    current = {rows, static_cast<size_t>(skipped), rows->count};
    if (arrow_ && !rows->arrow())
      current = {TRY(decoder_.Join({&current, 1})), 0, rows->count - skipped};
  }
  return true;
}

Outcome<Link*> LogScan::LinkOf(Subscription& subscription, Deadline deadline) {
  deadline =
      std::min(std::max(deadline, After(kShortestAttemptMs)), After(config_.request_timeout_ms));
  auto& [placement, stale] = *subscription.place;
  if (stale)
    placement = TRY(decoder_.table().cluster().Place(placement.owner, placement.table, deadline));
  stale = false;
  return links_.To(TRY(placement.Leader(subscription.bucket)), deadline);
}

Deadline LogScan::StartFetches(Deadline deadline) {
  const auto now = Steady::now();
  Deadline again = Deadline::max();
  size_t held = 0;
  for (const auto& [key, subscription] : subscriptions_) held += subscription->fetched_bytes;
  if (std::cmp_greater(held, config_.scanner_log_fetch_max_bytes)) return again;

  std::map<Link*, std::vector<std::shared_ptr<Subscription>>> requests;
  std::optional<Fault> unreachable;
  for (const auto& [key, subscription] : subscriptions_) {
    // The next fetch goes out while the last one is being read.
    const bool stocked = !subscription->fetched.empty() &&
                         subscription->fetched.front().reply != subscription->fetched.back().reply;
    if (subscription->fetching || subscription->snapshot || subscription->fault || stocked)
      continue;
    if (subscription->not_before <= now) {
      const bool hopeless = unreachable && subscription->place->stale;
      const Outcome<Link*> link =
          hopeless ? std::unexpected(*unreachable) : LinkOf(*subscription, deadline);
      if (link) {
        if ((*link)->in_flight() < kMaxFetchesPerServer) requests[*link].push_back(subscription);
        continue;
      }
      if (link.error().retriable() && subscription->place->stale) unreachable = link.error();
      Fail(*subscription, link.error());
    }
    again = std::min(again, subscription->fault ? now : subscription->not_before);
  }

  const int32_t wait = std::max(config_.scanner_log_fetch_wait_max_time_ms, 0);
  const FetchOptions options{decoder_.projection(), config_.scanner_log_fetch_max_bytes,
                             config_.scanner_log_fetch_max_bytes_for_bucket,
                             config_.scanner_log_fetch_min_bytes, wait};
  for (auto& [link, asked] : requests) {
    // A server fills its reply from the front.
    std::ranges::rotate(asked,
                        asked.begin() + static_cast<ptrdiff_t>(fetch_count_++ % asked.size()));
    std::vector<FetchPart> parts;
    for (const std::shared_ptr<Subscription>& subscription : asked) {
      subscription->fetching = true;
      parts.push_back(
          {subscription->place->placement.Bucket(subscription->bucket), subscription->next_fetch});
    }
    link->Send(Fetch(options, parts), After(config_.request_timeout_ms, After(wait)),
               [this, asked = std::move(asked)](Outcome<std::string> reply) {
                 Receive(asked, std::move(reply));
               });
  }
  return again;
}

void LogScan::Receive(std::span<const std::shared_ptr<Subscription>> asked,
                      Outcome<std::string> reply) {
  const auto bytes = std::make_shared<const std::string>(reply ? std::move(*reply) : "");
  const Outcome<std::vector<Answer>> answers =
      reply ? ReadFetch(*bytes) : std::unexpected(reply.error());
  std::map<Key, Subscription*> by_key;
  for (const std::shared_ptr<Subscription>& subscription : asked) {
    subscription->fetching = false;
    by_key[{subscription->place->placement.owner.partition, subscription->bucket}] =
        subscription.get();
    if (!answers) Fail(*subscription, answers.error());
  }
  for (const Answer& answer : answers ? std::span(*answers) : std::span<const Answer>()) {
    Subscription* subscription = by_key[{answer.partition, answer.bucket}];
    if (!subscription) continue;
    const auto batches = SplitBatches(answer.records);
    if (answer.fault || !batches) {
      Fail(*subscription, answer.fault ? *answer.fault : Fault(batches.error()));
      continue;
    }
    subscription->failures = 0;
    for (const WholeBatch& batch : *batches) {
      subscription->fetched.push_back({batch, bytes});
      subscription->fetched_bytes += batch.bytes.size();
      subscription->next_fetch = std::to_underlying(batch.header.end());
    }
  }
}

void LogScan::Fail(Subscription& subscription, const Fault& fault) const {
  const auto now = Steady::now();
  if (subscription.failures == 0) subscription.failing_since = now;
  subscription.not_before = Backoff(subscription.failures++);
  subscription.place->stale = true;
  const bool passing = fault.retriable() || fault.code == ErrorCode::FENCED_LEADER_EPOCH_EXCEPTION;
  if (passing && now < After(config_.operation_timeout_ms, subscription.failing_since)) return;
  subscription.fault = fault;
  subscription.ends_with_fault =
      fault.code == ErrorCode::PARTITION_NOT_EXISTS || fault.code == ErrorCode::TABLE_NOT_EXIST;
}

}  // namespace freshet::client
