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

void ProgressMarker::AddTo(Transaction& transaction, const Saved& saved) const {
  transaction.markers.push_back(Make(saved));
  transaction.expected.append_range(claim_);
}

Result<std::unique_ptr<Transaction>> ProgressMarker::Begin(std::span<const Part> state) {
  auto transaction = TRY(transactions_.Begin());
  for (const Part& part : state) TRY(transaction->Add(part));
  return transaction;
}

Status ProgressMarker::Save(const Saved& saved, std::span<const Part> state) {
  const auto transaction = TRY(Begin(state));
  AddTo(*transaction, saved);
  return transactions_.Commit(*transaction);
}

Result<int64_t> ProgressMarker::Prepare(Saved saved, std::span<const Part> state) {
  const auto transaction = TRY(Begin(state));
  saved.prepared = transaction->id();
  AddTo(*transaction, saved);
  TRY(transactions_.Prepare(*transaction, Timestamp::max()));
  return transaction->id();
}

Status ProgressMarker::Decide(int64_t prepared, bool commit, const Progress& progress) {
  const auto transaction = TRY(transactions_.Resume(prepared));
  if (!transaction) return Fail(Errc::kConflict, "another node has ended the query's transaction");
  AddTo(*transaction, {progress});
  return commit ? transactions_.Commit(*transaction) : transactions_.Abort(*transaction);
}

Status ProgressMarker::Remove() {
  // A damaged marker can be removed too.
  if (const Result<Saved> saved = Load(); saved && saved->prepared)
    TRY(Decide(*saved->prepared, false, saved->confirmed));
  return transactions_.CommitMarkers({{key_}});
}

}  // namespace freshet::stream
