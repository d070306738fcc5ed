#include "delivery.h"

#include <algorithm>

#include "base/units.h"

namespace freshet::client {
namespace {

// Whether a batch that was answered so may have been stored all the same.
bool LeavesDoubt(int32_t code) {
  return code == ErrorCode::NETWORK_EXCEPTION || code == ErrorCode::REQUEST_TIME_OUT ||
         code == ErrorCode::NOT_ENOUGH_REPLICAS_AFTER_APPEND_EXCEPTION ||
         code == ErrorCode::NOT_LEADER_OR_FOLLOWER || code == ErrorCode::STORAGE_EXCEPTION ||
         code == ErrorCode::LOG_STORAGE_EXCEPTION || code == ErrorCode::KV_STORAGE_EXCEPTION;
}

bool IsOutOfSequence(int32_t code) {
  return code == ErrorCode::OUT_OF_ORDER_SEQUENCE_EXCEPTION ||
         code == ErrorCode::UNKNOWN_WRITER_ID_EXCEPTION;
}

}  // namespace

Delivery::Delivery(Cluster& cluster, Finished finished)
    : cluster_(cluster),
      config_(cluster.config()),
      finished_(std::move(finished)),
      // Without sequences, only one batch at a time keeps the order.
      window_(config_.writer_enable_idempotence ? config_.writer_max_inflight_requests_per_bucket
                                                : 1),
      acks_(static_cast<int32_t>(ParseInteger(config_.writer_acks, -1, 1).value_or(-1))),
      links_(config_) {}

Deadline Delivery::DeadlineOf(const Batch& batch) const {
  return After(config_.operation_timeout_ms, batch.created);
}

void Delivery::Add(std::unique_ptr<Batch> batch) {
  batch->Encode();
  Lane& lane = batch->destination->lanes[batch->bucket];
  busy_.emplace(&lane, batch->destination);
  lane.queue.push_back(std::move(batch));
}

void Delivery::Step(Deadline until, int wake) {
  while (SendRound()) {
  }
  for (const auto& [lane, destination] : busy_) {
    if (lane->in_flight == 0) {
      until = std::min({until, lane->not_before, DeadlineOf(*lane->queue.front())});
    }
  }
  links_.Pump(until, wake);
  std::erase_if(busy_, [&](const auto& entry) {
    Settle(*entry.first);
    return entry.first->queue.empty();
  });
}

void Delivery::Settle(Lane& lane) {
  for (; !lane.queue.empty(); lane.queue.pop_front()) {
    Batch& batch = *lane.queue.front();
    if (!batch.finished && lane.in_flight == 0 && Steady::now() >= DeadlineOf(batch)) {
      batch.finished = true;
      const Fault last =
          batch.fault.value_or(Fault(ErrorCode::REQUEST_TIME_OUT, "it was not sent"));
      batch.fault = Failed(last.code, "a write to {} has passed operation_timeout_ms{}: {}",
                           batch.destination->placement.Name(),
                           batch.doubtful ? " and may have been stored" : "", last.message)
                        .error();
    }
    if (!batch.finished) break;
    // It has left a gap in the sequence. Stamped batches behind it find that out from the server.
    if (batch.fault && batch.stamped && (lane.queue.size() == 1 || !lane.queue[1]->stamped)) {
      lane.needs_new_writer = true;
    }
    if (lane.sent > 0) --lane.sent;
    finished_(batch);
  }
  if (lane.in_flight > 0) return;
  lane.stalled = false;
  lane.sent = 0;
  if (!std::exchange(lane.needs_new_writer, false)) return;
  if (writer_id_ == lane.next.writer) writer_id_.reset();
  lane.next = {};
  for (const std::unique_ptr<Batch>& batch : lane.queue) batch->stamped = false;
}

bool Delivery::SendRound() {
  std::map<std::pair<Endpoint, const Stream*>, std::vector<Part>> requests;
  const auto now = Steady::now();
  // What has failed for one bucket of a destination is not tried again for each of the others.
  std::map<const Destination*, Fault> unreachable;
  for (const auto& [lane, destination] : busy_) {
    while (lane->sent < lane->queue.size() && lane->queue[lane->sent]->finished) ++lane->sent;
    if (lane->stalled || now < lane->not_before ||
        lane->sent >= std::min(window_, lane->queue.size())) {
      continue;
    }
    Batch& batch = *lane->queue[lane->sent];
    const auto known = unreachable.find(destination.get());
    const Outcome<Endpoint> leader =
        known == unreachable.end() ? Prepare(*lane, batch) : std::unexpected(known->second);
    if (leader) {
      requests[{*leader, batch.stream.get()}].push_back({lane, &batch});
    } else {
      if (destination->stale) unreachable.emplace(destination.get(), leader.error());
      Fail(*lane, batch, leader.error(), false);
    }
  }
  for (const auto& [to, parts] : requests) {
    const Outcome<Link*> link = links_.To(to.first, AttemptDeadline(*parts.front().batch));
    for (std::span rest = parts; !rest.empty();) {
      size_t count = 1;
      for (size_t bytes = rest[0].batch->bytes.size(); count < rest.size(); ++count) {
        bytes += rest[count].batch->bytes.size();
        if (std::cmp_greater(bytes, config_.writer_request_max_size)) break;
      }
      for (const Part& part : rest.first(link ? 0 : count))
        Fail(*part.lane, *part.batch, link.error(), false);
      if (link) Send(**link, {std::from_range, rest.first(count)});
      rest = rest.subspan(count);
    }
  }
  return !requests.empty();
}

Deadline Delivery::AttemptDeadline(const Batch& batch) const {
  return std::min(DeadlineOf(batch), After(config_.request_timeout_ms));
}

Outcome<Endpoint> Delivery::Prepare(Lane& lane, Batch& batch) {
  Destination& destination = *batch.destination;
  Placement& placement = destination.placement;
  if (destination.stale) {
    placement = TRY(cluster_.Place(placement.owner, placement.table, AttemptDeadline(batch)));
    destination.stale = false;
  }
  Endpoint leader = TRY(placement.Leader(batch.bucket));
  if (batch.stamped || !config_.writer_enable_idempotence) return leader;
  if (lane.next.writer == WriterSequence::kNoWriter) {
    if (!writer_id_) {
      writer_id_ = TRY(ReadWriterId(
          TRY(cluster_.Call(leader, InitWriter(placement.owner.table), AttemptDeadline(batch)))));
    }
    lane.next = {*writer_id_, 0};
  }
  batch.Stamp(lane.next);
  lane.next.sequence = NextSequence(lane.next.sequence);
  return leader;
}

void Delivery::Send(Link& link, std::vector<Part> parts) {
  std::vector<WritePart> records;
  for (const auto& [lane, batch] : parts) {
    records.push_back({batch->destination->placement.Bucket(batch->bucket), batch->bytes});
    ++lane->sent;
    ++lane->in_flight;
  }
  const Batch& oldest =
      *std::ranges::min(parts, {}, [](const Part& part) { return part.batch->serial; }).batch;
  const auto timeout =
      static_cast<int32_t>(std::min<uint64_t>(config_.request_timeout_ms, INT32_MAX));
  Request request = Write({oldest.stream->keyed, oldest.stream->targets, acks_, timeout}, records);
  link.Send(std::move(request), AttemptDeadline(oldest),
            [this, parts = std::move(parts)](const Outcome<std::string>& reply) {
              Receive(parts, reply);
            });
}

void Delivery::Receive(std::span<const Part> parts, const Outcome<std::string>& reply) {
  const auto answers = reply.and_then(ReadWrite);
  std::map<std::pair<std::optional<PartitionId>, int32_t>, const Answer*> by_bucket;
  for (const Answer& answer : answers ? std::span(*answers) : std::span<const Answer>()) {
    by_bucket[{answer.partition, answer.bucket}] = &answer;
  }
  for (const auto& [lane, batch] : parts) {
    --lane->in_flight;
    const Answer* answer =
        by_bucket[{batch->destination->placement.owner.partition, batch->bucket}];
    if (!answer) {
      Fail(*lane, *batch,
           answers.error_or(Fault(ErrorCode::NETWORK_EXCEPTION, "the reply left it out")), true);
    } else if (answer->fault && answer->fault->code != ErrorCode::DUPLICATE_SEQUENCE_EXCEPTION) {
      Fail(*lane, *batch, *answer->fault, true);
    } else {
      batch->finished = true;
      batch->fault.reset();
      lane->failures = 0;
      if (answer->pressure > 0 && answer->pressure <= 1) {
        const auto most = static_cast<double>(
            std::min<uint64_t>(config_.writer_kv_backpressure_max_throttle_ms, INT32_MAX));
        lane->not_before = After(static_cast<uint64_t>(most * answer->pressure * answer->pressure));
      }
    }
  }
}

void Delivery::Fail(Lane& lane, Batch& batch, Fault fault, bool sent) {
  if (!std::exchange(lane.stalled, true)) lane.not_before = Backoff(lane.failures++);
  const int32_t code = fault.code;
  if (IsOutOfSequence(code)) {
    const auto first =
        std::ranges::find_if(lane.queue, [](const auto& each) { return !each->finished; });
    // Behind a batch that has not been stored yet, this is to be expected.
    if (first->get() != &batch) return;
    if (batch.doubtful) {
      batch.finished = true;
      fault.message = "the server no longer knows whether it has stored a write: " + fault.message;
    } else {
      lane.needs_new_writer = true;
    }
  } else if (fault.retriable()) {
    batch.doubtful = batch.doubtful || (sent && LeavesDoubt(code));
    batch.destination->stale = true;
    batch.finished = batch.retries++ >= config_.writer_retries;
  } else {
    batch.finished = true;
    lane.failures = 0;
    lane.not_before = {};
  }
  if (code == ErrorCode::PARTITION_NOT_EXISTS || code == ErrorCode::TABLE_NOT_EXIST) {
    batch.destination->dropped = true;
    // Should the same buckets turn up again, their new lanes must not repeat these sequences.
    writer_id_.reset();
  }
  batch.fault = std::move(fault);
}

}  // namespace freshet::client
