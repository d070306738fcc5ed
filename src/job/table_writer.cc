#include "job/table_writer.h"

namespace freshet::job {

Result<Transaction*> TableWriter::OpenLocked() {
  if (!open_) open_ = TRY(transactions_.Begin());
  return open_.get();
}

Result<Transaction*> TableWriter::Open() {
  const MutexLock lock(mutex_);
  return OpenLocked();
}

Status TableWriter::Add(std::span<const Part> parts) {
  const MutexLock lock(mutex_);
  for (const Part& part : parts) TRY(TRY(OpenLocked())->Add(part));
  return {};
}

Result<std::unique_ptr<Transaction>> TableWriter::Close(std::vector<Marker> markers) {
  const MutexLock lock(mutex_);
  TRY(OpenLocked());
  open_->markers = std::move(markers);
  open_->expected = claim_;
  return std::move(open_);
}

Status TableWriter::Commit(std::vector<Marker> markers) {
  return transactions_.Commit(*TRY(Close(std::move(markers))));
}

Status TableWriter::Prepare(std::vector<Marker> markers) {
  return transactions_.Prepare(*TRY(Close(std::move(markers))), Timestamp::max());
}

Status TableWriter::Decide(int64_t prepared, bool commit, std::vector<Marker> markers) {
  const auto transaction = TRY(transactions_.Resume(prepared));
  if (!transaction) return Fail(Errc::kConflict, "another node has ended the job's transaction");
  transaction->markers.append_range(std::move(markers));
  transaction->expected.append_range(claim_);
  return commit ? transactions_.Commit(*transaction) : transactions_.Abort(*transaction);
}

}  // namespace freshet::job
