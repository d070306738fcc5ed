#include "table/write_gate.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace freshet {
namespace {

constexpr uint64_t kMaxReserve = uint64_t{256} << 20;
constexpr uint64_t kMaxAllowance = uint64_t{64} << 20;

}  // namespace

Status WriteGate::Admit(uint64_t bytes) {
  const MutexLock lock(mutex_);
  if (closed_) return std::unexpected(*closed_);
  if (bytes >= allowance_) {
    const auto settings = settings_.Get();
    const DiskSpace space = TRY(disk_.Space(settings->data_dir));
    const auto by_ratio = static_cast<uint64_t>(static_cast<double>(space.total_bytes) *
                                                (1 - settings->disk_write_limit_ratio));
    const uint64_t reserve = std::max(std::min(kMaxReserve, space.total_bytes / 20), by_ratio);
    if (space.free_bytes <= reserve + bytes) {
      return Fail(Errc::kDiskFull,
                  "the disk of {} is full: {} bytes are free, and writes stop at {}",
                  settings->data_dir, space.free_bytes, reserve);
    }
    // A write can take more room than its size, in the journal and as a changelog.
    allowance_ = bytes + std::min((space.free_bytes - reserve - bytes) / 4, kMaxAllowance);
  }
  allowance_ -= bytes;
  return {};
}

void WriteGate::Remeasure() {
  const MutexLock lock(mutex_);
  allowance_ = 0;
}

Error WriteGate::Close(const Error& cause) {
  const MutexLock lock(mutex_);
  if (!closed_) {
    closed_ = Fail(Errc::kIo, "writes are refused until a restart, because the disk failed: {}",
                   cause.message)
                  .error();
    spdlog::error("{}", closed_->message);
  }
  return *closed_;
}

Status WriteGate::CheckOpen() const {
  const MutexLock lock(mutex_);
  if (closed_) return std::unexpected(*closed_);
  return {};
}

}  // namespace freshet
