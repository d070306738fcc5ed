#include "write_buffer.h"

#include <sys/eventfd.h>
#include <unistd.h>

#include <boost/algorithm/string/predicate.hpp>
#include <system_error>

#include "delivery.h"

namespace freshet::client {
namespace {

constexpr size_t kMaxKeptFailures = 1000;

// What a batch takes before it has any rows.
size_t Overhead(const Stream& stream) {
  return sizeof(Batch) + (stream.keyed ? 0 : 128 * stream.columns->format.layout.nodes.size());
}

}  // namespace

WriteBuffer::WriteBuffer(std::shared_ptr<Cluster> cluster)
    : cluster_(std::move(cluster)),
      config_(cluster_->config()),
      sticky_(boost::iequals(config_.writer_bucket_no_key_assigner, "sticky")),
      wake_(eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)) {
  if (wake_ < 0) throw std::system_error(errno, std::generic_category(), "eventfd");
}

WriteBuffer::~WriteBuffer() {
  if (thread_.joinable()) {
    Lock lock(mutex_);
    stopping_ = true;
    SealAll();
    Wake();
    lock.unlock();
    thread_.join();
  }
  close(wake_);
}

void WriteBuffer::Wake() const { eventfd_write(wake_, 1); }

Done WriteBuffer::AwaitRoom(Lock& lock, size_t bytes) {
  const size_t limit = config_.writer_buffer_memory_size;
  if (bytes > limit || std::cmp_greater(bytes, config_.writer_request_max_size)) {
    return Failed(ErrorCode::RECORD_TOO_LARGE_EXCEPTION, "a row of {} bytes exceeds {}", bytes,
                  bytes > limit ? "writer_buffer_memory_size" : "writer_request_max_size");
  }
  if (used_ + bytes <= limit) return {};
  const bool room = progress_.wait_until(lock, After(config_.writer_buffer_wait_timeout_ms), [&] {
    if (used_ + bytes <= limit) return true;
    // While most of the buffer is on its way, the open batches may as well go on filling.
    if (open_bytes_ * 2 >= used_) SealAll();
    return false;
  });
  if (room) return {};
  return Failed(ErrorCode::REQUEST_TIME_OUT,
                "the write buffer has stayed full for writer_buffer_wait_timeout_ms");
}

Batch& WriteBuffer::Reserve(const std::shared_ptr<Stream>& stream,
                            const std::shared_ptr<Destination>& to, std::optional<int32_t> bucket,
                            size_t bytes) {
  const size_t most = std::min(config_.writer_batch_size, config_.writer_request_max_size);
  const auto takes_it = [&](const Batch* batch) {
    if (!batch) return false;
    if (batch->stream == stream && batch->charge + bytes <= most) return true;
    Seal(*batch);
    return false;
  };
  if (!bucket && (!sticky_ || !takes_it(to->open[to->turn])))
    to->turn = (to->turn + 1) % to->open.size();
  const int32_t index = bucket.value_or(to->turn);
  Batch*& batch = to->open[index];
  if (!takes_it(batch)) {
    if (!thread_.joinable()) thread_ = std::thread([this] { Run(); });
    if (open_.empty()) Wake();
    const uint64_t serial = next_serial_++;
    unfinished_.insert(serial);
    batch =
        (open_[serial] = std::make_unique<Batch>(stream, to, index, serial, Steady::now())).get();
    const TableFormat& format = stream->columns->format;
    if (stream->keyed) {
      batch->kv.emplace(format.schema_id);
    } else {
      batch->log.emplace(format, SIZE_MAX);
    }
    bytes += Overhead(*stream);
  }
  batch->charge += bytes;
  used_ += bytes;
  open_bytes_ += bytes;
  return *batch;
}

void WriteBuffer::Seal(const Batch& batch) {
  batch.destination->open[batch.bucket] = nullptr;
  open_bytes_ -= batch.charge;
  if (sealed_.empty()) Wake();
  sealed_.push_back(std::move(open_.extract(batch.serial).mapped()));
}

void WriteBuffer::SealAll() {
  while (!open_.empty()) Seal(*open_.begin()->second);
}

Done WriteBuffer::Wait(std::span<const std::shared_ptr<Ticket>> tickets) {
  Lock lock(mutex_);
  if (!std::ranges::all_of(tickets, &Ticket::settled)) SealAll();
  Done done;
  for (const std::shared_ptr<Ticket>& ticket : tickets) {
    progress_.wait(lock, [&] { return ticket->settled; });
    ticket->reported = true;
    if (done && ticket->fault) done = std::unexpected(*ticket->fault);
  }
  return done;
}

Done WriteBuffer::Flush(Stream& stream) {
  Lock lock(mutex_);
  SealAll();
  progress_.wait(
      lock, [&, end = next_serial_] { return unfinished_.empty() || *unfinished_.begin() >= end; });
  for (const std::shared_ptr<Ticket>& ticket : std::exchange(stream.failures, {})) {
    if (!ticket->reported) return std::unexpected(*ticket->fault);
  }
  return {};
}

void WriteBuffer::Finish(const Batch& batch) {
  const Lock lock(mutex_);
  *batch.ticket = {.settled = true, .fault = batch.fault};
  if (auto& failures = batch.stream->failures; batch.fault) {
    std::erase_if(failures, [](const auto& ticket) { return ticket->reported; });
    if (failures.size() < kMaxKeptFailures) failures.push_back(batch.ticket);
  }
  used_ -= batch.charge;
  unfinished_.erase(batch.serial);
  progress_.notify_all();
}

void WriteBuffer::Run() {
  Delivery delivery(*cluster_, [this](const Batch& batch) { Finish(batch); });
  const uint64_t linger = std::min<uint64_t>(std::max<int64_t>(config_.writer_batch_timeout_ms, 0),
                                             config_.operation_timeout_ms / 2);
  for (Lock lock(mutex_); !stopping_ || !unfinished_.empty(); lock.lock()) {
    Deadline until = Deadline::max();
    while (!open_.empty()) {
      const Batch& oldest = *open_.begin()->second;
      until = After(linger, oldest.created);
      if (until > Steady::now()) break;
      Seal(oldest);
    }
    eventfd_t ignored = 0;
    eventfd_read(wake_, &ignored);
    // Sending starts before a long backlog has all been compressed.
    std::vector<std::unique_ptr<Batch>> taken;
    for (size_t bytes = 0; !sealed_.empty() && std::cmp_less(bytes, config_.writer_batch_size);
         sealed_.pop_front()) {
      bytes += taken.emplace_back(std::move(sealed_.front()))->charge;
    }
    if (!sealed_.empty()) until = Steady::now();
    lock.unlock();
    for (std::unique_ptr<Batch>& batch : taken) delivery.Add(std::move(batch));
    delivery.Step(until, wake_);
  }
}

}  // namespace freshet::client
