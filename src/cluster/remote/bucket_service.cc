#include "cluster/remote/bucket_service.h"

#include "cluster/remote/messages.h"

namespace freshet::cluster {
namespace {

using Held = Peers::Held;

constexpr size_t kAnswerBytes = 1 << 20;

// Committed rows are the same on any replica.
Result<std::shared_ptr<Bucket>> FindHolding(Peers& peers, const pb::BucketRequest& request) {
  std::shared_ptr<Bucket> bucket = TRY(peers.FindReplica(IdOf(request.bucket())));
  const Bucket::Progress log = bucket->progress();
  if (log.leading || (!log.unfit && log.start <= OffsetsOf(request.offsets()).begin &&
                      OffsetsOf(request.offsets()).end <= log.committed))
    return bucket;
  return Fail(Errc::kNotLeader, "server {} lacks those offsets", peers.self());
}

Status TellBounds(LocalStore& /*store*/, Peers& peers, const pb::BucketsRequest& request,
                  pb::Ranges& response, Held& /*held*/) {
  for (const pb::BucketName& name : request.buckets())
    Fill(*response.add_ranges(), TRY(TRY(peers.FindLed(IdOf(name))).bucket->Bounds()));
  return {};
}

// Each batch is followed by its annex record, or by nothing.
Status ReadBatches(LocalStore& /*store*/, Peers& peers, const pb::BucketRequest& request,
                   pb::Values& response, Held& /*held*/) {
  size_t bytes = 0;
  const auto add = [&](LoggedBatch& batch) -> Result<bool> {
    response.add_values(TRY(batch.ReadChecked()));
    response.add_values(
        request.annotations() ? EncodeAnnexRecord(batch.header(), batch.annotation()) : "");
    bytes += batch.header().size;
    return bytes < kAnswerBytes;
  };
  TRY(TRY(FindHolding(peers, request))
          ->Visit(OffsetsOf(request.offsets()),
                  request.annotations() ? Annotations::kRead : Annotations::kSkip, add));
  return {};
}

Status TellSuperseded(LocalStore& /*store*/, Peers& peers, const pb::BucketRequest& request,
                      pb::Values& response, Held& /*held*/) {
  response.add_values(
      TRY(TRY(FindHolding(peers, request))->Superseded(OffsetsOf(request.offsets()))).Encode());
  return {};
}

// Adds values to an answer, up to the limit of a reply.
BucketReader::ValueVisitor GatherInto(LocalStore& store, pb::Values& response) {
  return [&response, limit = store.storage().budget.largest_item(),
          bytes = uint64_t{0}](std::string_view value) mutable -> Status {
    bytes += value.size();
    if (bytes > limit)
      return Fail(Errc::kTooLarge, "the rows take more than the {} bytes that a reply may hold",
                  limit);
    response.add_values(value);
    return {};
  };
}

Status LookUp(LocalStore& store, Peers& peers, const pb::BucketRequest& request,
              pb::Values& response, Held& /*held*/) {
  const std::vector<std::string_view> keys(std::from_range, request.keys());
  TRY(TRY(peers.FindLed(IdOf(request.bucket()))).bucket->Lookup(keys, GatherInto(store, response)));
  store.row_keeper().Trim();
  return {};
}

Status LookUpPrefix(LocalStore& store, Peers& peers, const pb::BucketRequest& request,
                    pb::Values& response, Held& /*held*/) {
  const auto bucket = TRY(peers.FindLed(IdOf(request.bucket()))).bucket;
  const BucketReader::ValueVisitor gather = GatherInto(store, response);
  for (const std::string& prefix : request.keys()) TRY(bucket->LookupPrefix(prefix, gather));
  return {};
}

// Each call gives the next ones, and none at the end.
Status ListKeys(LocalStore& store, Peers& peers, const pb::BucketRequest& request,
                pb::Values& response, Held& held) {
  if (!held) held = TRY(store.Capture(*TRY(peers.FindLed(IdOf(request.bucket()))).bucket));
  size_t bytes = 0;
  TRY(std::static_pointer_cast<RowCursor>(held)->Visit([&](const KeyStore::Row& row) {
    if (bytes >= kAnswerBytes) return false;
    bytes += row.key.size() + sizeof(std::string);
    return response.add_values(row.key), true;
  }));
  return {};
}

Status ReadFile(LocalStore& store, Peers& /*peers*/, const pb::FileRequest& request,
                pb::FilePiece& response, Held& /*held*/) {
  if (request.name().contains(".."))
    return Fail(Errc::kMalformed, "{} is no rowset", request.name());
  const auto file = TRY(store.rowsets().disk().Open(
      fmt::format("{}/{}", store.rowsets().root(), request.name()), OpenMode::kExisting));
  response.set_file_size(TRY(file->Size()));
  std::string& content = *response.mutable_content();
  const size_t count = std::min(request.count(), response.file_size());
  content.resize(TRY(file->Read(request.position(), {Extend(content, count), count})));
  return {};
}

Status ListRowsets(LocalStore& store, Peers& peers, const pb::BucketRequest& request,
                   pb::Values& response, Held& /*held*/) {
  const auto graph =
      store.rowsets().Of(TRY(peers.FindLed(IdOf(request.bucket()))).bucket->id().storage());
  for (const auto& rowset : graph->all()) response.add_values(Encode(rowset->meta));
  return {};
}

Status ListSnapshots(LocalStore& store, Peers& /*peers*/, const pb::BucketsRequest& request,
                     pb::Offers& response, Held& /*held*/) {
  for (const pb::BucketName& name : request.buckets()) {
    for (const Snapshots::Offer& offer : store.snapshots().OffersOf(IdOf(name).storage())) {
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

std::vector<Peers::Serving> ServeBuckets(LocalStore& store, Peers& peers) {
  const auto offer = [&]<typename Request, typename Response>(
                         const char* name,
                         Status (*method)(LocalStore&, Peers&, const Request&, Response&, Held&)) {
    return peers.Offer<Request, Response>(
        name, std::bind_front(method, std::ref(store), std::ref(peers)));
  };
  return {offer("bounds", TellBounds),
          offer("batches", ReadBatches),
          offer("superseded", TellSuperseded),
          offer("lookup", LookUp),
          offer("prefix", LookUpPrefix),
          offer("keys", ListKeys),
          offer("file", ReadFile),
          offer("rowsets", ListRowsets),
          offer("snapshots", ListSnapshots)};
}

}  // namespace freshet::cluster
