#include "stream/progress.h"

#include "catalog/stored_value.h"

namespace freshet::stream {
namespace {

constexpr uint32_t kProgressVersion = 1;

void Write(const Progress& progress, std::string& out) {
  for (const int64_t number : {progress.sequence, progress.counts.read, progress.counts.written,
                               progress.counts.skipped, std::ssize(progress.positions)})
    PutVarint(out, number);
  for (const auto& [partition, offset] : progress.positions) {
    for (const int64_t number : {partition.owner, int64_t{partition.bucket}, format_as(offset)})
      PutVarint(out, number);
  }
}

Progress Read(ByteReader& in) {
  const auto next = [&] { return static_cast<int64_t>(in.Varint()); };
  Progress progress{.sequence = next()};
  progress.counts = {next(), next(), next()};
  for (int64_t left = next(); left > 0 && in.ok(); --left) {
    const StorageId partition{next(), static_cast<int32_t>(next())};
    progress.positions[partition] = Offset{next()};
  }
  return progress;
}

}  // namespace

Result<ProgressMarker::Saved> ProgressMarker::Load() const {
  Saved saved{{start_}};
  if (const std::optional<std::string> stored = TRY(transactions_.FindMarker(key_))) {
    TRY(ReadValue("a stream query's progress", kProgressVersion, *stored, [&](ByteReader& in) {
      saved.confirmed = Read(in);
      if (!in.rest().empty()) saved.pending = Read(in);
    }));
  }
  return saved;
}

Marker ProgressMarker::Make(const Saved& saved) const {
  std::string value = NewValue(kProgressVersion);
  Write(saved.confirmed, value);
  if (saved.pending) Write(*saved.pending, value);
  return {key_, std::move(value)};
}

void ProgressMarker::AddTo(Transaction& transaction, const Saved& saved) const {
  transaction.markers.push_back(Make(saved));
  transaction.expected = claim_;
}

}  // namespace freshet::stream
