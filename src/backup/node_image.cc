#include "backup/node_image.h"

#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>

#include "backup/meta_file.h"
#include "base/random.h"

namespace freshet::backup {

std::string Share::Encode() const {
  std::string bytes;
  Put<int32_t>(bytes, epoch);
  PutSized(bytes, EncodeMetaFile(own));
  PutSized(bytes, EncodeMetaFile(shared));
  PutVarint(bytes, buckets.size());
  for (const auto& [owner, bucket] : buckets) {
    Put<int64_t>(bytes, owner);
    Put<int32_t>(bytes, bucket);
  }
  for (const ImageFile& file : files) {
    PutSized(bytes, file.path);
    PutVarint(bytes, file.bytes);
    PutSized(bytes, file.stamp);
  }
  return bytes;
}

Result<Share> Share::Decode(std::string_view bytes) {
  ByteReader in(bytes);
  Share share{.epoch = in.Get<int32_t>()};
  share.own = TRY(DecodeMetaFile(in.Sized()));
  share.shared = TRY(DecodeMetaFile(in.Sized()));
  for (uint64_t count = in.Varint(); count > 0 && in.ok(); --count)
    share.buckets.insert({in.Get<int64_t>(), in.Get<int32_t>()});
  while (in.ok() && !in.done())
    share.files.push_back({std::string(in.Sized()), in.Varint(), std::string(in.Sized())});
  if (in.done()) return share;
  return Fail(Errc::kMalformed, "a node's share of the backup is malformed");
}

std::vector<BucketId> BucketsToBackUp(const Catalog& catalog) {
  std::vector buckets{kMarkerBucket};
  for (const Catalog::Owner& owner : catalog.AllOwners()) {
    buckets.append_range(owner.Buckets());
  }
  return buckets;
}

NodeImage::NodeImage(const Context& context, const std::string& scratch)
    : context_(context),
      folder_(fmt::format("{}/backup-{}", scratch, NewUuid())),
      commits_(context.transactions.Pause()) {}

NodeImage::~NodeImage() {
  Resume();
  std::ignore = context_.store.storage().disk.Remove(folder_);
}

Status NodeImage::NoteLed(std::span<const BucketId> buckets) {
  Peers& peers = context_.peers;
  for (const BucketId& id : buckets) {
    if (peers.topology().ReplicasOf(id.storage()).leader != peers.self()) continue;
    const Result<LedBucket> led = peers.FindLed(id);
    if (!led && IsDrop(led.error())) continue;
    led_.push_back(TRY(led));
    share_.buckets.insert(id.storage());
    share_.epoch = std::max(share_.epoch, led->epoch);
  }
  return {};
}

Status NodeImage::PauseCheckpoints() {
  TRY(NoteLed(context_.peers.topology().CommitLogs()));
  // The commit logs then hold nothing that a restore needs.
  if (const Status finished = context_.transactions.CheckFinished(); !finished)
    return Fail(Errc::kNotLeader, "{}", finished.error().message);
  TRY(context_.store.storage().disk.CreateDirectories(folder_));
  // It gets a copy of the meta store, with the passwords of stores and pipelines.
  if (chmod(folder_.c_str(), S_IRWXU) != 0)
    return Fail(Errc::kIo, "cannot protect {}: {}", folder_,
                std::generic_category().message(errno));
  for (const std::string& path : TRY(context_.transactions.FilesOfPrepared())) TRY(Link(path));
  checkpoints_ = context_.store.checkpointer().Pause();
  TRY(context_.store.storage().keys->Link(folder_ + "/keys"));
  for (const std::string& name : TRY(context_.store.storage().disk.List(folder_ + "/keys")))
    TRY(Note("keys/" + name));
  return {};
}

Status NodeImage::Cut() {
  Storage& storage = context_.store.storage();
  writes_ = context_.store.committer().Pause();
  const size_t commit_logs = led_.size();
  TRY(NoteLed(BucketsToBackUp(context_.store.catalog())));
  Checkpointer::Stored checkpoint = TRY(Checkpointer::Load(*storage.meta));
  std::set<StorageId> kept;
  // These keep a compaction from taking files away.
  std::vector<std::shared_ptr<const VersionGraph>> graphs;
  for (const LedBucket& led : led_ | std::views::drop(commit_logs)) {
    const StorageId id = *kept.insert(led.bucket->id().storage()).first;
    graphs.push_back(context_.store.rowsets().Of(id));
    // All of it may have been acknowledged, so any damage in it is no torn tail.
    Checkpointer::Record& record = checkpoint.buckets[id];
    record.synced = led.bucket->progress().end;
    if (record.synced == Offset{}) continue;
    MetaStore::Change change = Checkpointer::ChangeOf(id, record);
    share_.own.emplace_back(std::move(change.key), *std::move(change.value));
  }

  // In this order no view is ahead of its log, and the catalog has the schema of every batch.
  for (auto& entry : TRY(storage.meta->Scan(""))) {
    bool wanted = !SharedStore::IsShared(entry.first) && entry.first != LocalStore::kClusterKey &&
                  !Checkpointer::BucketOfKey(entry.first);
    for (const Rowset& rowset :
         TRY(DecodeRowsets(storage.disk, storage.settings.data_dir, {entry}))) {
      wanted = kept.contains(rowset.meta.bucket);
      if (wanted) TRY(LinkFilesOf(rowset));
    }
    if (wanted) share_.own.push_back(std::move(entry));
  }
  // The files have all that the journal has. A write that is under way is a torn tail.
  for (const StorageId bucket : kept) {
    for (const FileId& file : TRY(storage.files.ListFiles(bucket)))
      TRY(Link(storage.files.Path(file)));
  }
  share_.shared = TRY(storage.shared->Scan(""));
  for (const auto& [bucket, epoch] : led_) {
    if (const Result<int32_t> now = bucket->CheckServing(); now != epoch)
      return Fail(Errc::kNotLeader, "a bucket has been dropped or has changed its leader");
  }
  return {};
}

void NodeImage::Resume() {
  writes_ = {};
  checkpoints_ = {};
  commits_ = {};
  led_.clear();
}

Status NodeImage::LinkFilesOf(const Rowset& rowset) {
  for (const std::string& path : rowset.Paths()) {
    // Not every rowset has marks, and a dropped table's may be on its way out. The check of the
    // image finds a file that should be there.
    if (const Status linked = Link(path); !linked && linked.error().code != Errc::kFileMissing)
      return linked;
  }
  return {};
}

Status NodeImage::Link(const std::string& original) {
  const std::string path = original.substr(context_.store.storage().settings.data_dir.size() + 1);
  const std::filesystem::path own = folder_ + "/" + path;
  TRY(context_.store.storage().disk.CreateDirectories(own.parent_path()));
  if (link(original.c_str(), own.c_str()) == 0) return Note(path);
  const int error = errno;
  return Fail(error == ENOENT ? Errc::kFileMissing : Errc::kIo, "cannot link {} into {}: {}",
              original, folder_, std::generic_category().message(error));
}

Status NodeImage::Note(const std::string& path) {
  struct stat found{};
  if (stat((folder_ + "/" + path).c_str(), &found) != 0)
    return Fail(Errc::kIo, "cannot inspect {}: {}", path, std::generic_category().message(errno));
  share_.files.emplace_back(path, found.st_size,
                            fmt::format("{}-{}-{}.{:09}", found.st_ino, found.st_size,
                                        found.st_mtim.tv_sec, found.st_mtim.tv_nsec));
  return {};
}

}  // namespace freshet::backup
