#include "cdc/mysql/events.h"

#include "base/crash_note.h"

#include <arrow/util/crc32.h>
#include <zstd.h>

#include <random>

namespace freshet::cdc::mysql {
namespace {

constexpr uint8_t kDumpFile = 0x12;
constexpr uint8_t kDumpGtids = 0x1E;
constexpr size_t kAheadBytes = 1 << 20;
// The server is asked for a heartbeat every second.
constexpr std::chrono::seconds kLongestSilence{60};

// Those that a server gives its own replicas are seldom above a billion.
uint32_t ServerIdOf(const Spec& spec) {
  return spec.server_id.value_or(std::random_device()() | 1U << 31);
}

std::unexpected<Error> Damaged() {
  return Fail(Errc::kDamaged, "an event of the binlog is damaged");
}

}  // namespace

uint64_t TakePacked(ByteReader& in) {
  uint64_t number = in.Get<uint8_t>();
  if (number < 252) return number;
  const std::string_view bytes = in.Take(number < 254 ? number - 250 : 8);
  number = 0;
  bytes.copy(reinterpret_cast<char*>(&number), sizeof(number));
  return number;
}

Gtid Event::gtid() const {
  ByteReader in = body();
  in.Take(1);
  return {in.Get<std::array<char, 16>>(), in.Get<int64_t>()};
}

Timestamp Event::commit_time() const {
  ByteReader in = body();
  in.Take(42);
  // Seven bytes of microseconds, whose top bit is a flag.
  return Timestamp(Millis((in.Get<uint64_t>() & ((uint64_t{1} << 55) - 1)) / 1000));
}

Result<std::unique_ptr<Events>> Events::Open(const Spec& spec, const std::stop_token& stop,
                                             const Request& request) {
  auto events = std::make_unique<Events>();
  events->to_end_ = request.to_end;
  events->connection_ = TRY(Connection::Open(spec, stop));
  TRY(events->connection_->Run(
      "SET @source_binlog_checksum = 'NONE', @master_binlog_checksum = 'NONE', "
      "@source_heartbeat_period = 1000000000, @master_heartbeat_period = 1000000000"));
  constexpr uint32_t kFirstEvent = 4;
  std::string payload;
  if (!request.file.empty()) Put<uint32_t>(payload, kFirstEvent);
  Put<uint16_t>(payload, request.to_end ? 1 : 0);
  Put<uint32_t>(payload, ServerIdOf(spec));
  payload += request.file;
  if (request.file.empty()) {
    const std::string gtids = request.after.Encode();
    Put<uint32_t>(payload, 0);
    Put<uint64_t>(payload, kFirstEvent);
    Put<uint32_t>(payload, gtids.size());
    payload += gtids;
  }
  TRY(events->connection_->Command(request.file.empty() ? kDumpGtids : kDumpFile, payload));
  events->thread_ =
      std::jthread([&self = *events, job = JobScope::Current()](const std::stop_token& own) {
        const JobScope scope(job);
        self.ReadAhead(own);
      });
  return events;
}

Events::~Events() {
  if (connection_) connection_->Interrupt();
}

void Events::ReadAhead(const std::stop_token& stop) {
  for (;;) {
    const Result<std::string_view> packet = connection_->Packet();
    MutexLock lock(mutex_);
    if (arrived_.empty()) changed_.notify_all();
    if (!packet || !packet->starts_with('\0')) {
      outcome_ = packet.transform([](auto) {});
      return;
    }
    PutSized(arrived_, packet->substr(1));
    if (arrived_.size() >= kAheadBytes &&
        !changed_.wait(lock, stop, [&] { return mutex_.AssumeHeld(), arrived_.empty(); }))
      return;
  }
}

Result<std::optional<Event>> Events::Next(Millis wait) {
  if (unread_.rest().empty()) {
    MutexLock lock(mutex_);
    changed_.wait_for(lock, wait,
                      [&] { return mutex_.AssumeHeld(), !arrived_.empty() || outcome_; });
    const auto now = std::chrono::steady_clock::now();
    if (arrived_.empty()) {
      if (outcome_) TRY(*outcome_);
      ended_ = outcome_.has_value();
      if (ended_ && !to_end_) return Fail(Errc::kBusy, "MySQL has ended the binlog");
      if (now - heard_ > kLongestSilence)
        return Fail(Errc::kBusy, "MySQL has been silent for {}", kLongestSilence);
      return std::nullopt;
    }
    heard_ = now;
    taken_.clear();
    if (taken_.capacity() > 4 * kAheadBytes) taken_.shrink_to_fit();
    std::swap(taken_, arrived_);
    unread_ = ByteReader(taken_);
    changed_.notify_all();
  }
  Event event{unread_.Sized()};
  constexpr size_t kChecksumBytes = sizeof(uint32_t);
  if (event.bytes.size() < Event::kHeaderBytes + (checksums_ ? kChecksumBytes : 0))
    return Damaged();
  if (event.type() == Event::Type::kFormat) {
    checksums_ = event.bytes[event.bytes.size() - kChecksumBytes - 1] == 1;
  } else if (checksums_ && event.type() != Event::Type::kRotate &&
             event.type() != Event::Type::kHeartbeat) {
    event.bytes.remove_suffix(kChecksumBytes);
    if (arrow::internal::crc32(0, event.bytes.begin(), event.bytes.size()) !=
        Load<uint32_t>(event.bytes.end()))
      return Damaged();
  }
  return event;
}

Status Decompress(const Event& event, const std::function<Status(const Event&)>& visit) {
  constexpr uint64_t kMethodField = 2;
  ByteReader in = event.body();
  for (uint64_t field = TakePacked(in); field != 0; field = TakePacked(in)) {
    const std::string_view value = in.Take(TakePacked(in));
    if (field == kMethodField && !value.starts_with('\0'))
      return Fail(Errc::kUnsupported, "a transaction is compressed with another method than zstd");
  }
  const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                     ZSTD_freeDCtx);
  ZSTD_inBuffer input{in.rest().begin(), in.rest().size(), 0};
  std::string bytes;
  // Returns whether `bytes` could be made that long.
  const auto fill = [&](size_t size) {
    const size_t had = bytes.size();
    bytes.resize(size);
    for (ZSTD_outBuffer output{bytes.data(), size, had}; output.pos < size;) {
      const size_t before = output.pos + input.pos;
      if (ZSTD_isError(ZSTD_decompressStream(context.get(), &output, &input)) != 0 ||
          output.pos + input.pos == before)
        return bytes.resize(output.pos), false;
    }
    return true;
  };
  for (; fill(Event::kHeaderBytes); bytes.clear()) {
    const uint32_t size = Event{bytes}.size();
    if (size < Event::kHeaderBytes || size > 1U << 30 || !fill(size) ||
        Event{bytes}.type() == Event::Type::kCompressed)
      return Damaged();
    TRY(visit({bytes}));
  }
  return bytes.empty() && input.pos == input.size ? Status() : Damaged();
}

}  // namespace freshet::cdc::mysql
