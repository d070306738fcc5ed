#include "cluster/transactions/delivery.h"

#include <ranges>

#include "cluster/remote/messages.h"
#include "table/merge_check.h"

namespace freshet::cluster {
namespace {

constexpr size_t kFlushedBytes = 4 << 20;

}  // namespace

Status Delivery::Survey(pb::Record& record, bool forced) {
  std::map<BucketId, std::optional<int64_t>> ends;
  for (const pb::Target& target : record.targets()) ends[IdOf(target.bucket())];
  const auto ask = [&](ServerId server, const std::vector<BucketId>& ids) -> Status {
    pb::BucketsRequest request = RequestFor(ids);
    request.set_writing(true);
    if (!forced) request.set_room(record.staged().size() * ids.size() / ends.size());
    const auto bounds =
        TRY(Calls::PeerSession(calls_, server).Ask<pb::Ranges>("bounds", request, patience_.go_on));
    for (const auto& [id, range] : std::views::zip(ids, bounds.ranges())) ends.at(id) = range.end();
    return {};
  };
  TRY(calls_.AtLeaders(ends | std::views::keys | std::ranges::to<std::vector>(), ask, patience_));
  for (pb::Target& target : *record.mutable_targets()) {
    TRY(calls_.context.node.buckets().CheckExists(IdOf(target.bucket())));
    target.set_floor(ends.at(IdOf(target.bucket())).value_or(0));
  }
  return {};
}

bool Delivery::NeedsFence(const pb::Record& record) const {
  Node& node = calls_.context.node;
  const uint64_t bytes = record.staged().size() + record.ByteSizeLong();
  return std::ranges::any_of(record.targets(), [&](const pb::Target& target) {
    if (target.has_read_before()) return true;
    if (IsInternal(IdOf(target.bucket()))) return false;
    const auto table = node.catalog().GetTable(IdOf(target.bucket()).table);
    return table &&
           MergeCheck::IsNeeded(node.storage(), **table, static_cast<MergeMode>(target.merge()),
                                bytes, record.targets_size());
  });
}

Status Delivery::Fence(const pb::Record& record) { return Send(std::array{&record}, true); }

Status Delivery::Apply(std::span<const pb::Record* const> records) { return Send(records, false); }

Status Delivery::Send(std::span<const pb::Record* const> records, bool fencing) {
  size_t bytes = 0;
  for (const pb::Record* record : records) {
    TRY(log_.VisitParts(*record, [&](const pb::Part& part) -> Status {
      const pb::Target& target = record->targets(part.target());
      const BucketId bucket = IdOf(target.bucket());
      if (fencing && IsInternal(bucket)) return {};
      pb::Pieces::Piece& piece = waiting_[bucket].emplace_back();
      piece.set_transaction(record->id());
      piece.set_time(record->time());
      *piece.mutable_target() = target;
      piece.mutable_target()->set_floor(std::max(target.floor(), floors_[{record->id(), bucket}]));
      *piece.mutable_part() = part;
      bytes += part.batch().size();
      if (bytes < kFlushedBytes) return {};
      bytes = 0;
      return Flush(fencing);
    }));
  }
  return Flush(fencing);
}

Status Delivery::Flush(bool fencing) {
  const auto sent = std::exchange(waiting_, {});
  const auto ask = [&](ServerId server, const std::vector<BucketId>& ids) -> Status {
    pb::Pieces request;
    request.set_epoch(log_.epoch());
    request.set_again(again);
    for (const BucketId& id : ids)
      request.mutable_pieces()->Add(sent.at(id).begin(), sent.at(id).end());
    std::unique_lock lock(mutex_);
    std::unique_ptr<Calls::PeerSession> peer_session =
        fencing ? std::move(fences_[server]) : nullptr;
    lock.unlock();
    if (!peer_session) peer_session = std::make_unique<Calls::PeerSession>(calls_, server);
    const auto applied =
        TRY(peer_session->Ask<pb::Applied>(fencing ? "fence" : "apply", request, patience_.go_on));
    lock.lock();
    if (fencing) fences_[server] = std::move(peer_session);
    for (const auto& [piece, floor] : std::views::zip(request.pieces(), applied.floors()))
      floors_[{piece.transaction(), IdOf(piece.target().bucket())}] = floor;
    lost.insert(applied.lost().begin(), applied.lost().end());
    return {};
  };
  return calls_.AtLeaders(sent | std::views::keys | std::ranges::to<std::vector>(), ask, patience_);
}

}  // namespace freshet::cluster
