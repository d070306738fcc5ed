#include "cluster/remote/remote_tables.h"

#include <ranges>

#include "base/background.h"
#include "cluster/remote/messages.h"
#include "cluster/remote/remote_bucket.h"
#include "table/table_view.h"

namespace freshet::cluster {
namespace {

// In the order of their ids. `ask` gives one for each of a leader's buckets.
template <typename Item>
Result<std::vector<Item>> Gather(Calls& calls, std::span<const BucketId> buckets, const auto& ask) {
  std::mutex mutex;
  std::map<BucketId, Item> found;
  TRY(calls.AtLeaders(buckets,
                      [&](ServerId server, const std::vector<BucketId>& own) -> Status {
                        std::vector<Item> items;
                        TRY(ask(server, own, items));
                        const std::scoped_lock lock(mutex);
                        for (const auto& [id, item] : std::views::zip(own, items)) found[id] = item;
                        return {};
                      },
                      {}));
  return std::vector<Item>(std::from_range, found | std::views::values);
}

}  // namespace

Result<std::vector<std::shared_ptr<BucketReader>>> RemoteTables::Find(
    std::span<const BucketId> buckets) {
  return Gather<std::shared_ptr<BucketReader>>(
      calls_, buckets,
      [&](ServerId server, const std::vector<BucketId>& ids, auto& found) -> Status {
        if (server == calls_.context.self()) {
          for (const BucketId& id : ids) found.push_back(TRY(calls_.FindLed(id)));
          return {};
        }
        const auto bounds =
            TRY(Calls::PeerSession(calls_, server).Ask<pb::Ranges>("bounds", RequestFor(ids)));
        for (const auto& [id, range] : std::views::zip(ids, bounds.ranges()))
          found.push_back(TRY(NewRemoteBucket(calls_, server, id, OffsetsOf(range))));
        return {};
      });
}

Result<std::vector<std::shared_ptr<BucketView>>> RemoteTables::View(
    std::span<const BucketId> buckets, std::optional<Timestamp> at) {
  return Gather<std::shared_ptr<BucketView>>(
      calls_, buckets,
      [&](ServerId server, const std::vector<BucketId>& ids, auto& views) -> Status {
        if (server == calls_.context.self()) {
          for (const BucketId& id : ids)
            views.push_back(TRY(ViewBucket(calls_.context.node, TRY(calls_.FindLed(id)), at)));
          return {};
        }
        pb::BucketsRequest request = RequestFor(ids);
        if (at) request.set_at(at->time_since_epoch().count());
        const auto peer_session = std::make_shared<Calls::PeerSession>(calls_, server);
        const auto answer = TRY(peer_session->Ask<pb::Views>("view", request));
        for (const auto& [id, told] : std::views::zip(ids, answer.views())) {
          BucketView& view = *views.emplace_back(std::make_shared<BucketView>());
          view.bucket = TRY(NewRemoteBucket(calls_, server, id, OffsetsOf(told.log())));
          view.first = Offset{told.first()};
          view.tail = OffsetsOf(told.tail());
          view.pin = peer_session;
          for (const std::string& meta : told.path())
            view.path.push_back(disk_.Attach(server, TRY(DecodeRowset(meta)), peer_session));
        }
        return {};
      });
}

Status RemoteTables::VisitKeys(const BucketId& bucket, const KeyVisitor& visit) {
  // After a failover it starts again, so a key may be visited twice.
  return calls_.Persist([&]() -> Status {
    for (Calls::PeerSession peer_session(calls_, TRY(calls_.LeaderOf(bucket)));;) {
      const auto keys = TRY(peer_session.Ask<pb::Values>("keys", RequestFor(bucket)));
      if (keys.values().empty()) return {};
      for (const std::string& key : keys.values()) TRY(visit(key));
    }
  });
}

Result<std::vector<RowsetMeta>> RemoteTables::RowsetsOf(const BucketId& bucket) {
  const auto answer = TRY(calls_.AskLeader<pb::Values>(bucket, "rowsets", RequestFor(bucket), {}));
  std::vector<RowsetMeta> all;
  for (const std::string& meta : answer.values()) all.push_back(TRY(DecodeRowset(meta)));
  return all;
}

Status RemoteTables::Compact(const BucketId& bucket, Compaction wanted,
                             const std::stop_token& stop) {
  pb::BucketRequest request = RequestFor(bucket);
  request.set_compaction(std::to_underlying(wanted));
  const auto go_on = [&]() -> Status {
    TRY(CheckNotStopped(stop, "compaction"));
    return {};
  };
  TRY(calls_.AskLeader<pb::Nothing>(bucket, "compact", request, {.go_on = go_on}));
  return {};
}

Result<std::map<BucketId, Snapshots::Offers>> RemoteTables::SnapshotsOf(
    std::span<const BucketId> buckets) {
  const std::string request = RequestFor(buckets).SerializeAsString();
  std::map<int32_t, std::string> answers = calls_.AskOthers("snapshots", request);
  answers[calls_.context.self()] = TRY(calls_.Ask(calls_.context.self(), "snapshots", request, {}));
  std::map<BucketId, std::map<int64_t, Snapshots::Offer>> distinct;
  for (const std::string& answer : answers | std::views::values) {
    const auto told = TRY(Calls::Parse<pb::Offers>(answer));
    for (const pb::Offers::Offer& offer : told.offers())
      distinct[IdOf(offer.bucket())][offer.id()] = {
          offer.id(), {Offset{offer.end()}, offer.rows()}, offer.folder()};
  }
  std::map<BucketId, Snapshots::Offers> all;
  for (const BucketId& id : buckets) all[id] = {};
  for (const auto& bucket : TRY(Find(buckets))) {
    // A reader goes on from one with the leader's log.
    const OffsetRange log = TRY(bucket->Bounds());
    for (const Snapshots::Offer& offer : distinct[bucket->id()] | std::views::values) {
      if (log.begin <= offer.state.end && offer.state.end <= log.end)
        all[bucket->id()].push_back(offer);
    }
  }
  return all;
}

}  // namespace freshet::cluster
