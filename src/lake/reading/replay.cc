#include "lake/reading/replay.h"

#include "format/batch_records.h"
#include "lake/guarded.h"
#include "lake/reading/log_window.h"

namespace freshet {
namespace {

using namespace std::chrono_literals;
using std::chrono::steady_clock;

constexpr Millis kIdleTime = 5s;
constexpr Millis kErrorTime = 1s;
constexpr size_t kMaxWaiting = 4096;

class StringSource final : public BatchSource {
 public:
  explicit StringSource(std::string_view batch) : batch_(batch) {}
  Result<std::string_view> Read(size_t position, size_t size) override {
    return batch_.substr(position, size);
  }

 private:
  std::string_view batch_;
};

Result<ScanResult> Cut(std::string_view batches, const Table& table, Offset from,
                       const ScanOptions& options) {
  ScanResult result{.end = from};
  for (const auto& [header, bytes] : TRY(SplitBatches(batches))) {
    if (header.end() <= from) continue;
    const size_t before = result.built.size();
    if (StringSource source(bytes); options.projection) {
      TRY(options.projection->Append(header, table.format.layout, source, result.built));
    } else {
      result.built += bytes;
    }
    if (result.built.size() > options.max_bytes && (before > 0 || !options.at_least_one)) {
      result.built.resize(before);
      break;
    }
    result.end = header.end();
  }
  return result;
}

}  // namespace

Offset Replay::Earliest(const BucketReader& bucket, Offset log_start) {
  const bool in_lake = !bucket.keyed() && bucket.tiered() > Offset{} &&
                       !bucket.table()->info->options.tiering.id.empty();
  return in_lake ? Offset{} : log_start;
}

Result<ScanResult> Replay::Read(const std::shared_ptr<BucketReader>& bucket, Offset from,
                                const ScanOptions& options, const std::weak_ptr<Watcher>& watcher) {
  const Key key(bucket->id().storage(), from);
  const MutexLock lock(mutex_);
  auto found = windows_.upper_bound(key);
  if (found == windows_.begin() || (--found)->first.first != key.first ||
      (found->first != key && found->second.end <= from)) {
    if (queue_.size() >= kMaxWaiting) return ScanResult{.end = from};
    found = windows_.emplace(key, Window{bucket}).first;
    queue_.push_back(key);
    asked_.notify_one();
    if (!thread_.joinable()) thread_ = std::jthread([this] { Work(); });
  }
  Window& window = found->second;
  if (!window.batches) {
    std::erase_if(window.watchers, [](const auto& other) { return other.expired(); });
    window.watchers.push_back(watcher);
    return ScanResult{.end = from};
  }
  if (!*window.batches) return std::unexpected(window.batches->error());
  window.used = steady_clock::now();
  ScanResult result = TRY(Cut(**window.batches, *window.table, from, options));
  if (result.end == window.end) {
    windows_.erase(found);
    asked_.notify_one();
  }
  return result;
}

bool Replay::MakeRoom() {
  const Time now = steady_clock::now();
  size_t bytes = 0;
  std::erase_if(windows_, [&](const auto& entry) {
    const Window& window = entry.second;
    if (!window.batches) return false;
    if (now - window.used > (*window.batches ? kIdleTime : kErrorTime)) return true;
    if (*window.batches) bytes += (*window.batches)->size();
    return false;
  });
  return bytes < 2 * buffer_bytes_;
}

void Replay::Work() {
  MutexLock lock(mutex_);
  while (!stop_.stop_requested()) {
    if (!asked_.wait_for(lock, stop_, kErrorTime / 4,
                         [&]() REQUIRES(mutex_) { return MakeRoom() && !queue_.empty(); }))
      continue;
    const Key key = queue_.front();
    queue_.pop_front();
    // Nobody removes a window that has no batches yet.
    Window& window = windows_.at(key);
    lock.Unlock();
    auto borrowed = row_keeper_.Borrow(3 * buffer_bytes_);
    Result<LogWindow> read = Guarded([&]() -> Result<LogWindow> {
      // In this order, the table has every column of the rows before `end`, and the lake every row.
      const Offset end = TRY(window.bucket->Bounds()).begin;
      window.table = window.bucket->table();
      const auto state = TRY(LakeState::Load(catalog_, tables_, records_, window.table->info));
      const LakeBucket source = TRY(LakeBucket::Of(catalog_, *state, *window.bucket));
      return source.Read(*window.table, {key.second, end}, buffer_bytes_);
    });
    borrowed->Set(read ? std::ssize(read->batches) : 0);
    lock.Relock();
    window.end = read ? read->end : key.second;
    window.batches =
        std::move(read).transform([](LogWindow&& whole) { return std::move(whole.batches); });
    window.used = steady_clock::now();
    window.borrowed = std::move(borrowed);
    for (const auto& weak : std::exchange(window.watchers, {})) {
      if (const auto watcher = weak.lock()) (*watcher)();
    }
  }
}

Result<Offset> Replay::FindTime(const BucketReader& bucket, Timestamp time, Offset end) {
  return Guarded([&]() -> Result<Offset> {
    const auto state = TRY(LakeState::Load(catalog_, tables_, records_, bucket.table()->info));
    return TRY(LakeBucket::Of(catalog_, *state, bucket)).FindTime(time, end);
  });
}

}  // namespace freshet
