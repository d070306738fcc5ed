#include "cluster/transactions/submission.h"

namespace freshet::cluster {
namespace {

constexpr size_t kChunkBytes = 4 << 20;

Status Upload(Calls::PeerSession& peer_session, const Staging& parts, pb::Staged& staged) {
  pb::Chunk chunk;
  size_t bytes = 0;
  const auto flush = [&]() -> Status {
    if (chunk.parts().empty()) return {};
    const auto offsets = TRY(peer_session.Ask<pb::Range>("stage", chunk));
    staged.mutable_offsets()->set_end(offsets.end());
    chunk.Clear();
    bytes = 0;
    return {};
  };
  TRY(parts.Read([&](const Staging::Staged& part) {
    Fill(*chunk.add_parts(), part);
    bytes += part.batch.size();
    return bytes < kChunkBytes ? Status() : flush();
  }));
  staged.set_size(parts.bytes());
  return flush();
}

}  // namespace

void Fill(pb::Part& part, const Staging::Staged& staged) {
  part.set_number(staged.number);
  part.set_target(static_cast<int32_t>(staged.target));
  part.set_batch(staged.batch);
  part.set_deletes(staged.deletes);
}

Status Submit(Calls& calls, int64_t transaction, const Staging* upload,
              const CommitmentMaker& make) {
  pb::Opening opening;
  opening.set_transaction(transaction);
  const Status outcome = calls.Persist([&]() -> Status {
    Calls::PeerSession peer_session(calls, TRY(calls.LeaderOf(kCommitBucket)));
    const auto opened = TRY(peer_session.Ask<pb::Opened>("open", opening));
    opening.clear_since();
    if (opened.committed()) return {};
    pb::Staged staged;
    staged.set_transaction(transaction);
    staged.mutable_offsets()->set_begin(opened.end());
    staged.mutable_offsets()->set_end(opened.end());
    if (upload) TRY(Upload(peer_session, *upload, staged));
    const auto committed = peer_session.Ask<pb::Nothing>("commit", make(staged));
    if (!committed && committed.error().code == Errc::kNotLeader)
      opening.set_since(staged.offsets().end());
    return committed.transform([](const pb::Nothing&) {});
  });
  if (outcome || !opening.has_since() || outcome.error().code == Errc::kUnfinished) return outcome;
  return Fail(Errc::kIo, "the write may have been committed or not: {}", outcome.error().message);
}

}  // namespace freshet::cluster
