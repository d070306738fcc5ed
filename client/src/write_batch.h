#pragma once

#include <atomic>
#include <deque>
#include <memory>
#include <optional>

#include "cluster.h"
#include "columns.h"
#include "format/batch_records.h"
#include "format/kv_batch.h"

// What passes from the write buffer to the thread that delivers it.
namespace freshet::client {

// The fate of one batch. The buffer's lock guards it.
struct Ticket {
  bool settled = false;
  bool reported = false;
  std::optional<Fault> fault;
};

// What the batches of one writer have in common.
struct Stream {
  std::shared_ptr<const Columns> columns;
  bool keyed = false;
  std::vector<int32_t> targets;
  std::vector<std::shared_ptr<Ticket>> failures;  // The buffer's lock guards it.
};

struct Destination;

struct Batch {
  // Ends the building, which compresses.
  void Encode() {
    bytes = log ? std::string(log->Finish({}).second) : std::move(*kv).Finish({});
    log.reset();
    kv.reset();
  }

  void Stamp(WriterSequence from) {
    stamped = true;
    if (stream->keyed) {
      KvBatchBuilder::Restamp(bytes, from);
    } else {
      BatchHeader header = *BatchHeader::Parse(bytes);
      header.from = from;
      header.Seal(bytes);
    }
  }

  std::shared_ptr<Stream> stream;
  std::shared_ptr<Destination> destination;
  int32_t bucket = 0;
  uint64_t serial = 0;
  Deadline created;
  size_t charge = 0;  // What it counts for in the buffer.
  std::shared_ptr<Ticket> ticket = std::make_shared<Ticket>();
  std::optional<BatchBuilder> log;
  std::optional<KvBatchBuilder> kv;

  std::string bytes;
  bool stamped = false;
  bool doubtful = false;  // An attempt may have stored it.
  bool finished = false;
  int64_t retries = 0;
  std::optional<Fault> fault;  // Of the last attempt.
};

// One bucket's batches on their way.
struct Lane {
  std::deque<std::unique_ptr<Batch>> queue;
  size_t sent = 0;  // How many of those, from the front, have been sent in this round.
  size_t in_flight = 0;
  // After a failure nothing is sent until all have answered. Then a new round starts from the
  // front.
  bool stalled = false;
  bool needs_new_writer = false;
  int64_t failures = 0;
  Deadline not_before;
  WriterSequence next;
};

// A table that has no partitions, or one partition.
struct Destination {
  explicit Destination(Placement placed)
      : open(placed.leaders.size()), placement(std::move(placed)) {}

  std::atomic<bool> dropped = false;

  // The buffer's lock guards these.
  std::vector<Batch*> open;  // For each bucket, the batch that takes rows, if any.
  size_t turn = 0;           // The bucket for rows without a key.

  // These are the delivering thread's.
  Placement placement;
  bool stale = false;
  std::map<int32_t, Lane> lanes;
};

}  // namespace freshet::client
