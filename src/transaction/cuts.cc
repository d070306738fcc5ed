#include "transaction/cuts.h"

#include "cluster/remote/remote_bucket.h"
#include "table/key_locator.h"

namespace freshet::transaction {

// One leader's part of a cut.
class Cuts::LeaderCut {
 public:
  LeaderCut(LocalStore& store, Participant& participant)
      : store_(store), participant_(participant) {}

  // Returns the latest order that any of the buckets has begun to write.
  Result<int64_t> Open(const pb::CutRequest& request) {
    int64_t latest = 0;
    for (const pb::CutRequest::Table& table : request.tables()) {
      const auto at = table.has_at() ? std::optional(Timestamp(Millis(table.at()))) : std::nullopt;
      for (const LedBucket& led : TRY(participant_.FindLed(IdsOf(table.buckets())))) {
        // The view is begun first, so that it has nothing of a transaction that starts later.
        const Watched& watched = watched_.emplace_back(
            led, TRY(PendingView::Begin(store_, led.bucket,
                                        {led.bucket->table()->info, at, table.log_only()})));
        latest = std::max(latest, TRY(participant_.intents().Watch(led, watched.starts)));
      }
    }
    return latest;
  }

  // The views last as long as this does.
  Result<std::vector<std::shared_ptr<BucketView>>> Finish(int64_t order) {
    for (Watched& watched : std::exchange(watched_, {})) {
      const Offset end = TRY(participant_.intents().FindEnd(watched.led, *watched.starts, order));
      views_.push_back(TRY(std::move(watched.view).Finish(end)));
    }
    return views_;
  }

 private:
  struct Watched {
    LedBucket led;
    PendingView view;
    std::shared_ptr<Intents::Starts> starts = std::make_shared<Intents::Starts>();
  };

