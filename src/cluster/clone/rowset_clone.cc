#include "cluster/clone/rowset_clone.h"

#include "cluster/remote/messages.h"
#include "rowset/checksummed_file.h"
#include "table/rowset_source.h"

namespace freshet::cluster {
namespace {

// Answers with a view whose path is the rowsets to copy, and whose `first` is the leader's first
// offset.
Status ChoosePath(const Context& context, const pb::BucketRequest& request,
                  pb::Views::View& response, Peers::Held& held) {
  const auto bucket = TRY(context.peers.FindLed(IdOf(request.bucket()))).bucket;
  const auto graph = context.store.rowsets().Of(bucket->id().storage());
  const OffsetRange own = graph->span();
  OffsetRange lacking = OffsetsOf(request.offsets());
  lacking.begin = std::max(lacking.begin, own.begin);
  std::vector<Rowset> path = graph->Cover(lacking);
  // A keyed bucket can make its rowsets from its keys. Any other waits for those of the leader.
  if (path.empty() && !bucket->keyed() && lacking.begin < lacking.end &&
      own.end >= bucket->progress().start)
    return Fail(Errc::kBusy, "the leader's rowsets end at offset {} so far", own.end);
  response.set_first(std::to_underlying(own.begin));
  for (const Rowset& rowset : path) response.add_path(Encode(rowset.meta));
  held = std::make_shared<std::vector<Rowset>>(std::move(path));
  return {};
}

Status Download(const Context& context, File& from, File& to, const Pace& pace) {
  std::string piece;
  for (uint64_t position = TRY(to.Size()), size = TRY(from.Size()); position < size;
       position += piece.size()) {
    piece.resize(std::min(size - position, context.throttle.step()));
    if (TRY(from.Read(position, piece)) < piece.size())
      return Fail(Errc::kDamaged, "a rowset is cut short");
    TRY(context.store.Admit(piece.size()));
    TRY(to.Write(position, {piece}));
    TRY(pace(piece.size()));
  }
  return {};
}

// Without an offset to go on from, it replaces all that the replica has.
Status CloneOne(const Context& context, Bucket& bucket, const Rowset& remote,
                std::optional<Offset> from, const Pace& pace) {
  LocalStore& store = context.store;
  Disk& disk = store.storage().disk;
  const std::string folder = CloneFolder(context.settings());
  TRY(disk.CreateDirectories(folder));
  const Rowset copy{remote.meta,
                    std::make_shared<RowsetFiles>(store.rowsets().disk(),
                                                  fmt::format("{}/{}", folder, remote.meta.id),
                                                  remote.files->format())};
  const auto download = [&](const std::string& source, const std::string& target) -> Status {
    for (const auto& [theirs, ours] :
         {std::pair(source, target), {ChecksumPath(source), ChecksumPath(target)}})
      TRY(Download(context, *TRY(remote.files->disk().Open(theirs, OpenMode::kExisting)),
                   *TRY(disk.Open(ours, OpenMode::kCreate)), pace));
    return {};
  };
  TRY(download(remote.files->rows_path(), copy.files->rows_path()));
  if (remote.meta.deletes > 0 || remote.meta.supersedes > 0)
    TRY(download(remote.files->marks_path(), copy.files->marks_path()));

  Rowset own = TRY(store.rowsets().New(bucket.id().storage()));
  const Status written =
      WriteFromRowset(*bucket.table(), copy, from.value_or(remote.meta.version.begin),
                      store.storage().budget.rowset_buffer(), own)
          .and_then([&] { return store.rowset_builder().Adopt(bucket, own, !from); });
  // If the copy is not sound, the next attempt must not resume it.
  for (const std::string& path : copy.Paths()) TRY(disk.Remove(path));
  if (!written && written.error().code == Errc::kDamaged)
    std::ignore = context.peers.AskLeader<pb::Nothing>(bucket.id(), "suspect",
                                                       RequestFor(bucket.id()), {.time = {}});
  return written;
}

}  // namespace

std::string CloneFolder(const Settings& settings) { return settings.data_dir + "/clone"; }

Status CloneRowsets(const Context& context, ClusterDisk& disk, ServerId leader, Bucket& bucket,
                    const Pace& pace, const AwaitLog& await_log) {
  const OffsetRange lacking{context.store.rowsets().Of(bucket.id().storage())->span().end,
                            bucket.progress().start};
  Peers::Session peer_session(context.peers, leader);
  const auto chosen =
      TRY(peer_session.Ask<pb::Views::View>("clone rowsets", RequestFor(bucket.id(), lacking)));
  std::optional<Offset> from;
  for (const std::string& meta : chosen.path()) {
    const Rowset remote = disk.Attach(leader, TRY(DecodeRowset(meta)), nullptr);
    const bool whole = !from && remote.meta.version.begin == Offset{chosen.first()};
    if (whole)
      context.clones.Change(bucket.id(), [](Clone& clone) { clone.kind = Clone::Kind::kFull; });
    TRY(await_log(remote.meta.version.end));
    TRY(CloneOne(context, bucket, remote,
                 whole ? std::nullopt : std::optional(from.value_or(lacking.begin)), pace));
    from = remote.meta.version.end;
  }
  return {};
}

Peers::Serving ServeRowsetClones(const Context& context) {
  return context.peers.Offer<pb::BucketRequest, pb::Views::View>(
      "clone rowsets", std::bind_front(ChoosePath, std::ref(context)));
}

}  // namespace freshet::cluster
