#include "stream/progress.h"

#include "catalog/stored_value.h"

namespace freshet::stream {
namespace {

// Version 2 may name a prepared transaction.
constexpr uint32_t kProgressVersion = 2;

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
      if (!in.rest().empty()) saved.prepared = static_cast<int64_t>(in.Varint());
    }));
  }
  return saved;
}

Marker ProgressMarker::Make(const Saved& saved) const {
  std::string value = NewValue(kProgressVersion);
  Write(saved.confirmed, value);
  if (saved.pending) Write(*saved.pending, value);
  if (saved.prepared) PutVarint(value, *saved.prepared);
  return {key_, std::move(value)};
}

Status ProgressMarker::Save(const Saved& saved, std::span<const Part> state) {
  TRY(writer_.Add(state));
  return writer_.Commit({Make(saved)});
}

Result<int64_t> ProgressMarker::Prepare(Saved saved, std::span<const Part> state) {
  TRY(writer_.Add(state));
  saved.prepared = TRY(writer_.Open())->id();
  TRY(writer_.Prepare({Make(saved)}));
  return *saved.prepared;
}

Status ProgressMarker::Decide(int64_t prepared, bool commit, const Progress& progress) {
  return writer_.Decide(prepared, commit, {Make({progress})});
}

Status ProgressMarker::Remove() {
  // A damaged marker can be removed too.
  if (const Result<Saved> saved = Load(); saved && saved->prepared)
    TRY(Decide(*saved->prepared, false, saved->confirmed));
  return transactions_.CommitMarkers({{key_}});
}

}  // namespace freshet::stream