  LocalStore& store_;
  Participant& participant_;
  std::vector<Watched> watched_;
  std::vector<std::shared_ptr<BucketView>> views_;
};

// What is asked of one leader.
struct Cuts::Share {
  pb::CutRequest request;
  std::vector<std::pair<size_t, BucketId>> buckets;  // Each with the position of its table.
  // The first if the leader is this node, and else the second.
  std::unique_ptr<LeaderCut> own;
  std::shared_ptr<Peers::Session> session;
};

Cuts::Cuts(const Context& context, Tables& tables, Participant& participant)
    : context_(context),
      tables_(tables),
      participant_(participant),
      serving_{context.peers.Offer("open cut", *this, &Cuts::AnswerOpen),
               context.peers.Offer<pb::Decision, cluster::pb::Views>("finish cut", &AnswerFinish)} {
}

Status Cuts::AnswerOpen(const pb::CutRequest& request, pb::Decision& response, Peers::Held& held) {
  const auto cut = std::make_shared<LeaderCut>(context_.store, participant_);
  response.set_order(TRY(cut->Open(request)));
  held = cut;
  return {};
}

Status Cuts::AnswerFinish(const pb::Decision& request, cluster::pb::Views& response,
                          Peers::Held& held) {
  if (!held) return Fail(Errc::kMalformed, "no cut has been opened");
  for (const auto& view : TRY(static_cast<LeaderCut*>(held.get())->Finish(request.order()))) {
    cluster::pb::Views::View& told = *response.add_views();
    Fill(*told.mutable_log(), TRY(view->bucket->Bounds()));
    told.set_first(std::to_underlying(view->first));
    Fill(*told.mutable_tail(), view->tail);
    for (const Rowset& rowset : view->path) told.add_path(Encode(rowset.meta));
  }
  return {};
}

Result<std::vector<std::shared_ptr<BucketView>>> Cuts::Finish(ServerId server, Share& share,
                                                              int64_t order) {
  if (share.own) return share.own->Finish(order);
  pb::Decision request;
  request.set_order(order);
  const auto answer = TRY(share.session->Ask<cluster::pb::Views>("finish cut", request));
  std::vector<std::shared_ptr<BucketView>> views;
  for (const auto& [id, told] :
       std::views::zip(share.buckets | std::views::values, answer.views())) {
    BucketView& view = *views.emplace_back(std::make_shared<BucketView>());
    view.bucket = TRY(cluster::NewRemoteBucket(context_.store, context_.peers, server, id,
                                               cluster::OffsetsOf(told.log())));
    view.first = Offset{told.first()};
    view.tail = cluster::OffsetsOf(told.tail());
    view.pin = share.session;
    for (const std::string& meta : told.path())
      view.path.push_back(tables_.disk().Attach(server, TRY(DecodeRowset(meta)), share.session));
  }
  return views;
}

Result<std::vector<TableView>> Cuts::TryToTake(std::span<const ViewRequest> requests) {
  Peers& peers = context_.peers;
  std::vector<std::map<BucketId, std::vector<std::string>>> partitions;
  std::map<StorageId, int32_t> epochs;
  std::map<ServerId, Share> shares;
  for (const ViewRequest& request : requests) {
    const size_t position = partitions.size();
    for (const BucketId& id :
         partitions.emplace_back(TRY(tables_.PartitionsOfBuckets(*request.table))) |
             std::views::keys) {
      epochs.emplace(id.storage(), peers.topology().ReplicasOf(id.storage()).epoch);
      Share& share = shares[TRY(peers.LeaderOf(id))];
      if (share.buckets.empty() || share.buckets.back().first != position) {
        pb::CutRequest::Table& table = *share.request.add_tables();
        if (request.at) table.set_at(request.at->time_since_epoch().count());
        table.set_log_only(request.log_only);
      }
      Fill(*share.request.mutable_tables()->rbegin()->add_buckets(), id);
      share.buckets.emplace_back(position, id);
    }
  }

  int64_t order = 0;
  for (auto& [server, share] : shares) {
    if (server == peers.self()) {
      share.own = std::make_unique<LeaderCut>(context_.store, participant_);
      order = std::max(order, TRY(share.own->Open(share.request)));
    } else {
      share.session = std::make_shared<Peers::Session>(peers, server);
      order =
          std::max(order, TRY(share.session->Ask<pb::Decision>("open cut", share.request)).order());
    }
  }
  std::vector<TableView> views(requests.size());
  for (auto& [server, share] : shares) {
    for (const auto& [bucket, view] :
         std::views::zip(share.buckets, TRY(Finish(server, share, order)))) {
      view->partition = partitions[bucket.first].at(bucket.second);
      views[bucket.first].buckets.push_back(view);
    }
  }

  // A new leader has not heard of this cut, and may have proposed an earlier order meanwhile.
  for (const auto& [bucket, epoch] : epochs) {
    if (peers.topology().ReplicasOf(bucket).epoch != epoch)
      return Fail(Errc::kNotLeader, "a bucket keeps changing its leader");
  }
  for (const auto& [request, listed, view] : std::views::zip(requests, partitions, views)) {
    // A transaction that the views have may also have written buckets that were not listed.
    if (!std::ranges::includes(listed, TRY(tables_.PartitionsOfBuckets(*request.table))))
      return Fail(Errc::kNotLeader, "table {} keeps getting partitions", request.table->path);
    std::ranges::sort(view.buckets, {}, [](const auto& one) { return one->bucket->id(); });
    // After the offsets, so that it has the schema of every batch.
    view.table = std::make_shared<Table>(TRY(context_.store.catalog().GetTable(request.table->id)));
  }
  return views;
}

Result<std::vector<TableView>> Cuts::Take(std::span<const ViewRequest> requests) {
  for (const ViewRequest& request : requests) {
    TRY(CheckTime(request, context_.store.storage().clock.Now()));
    TRY(AwaitKeysInPlace(context_.store.catalog(), request.table->id));
  }
  std::vector<TableView> views;
  TRY(context_.peers.Persist([&]() -> Status {
    views = TRY(TryToTake(requests).transform_error([](Error error) {
      // The next attempt does not list it.
      if (error.code == Errc::kPartitionMissing) error.code = Errc::kNotLeader;
      return error;
    }));
    return {};
  }));
  for (const TableView& view : views) TRY(CheckNothingSetAside(view));
  return views;
}

}  // namespace freshet::transaction
