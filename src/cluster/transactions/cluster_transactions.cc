#include "cluster/transactions/cluster_transactions.h"

#include <ranges>

#include "cluster/remote/messages.h"
#include "cluster/transactions/commit_log.h"
#include "cluster/transactions/submission.h"

namespace freshet::cluster {
namespace {

void Describe(pb::Target& told, const Target& target, const BucketId& bucket) {
  Fill(*told.mutable_bucket(), bucket);
  told.set_partition(target.partition);
  told.mutable_columns()->Assign(target.columns.begin(), target.columns.end());
  told.set_merge(std::to_underlying(target.merge));
}

Target TargetOf(const pb::Target& told) {
  return {TableId{told.bucket().table()},
          told.partition(),
          told.bucket().index(),
          {std::from_range, told.columns()},
          static_cast<MergeMode>(told.merge())};
}

// Completes a record with the markers, which are its last part.
pb::Commitment CommitmentOf(int64_t id, pb::Record record, std::span<const Marker> markers,
                            std::span<const Marker> expected) {
  pb::Commitment request;
  record.set_version(CommitLog::kRecordVersion);
  record.set_id(id);
  if (!markers.empty()) {
    pb::Part& part = *record.add_parts();
    part.set_number(INT32_MAX);
    part.set_target(record.targets_size());
    part.set_batch(MakeMarkerPart(markers).batch);
    Fill(*record.add_targets()->mutable_bucket(), kMarkerBucket);
  }
  for (const Marker& marker : std::array{markers, expected} | std::views::join)
    record.add_markers(std::to_underlying(HashOfMarker(marker.key)));
  for (const Marker& marker : expected) {
    pb::Commitment::Expected& told = *request.add_expected();
    told.set_key(marker.key);
    if (marker.value) told.set_value(*marker.value);
  }
  *request.mutable_record() = std::move(record);
  return request;
}

// A prepared transaction's marker is the first that it expects. Each decision has an id of its own.
Status Decide(Calls& calls, Transaction& transaction, const pb::Record& record) {
  const int64_t id = TRY(calls.context.node.catalog().NewWriterId()) + 1;
  transaction.markers.push_back({transaction.expected.front().key});
  return Submit(calls, id, nullptr, [&](const pb::Staged&) {
    pb::Commitment request = CommitmentOf(id, record, transaction.markers, transaction.expected);
    request.set_forced(true);
    return request;
  });
}

}  // namespace

Status ClusterTransactions::Recover() {
  for (const std::string& name : TRY(storage_.disk.List(folder_)))
    TRY(storage_.disk.Remove(fmt::format("{}/{}", folder_, name)));
  return {};
}

Status ClusterTransactions::TryToCommit(Transaction& transaction) {
  const bool prepared = !transaction.expected.empty() &&
                        transaction.expected.front().key == PreparedKey(transaction.id());
  const Staging& staging = transaction.staging();
  pb::Record record =
      prepared ? TRY(ParseRecord(*transaction.expected.front().value)) : pb::Record();
  const std::vector<Target> targets =
      prepared ? std::vector(std::from_range, record.targets() | std::views::transform(TargetOf))
               : staging.targets();
  record.clear_targets();
  for (const auto& [target, bucket] : std::views::zip(targets, TRY(Locate(targets)))) {
    pb::Target& told = *record.add_targets();
    Describe(told, target, bucket);
    if (transaction.read_before)
      told.set_read_before(std::to_underlying(transaction.read_before(bucket)));
  }
  if (prepared) return Decide(calls_, transaction, record);
  if (targets.empty() && transaction.markers.empty()) return {};

  if (!staging.has_file())
    TRY(staging.Read(
        [&](const Staging::Staged& part) { return Fill(*record.add_parts(), part), Status(); }));
  return Submit(calls_, transaction.id(), staging.has_file() ? &staging : nullptr,
                [&](const pb::Staged& staged) {
                  if (staging.has_file()) *record.mutable_staged() = staged;
                  return CommitmentOf(transaction.id(), record, transaction.markers,
                                      transaction.expected);
                });
}

Status ClusterTransactions::Prepare(Transaction& transaction, Timestamp expiry) {
  const Staging& staging = transaction.staging();
  pb::Record prepared;
  prepared.set_version(CommitLog::kRecordVersion);
  for (const auto& [target, bucket] :
       std::views::zip(staging.targets(), TRY(Locate(staging.targets()))))
    Describe(*prepared.add_targets(), target, bucket);
  Marker& marker = transaction.markers.emplace_back(PreparedKey(transaction.id()), "", expiry);
  return Submit(calls_, transaction.id(), &staging, [&](const pb::Staged& staged) {
    pb::Record record;
    *prepared.mutable_staged() = *record.mutable_kept() = staged;
    marker.value = prepared.SerializeAsString();
    return CommitmentOf(transaction.id(), record, transaction.markers, transaction.expected);
  });
}

Result<std::unique_ptr<Transaction>> ClusterTransactions::Resume(int64_t id) {
  if (const std::scoped_lock lock(mutex_); !open_.insert(id).second)
    return Fail(Errc::kBusy, "transaction {} is being written or committed", id);
  auto transaction = std::make_unique<Transaction>(*this, id);
  transaction->expected = {{PreparedKey(id), TRY(FindMarker(PreparedKey(id)))}};
  if (!transaction->expected.front().value) return nullptr;
  return transaction;
}

Status ClusterTransactions::Abort(Transaction& transaction) {
  return Decide(calls_, transaction, {});
}

Status ClusterTransactions::Between(std::vector<TableId> tables,
                                    const std::function<Status()>& cut) {
  if (tables.empty()) return cut();
  pb::Tables request;
  for (const TableId table : tables) request.add_ids(std::to_underlying(table));
  return calls_.Persist([&]() -> Status {
    // Others would queue behind a turn that is spent on waiting for a leader.
    for (const TableId table : tables) TRY(calls_.CheckLed(table));
    Calls::PeerSession peer_session(calls_, TRY(calls_.LeaderOf(kCommitBucket)));
    TRY(peer_session.Ask<pb::Nothing>("take turn", request));
    TRY(cut());
    TRY(peer_session.Ask<pb::Nothing>("end turn", pb::Nothing()));
    return {};
  });
}

Result<std::optional<std::string>> ClusterTransactions::FindMarker(std::string_view key) {
  pb::Values request;
  request.add_values(key);
  const auto found = TRY(calls_.AskLeader<pb::Values>(kCommitBucket, "marker", request, {}));
  return found.values().empty() ? std::nullopt : std::optional(found.values(0));
}

Transactions::Unsettled ClusterTransactions::Settle() {
  const std::scoped_lock lock(mutex_);
  return unsettled_;
}

Status ClusterTransactions::RefreshHorizon() {
  const auto heard =
      TRY(calls_.AskLeader<pb::Horizon>(kCommitBucket, "horizon", pb::Nothing(), {.time = {}}));
  const std::scoped_lock lock(mutex_);
  unsettled_ = {Offset{heard.records()}, Timestamp(Millis(heard.time()))};
  return {};
}

Status ClusterTransactions::Sweep(const std::stop_token& stop) {
  const auto markers = calls_.FindLed(kMarkerBucket);
  if (!markers) return {};
  return RemoveExpiredMarkers(**markers, storage_.clock.Now(), stop,
                              std::bind_front(&Transactions::CommitMarkers, this));
}

}  // namespace freshet::cluster
