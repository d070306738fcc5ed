#include "cluster/remote/bucket_service.h"

#include "cluster/remote/messages.h"
#include "table/table_view.h"

namespace freshet::cluster {
namespace {

using Held = Calls::Held;

constexpr size_t kAnswerBytes = 1 << 20;

// Committed rows are the same on any replica.
Result<std::shared_ptr<Bucket>> FindHolding(Calls& calls, const pb::BucketRequest& request) {
  std::shared_ptr<Bucket> bucket = TRY(calls.FindReplica(IdOf(request.bucket())));
  const Bucket::Progress log = bucket->progress();
  if (log.leading || (!log.unfit && log.start <= OffsetsOf(request.offsets()).begin &&
                      OffsetsOf(request.offsets()).end <= log.committed))
    return bucket;
  return Fail(Errc::kNotLeader, "server {} lacks those offsets", calls.context.self());
}

Status TellBounds(Calls& calls, const pb::BucketsRequest& request, pb::Ranges& response,
                  Held& /*held*/) {
  Node& node = calls.context.node;
  if (request.has_room()) TRY(node.Admit(request.room()));
  for (const pb::BucketName& name : request.buckets()) {
    const auto bucket = TRY(calls.FindLed(IdOf(name)));
    if (request.writing()) TRY(bucket->CheckServing(node.storage().live.Get()->min_in_sync));
    Fill(*response.add_ranges(), TRY(bucket->Bounds()));
  }
  return {};
}

// Each batch is followed by its annex record, or by nothing.
Status ReadBatches(Calls& calls, const pb::BucketRequest& request, pb::Values& response,
                   Held& /*held*/) {
  size_t bytes = 0;
  const auto add = [&](LoggedBatch& batch) -> Result<bool> {
    response.add_values(TRY(batch.ReadChecked()));
    response.add_values(
        request.annotations() ? EncodeAnnexRecord(batch.header(), batch.annotation()) : "");
    bytes += batch.header().size;
    return bytes < kAnswerBytes;
  };
  TRY(TRY(FindHolding(calls, request))
          ->Visit(OffsetsOf(request.offsets()),
                  request.annotations() ? Annotations::kRead : Annotations::kSkip, add));
  return {};
}

Status TellSuperseded(Calls& calls, const pb::BucketRequest& request, pb::Values& response,
                      Held& /*held*/) {
  response.add_values(
      TRY(TRY(FindHolding(calls, request))->Superseded(OffsetsOf(request.offsets()))).Encode());
  return {};
}

// Adds values to an answer, up to the limit of a reply.
BucketReader::ValueVisitor GatherInto(Calls& calls, pb::Values& response) {
  return [&response, limit = calls.context.node.storage().budget.largest_item(),
          bytes = uint64_t{0}](std::string_view value) mutable -> Status {
    bytes += value.size();
    if (bytes > limit)
      return Fail(Errc::kTooLarge, "the rows take more than the {} bytes that a reply may hold",
                  limit);
    response.add_values(value);
    return {};
  };
}

Status LookUp(Calls& calls, const pb::BucketRequest& request, pb::Values& response,
              Held& /*held*/) {
  const std::vector<std::string_view> keys(std::from_range, request.keys());
  TRY(TRY(calls.FindLed(IdOf(request.bucket())))->Lookup(keys, GatherInto(calls, response)));
  calls.context.node.row_keeper().Trim();
  return {};
}

Status LookUpPrefix(Calls& calls, const pb::BucketRequest& request, pb::Values& response,
                    Held& /*held*/) {
  const auto bucket = TRY(calls.FindLed(IdOf(request.bucket())));
  const BucketReader::ValueVisitor gather = GatherInto(calls, response);
  for (const std::string& prefix : request.keys()) TRY(bucket->LookupPrefix(prefix, gather));
  return {};
}

// Each call gives the next ones, and none at the end.
Status ListKeys(Calls& calls, const pb::BucketRequest& request, pb::Values& response, Held& held) {
  if (!held) held = TRY(calls.context.node.Capture(*TRY(calls.FindLed(IdOf(request.bucket())))));
  size_t bytes = 0;
  TRY(std::static_pointer_cast<RowCursor>(held)->Visit([&](const KeyStore::Row& row) {
    if (bytes >= kAnswerBytes) return false;
    bytes += row.key.size() + sizeof(std::string);
    return response.add_values(row.key), true;
  }));
  return {};
}

Status HoldViews(Calls& calls, const pb::BucketsRequest& request, pb::Views& response, Held& held) {
  const auto views = std::make_shared<std::vector<std::shared_ptr<BucketView>>>();
  const auto at = request.has_at() ? std::optional(Timestamp(Millis(request.at()))) : std::nullopt;
  for (const pb::BucketName& name : request.buckets()) {
    const BucketView& view = *views->emplace_back(
        TRY(ViewBucket(calls.context.node, TRY(calls.FindLed(IdOf(name))), at)));
    pb::Views::View& told = *response.add_views();
    Fill(*told.mutable_log(), TRY(view.bucket->Bounds()));
    told.set_first(std::to_underlying(view.first));
    Fill(*told.mutable_tail(), view.tail);
    for (const Rowset& rowset : view.path) told.add_path(Encode(rowset.meta));
  }
  held = views;
  return {};
}

Status ReadFile(Calls& calls, const pb::FileRequest& request, pb::FilePiece& response,
                Held& /*held*/) {
  if (request.name().contains(".."))
    return Fail(Errc::kMalformed, "{} is no rowset", request.name());
  Node& node = calls.context.node;
  const auto file = TRY(node.rowsets().disk().Open(
      fmt::format("{}/{}", node.rowsets().root(), request.name()), OpenMode::kExisting));
  response.set_file_size(TRY(file->Size()));
  std::string& content = *response.mutable_content();
  const size_t count = std::min(request.count(), response.file_size());
  content.resize(TRY(file->Read(request.position(), {Extend(content, count), count})));
  return {};
}

Status ListRowsets(Calls& calls, const pb::BucketRequest& request, pb::Values& response,
                   Held& /*held*/) {
  const auto graph =
      calls.context.node.rowsets().Of(TRY(calls.FindLed(IdOf(request.bucket())))->id().storage());
  for (const auto& rowset : graph->all()) response.add_values(Encode(rowset->meta));
  return {};
}

Status CompactRowsets(Calls& calls, const pb::BucketRequest& request, pb::Nothing& /*response*/,
                      Held& /*held*/) {
  Node& node = calls.context.node;
  const auto bucket = TRY(calls.FindLed(IdOf(request.bucket())));
  const auto borrowed = node.row_keeper().Borrow(node.storage().budget.queries());
  return node.rowset_builder().Compact(*bucket, static_cast<Compaction>(request.compaction()),
                                       calls.stop());
}

Status ListSnapshots(Calls& calls, const pb::BucketsRequest& request, pb::Offers& response,
                     Held& /*held*/) {
  for (const pb::BucketName& name : request.buckets()) {
    for (const Snapshots::Offer& offer :
         calls.context.node.snapshots().OffersOf(IdOf(name).storage())) {
      pb::Offers::Offer& told = *response.add_offers();
      *told.mutable_bucket() = name;
      told.set_id(offer.id);
      told.set_end(std::to_underlying(offer.state.end));
      told.set_rows(offer.state.rows);
      told.set_folder(offer.folder);
    }
  }
  return {};
}

}  // namespace

std::vector<Peers::Serving> ServeBuckets(Calls& calls) {
  const auto offer = [&]<typename Request, typename Response>(
                         const char* name,
                         Status (*method)(Calls&, const Request&, Response&, Held&)) {
    return calls.Offer<Request, Response>(name, std::bind_front(method, std::ref(calls)));
  };
  return {offer("bounds", TellBounds),
          offer("batches", ReadBatches),
          offer("superseded", TellSuperseded),
          offer("lookup", LookUp),
          offer("prefix", LookUpPrefix),
          offer("keys", ListKeys),
          offer("view", HoldViews),
          offer("file", ReadFile),
          offer("rowsets", ListRowsets),
          offer("compact", CompactRowsets),
          offer("snapshots", ListSnapshots)};
}

}  // namespace freshet::cluster
