// What the leader of a bucket does with the parts of transactions.

#include <ranges>

#include "cluster/remote/messages.h"
#include "cluster/transactions/delivery.h"
#include "table/merge_check.h"

namespace freshet::cluster {
namespace {

using Piece = pb::Pieces::Piece;

class Applier {
 public:
  explicit Applier(Calls& calls) : calls_(calls), node_(calls.context.node) {}

  Status Apply(const pb::Pieces& request, pb::Applied& response) {
    const auto layout = calls_.context.layout.Get();
    const Placement* commits = layout->FindPlacement(kCommitBucket.storage());
    if (!commits || commits->epoch != request.epoch())
      return Fail(Errc::kNotLeader, "the commit log has been taken over");
    const int32_t min_in_sync = node_.storage().live.Get()->min_in_sync;
    const auto same_bucket = [](const Piece& a, const Piece& b) {
      return IdOf(a.target().bucket()) == IdOf(b.target().bucket());
    };
    std::vector<LedBucket> written;
    for (const auto& pieces : request.pieces() | std::views::chunk_by(same_bucket)) {
      const auto bucket = TRY(calls_.FindReplica(IdOf(pieces.front().target().bucket())));
      const LedBucket led{bucket, TRY(bucket->CheckServing())};
      const bool wrote = TRY(Write(led, pieces, min_in_sync, response));
      const Bucket::Progress log = bucket->progress();
      if (wrote || !request.again() || log.committed < log.end ||
          bucket->CheckServing() != led.epoch)
        written.push_back(led);
    }
    TRY(AwaitReplication(node_, written, min_in_sync));
    node_.row_keeper().MakeRoom();
    return {};
  }

 private:
  // The last part of each transaction that the log has from that offset on, committed or not.
  static Result<std::map<int64_t, int32_t>> FindHeld(Bucket& bucket, Offset floor) {
    std::map<int64_t, int32_t> held;
    const auto pin = bucket.Pin();
    const Bucket::Progress log = bucket.progress();
    TRY(bucket.Visit({std::max(floor, log.start), log.end}, Annotations::kRead,
                     [&](LoggedBatch& batch) {
                       if (batch.annotation().transaction != 0)
                         held[batch.annotation().transaction] = batch.annotation().part;
                       return true;
                     }));
    return held;
  }

  // Returns whether the log lacked any.
  Result<bool> Write(const LedBucket& led, const auto& pieces, int32_t min_in_sync,
                     pb::Applied& response) {
    Bucket& bucket = *led.bucket;
    const StorageId id = bucket.id().storage();
    // The same parts may come twice at once, by a connection that was given up and by the next.
    const std::scoped_lock lock(writing_[(id.owner * 31 + id.bucket) % writing_.size()]);
    const auto floor_of = [](const Piece& piece) { return Offset{piece.target().floor()}; };
    const auto held =
        TRY(FindHeld(bucket, std::ranges::min(pieces | std::views::transform(floor_of))));
    const auto has = [&](const Piece& piece) {
      return held.contains(piece.transaction()) &&
             held.at(piece.transaction()) >= piece.part().number();
    };
    const bool lacks = !std::ranges::all_of(pieces, has);
    if (lacks) TRY(bucket.CheckServing(min_in_sync));
    for (const Piece& piece : pieces) {
      if (has(piece)) continue;
      const std::vector<int32_t> columns(std::from_range, piece.target().columns());
      const Status applied = bucket.Apply(
          piece.part().batch(),
          {columns, static_cast<MergeMode>(piece.target().merge()), piece.part().deletes()},
          {piece.transaction(), piece.part().number(), Timestamp(Millis(piece.time())), led.epoch});
      using enum Errc;
      if (applied) continue;
      if (!bucket.CheckOnline() ||
          std::ranges::contains(std::array{kDiskFull, kIo, kNotLeader, kBusy},
                                applied.error().code))
        return std::unexpected(applied.error());
      // Another replica has sound keys.
      if (applied.error().code == kDamaged && bucket.CheckServing(2)) {
        bucket.Condemn(applied.error());
        return Fail(kNotLeader, "{}", applied.error().message);
      }
      (*response.mutable_lost())[piece.transaction()] = applied.error().message;
    }
    // Of an earlier attempt's parts, more may follow these.
    const Offset end = bucket.progress().end;
    for (const Piece& piece : pieces)
      response.add_floors(std::to_underlying(has(piece) ? floor_of(piece) : end));
    return lacks;
  }

  Calls& calls_;
  Node& node_;
  std::array<std::mutex, 64> writing_;
};

Status FenceRows(Calls& calls, const pb::Pieces& request, pb::Applied& /*response*/,
                 Calls::Held& held) {
  struct Fenced {
    explicit Fenced(Storage& storage) : merges(storage) {}

    std::map<std::shared_ptr<Bucket>, Bucket::Hold> fences;
    MergeCheck merges;
  };
  if (!held) held = std::make_shared<Fenced>(calls.context.node.storage());
  Fenced& fenced = *static_cast<Fenced*>(held.get());
  for (const Piece& piece : request.pieces()) {
    const pb::Target& target = piece.target();
    const auto bucket = TRY(calls.FindLed(IdOf(target.bucket())));
    fenced.fences[bucket] = bucket->Fence();
    if (target.has_read_before())
      TRY(CheckUnchanged(*bucket, piece.part().batch(), Offset{target.read_before()}));
    const std::vector<int32_t> columns(std::from_range, target.columns());
    TRY(fenced.merges.Add(
        *bucket, piece.part().batch(),
        {columns, static_cast<MergeMode>(target.merge()), piece.part().deletes()}));
  }
  return {};
}

}  // namespace

std::vector<Peers::Serving> ServeDeliveries(Calls& calls) {
  const auto apply = [applier = std::make_shared<Applier>(calls)](
                         const pb::Pieces& request, pb::Applied& response, Calls::Held&) {
    return applier->Apply(request, response);
  };
  return {
      calls.Offer<pb::Pieces, pb::Applied>("apply", apply),
      calls.Offer<pb::Pieces, pb::Applied>("fence", std::bind_front(FenceRows, std::ref(calls)))};
}

}  // namespace freshet::cluster
