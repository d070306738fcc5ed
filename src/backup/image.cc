#include "backup/image.h"

#include <ranges>

#include "backup/image_check.h"
#include "backup/meta_file.h"
#include "base/background.h"
#include "catalog/stored_value.h"
#include "cluster/enrolment.h"

namespace freshet::backup {
namespace {

constexpr auto kPauseCommits = "backup: pause commits";
constexpr auto kPauseCheckpoints = "backup: pause checkpoints";
constexpr auto kCut = "backup: cut";
constexpr auto kResume = "backup: resume";
constexpr auto kCheck = "backup: check";
constexpr auto kRead = "backup: read";

constexpr uint32_t kBucketsFileVersion = 1;
// Writes wait meanwhile, so a node that does not answer is given up.
constexpr Millis kLongestCut{20'000};
constexpr Millis kPauseBetweenCuts{500};

std::string EncodeBucketsFile(const std::set<StorageId>& buckets) {
  std::string bytes = NewValue(kBucketsFileVersion);
  for (const auto& [owner, bucket] : buckets) {
    Put<int64_t>(bytes, owner);
    Put<int32_t>(bytes, bucket);
  }
  return bytes;
}

Result<std::string> ReadLinkedFile(const NodeImage& image, std::string_view request) {
  ByteReader in(request);
  const auto position = in.Get<uint64_t>();
  std::string bytes(std::min(in.Get<uint64_t>(), kMaxPieceBytes), '\0');
  const std::string path = fmt::format("{}/{}", image.folder(), in.rest());
  if (TRY(TRY(SystemDisk().Open(path, OpenMode::kReadOnly))->Read(position, bytes)) < bytes.size())
    return Fail(Errc::kIo, "{} has been cut short meanwhile", path);
  return bytes;
}

std::unexpected<Error> RefuseDamage(const Error& error) {
  if (error.code != Errc::kDamaged) return std::unexpected(error);
  return Fail(Errc::kDamaged, "no backup is taken of damaged data: {}", error.message);
}

}  // namespace

Result<std::vector<StorageId>> DecodeBucketsFile(std::string_view bytes) {
  std::vector<StorageId> buckets;
  TRY(ReadValue("a backup's list of buckets", kBucketsFileVersion, bytes, [&](ByteReader& in) {
    while (in.ok() && !in.done()) buckets.push_back({in.Get<int64_t>(), in.Get<int32_t>()});
  }));
  return buckets;
}

std::vector<Peers::Serving> ServeImages(const Context& context, const std::string& scratch) {
  using Answer = Result<std::string>;
  using Stop = const std::stop_token&;
  const auto offer = [&](const char* name,
                         std::function<Answer(NodeImage&, std::string_view)> step) {
    return context.peers.Offer(
        name, [step = std::move(step)](std::string_view request, Peers::Held& held, Stop) {
          if (!held) return Answer(Fail(Errc::kMalformed, "no backup has been begun"));
          return step(*static_cast<NodeImage*>(held.get()), request);
        });
  };
  return {
      context.peers.Offer(kPauseCommits,
                          [context, scratch](std::string_view, Peers::Held& held, Stop) -> Answer {
                            held = std::make_shared<NodeImage>(context, scratch);
                            return "";
                          }),
      offer(kPauseCheckpoints,
            [](NodeImage& image, std::string_view) -> Answer {
              TRY(image.PauseCheckpoints());
              return "";
            }),
      offer(kCut,
            [](NodeImage& image, std::string_view) -> Answer {
              TRY(image.Cut());
              return image.share().Encode();
            }),
      offer(kResume, [](NodeImage& image, std::string_view) { return image.Resume(), Answer(); }),
      offer(kCheck,
            [context](NodeImage& image, std::string_view earlier) -> Answer {
              return TRY(CheckImage(context, image, TRY(Manifest::Decode(earlier, "the request"))))
                  .value_or("");
            }),
      offer(kRead, ReadLinkedFile)};
}

Status Image::Cut(const Context& context, std::vector<Share>& shares) {
  Peers& peers = context.peers;
  const auto list_led = [&]() -> Result<std::vector<BucketId>> {
    std::vector<BucketId> all = BucketsToBackUp(context.store.catalog());
    all.append_range(peers.topology().CommitLogs());
    for (const BucketId& id : all) {
      if (const Result<ServerId> leader = peers.LeaderOf(id); !leader && !IsDrop(leader.error()))
        return std::unexpected(leader.error());
    }
    return all;
  };
  // No write waits for an attempt that cannot succeed.
  TRY(list_led());
  const Servers members = peers.topology().Members();
  for (const ServerId server : members) sessions_.emplace_back(peers, server);
  for (const auto* step : {kPauseCommits, kPauseCheckpoints}) {
    for (Peers::Session& session : sessions_) TRY(session.AskBytes(step, "", nullptr));
  }
  const std::vector<BucketId> wanted = TRY(list_led());
  taken_ = context.store.storage().clock.Now();
  const auto go_on = [end = std::chrono::steady_clock::now() + kLongestCut]() -> Status {
    if (std::chrono::steady_clock::now() < end) return {};
    return Fail(Errc::kTimedOut, "it has not linked its files in time");
  };
  for (Peers::Session& session : sessions_)
    shares.push_back(TRY(Share::Decode(TRY(session.AskBytes(kCut, "", go_on)))));
  for (Peers::Session& session : sessions_) TRY(session.AskBytes(kResume, "", go_on));

  // The commits of a node that has joined meanwhile have not been paused.
  if (peers.topology().Members() != members)
    return Fail(Errc::kNotLeader, "nodes keep joining or leaving the cluster");
  for (const BucketId& id : wanted) {
    const auto has = [&](const Share& share) { return share.buckets.contains(id.storage()); };
    if (std::ranges::count_if(shares, has) != 1)
      return Fail(Errc::kNotLeader, "buckets keep being dropped or changing their leaders");
  }
  return {};
}

void Image::Merge(std::span<const Share> shares) {
  // The last node has heard of all that the others had.
  std::map<std::string, std::string> meta(std::from_range, shares.back().shared);
  int32_t epoch = 0;
  size_t copies = 0;
  for (const auto& [number, share, session] :
       std::views::zip(std::views::iota(0), shares, sessions_)) {
    meta.insert_range(share.own);
    epoch = std::max(epoch, share.epoch);
    const std::string folder = shares.size() > 1 ? fmt::format("{}/{}/", kNodesFolder, number) : "";
    if (!folder.empty()) made_files_[folder + kBucketsFile] = EncodeBucketsFile(share.buckets);
    for (const ImageFile& file : share.files) {
      std::string path = file.path.starts_with("keys/") ? folder + file.path : file.path;
      // Each node numbers its own copies.
      if (path.starts_with("staged/"))
        path = fmt::format("{}.{}", path.substr(0, path.rfind('.')), ++copies);
      files_[path] = {&session, file};
    }
  }
  if (epoch > 0) {
    const MetaStore::Change floor = cluster::FoundAfterEpoch(epoch);
    meta[floor.key] = *floor.value;
  }
  meta_.assign_range(meta);
}

Result<Image> Image::Take(const Context& context, const Manifest& earlier) {
  for (bool repaired = false;; repaired = true) {
    Image image;
    std::vector<Share> shares;
    const Status cut = context.peers.Persist([&] {
      shares.clear();
      Status attempt = image.Cut(context, shares);
      if (attempt) return attempt;
      image.sessions_.clear();
      // The writes that have waited get their turn.
      if (IsFailover(attempt.error())) Sleep(kPauseBetweenCuts, context.peers.stop());
      return attempt;
    });
    if (!cut) return RefuseDamage(cut.error());
    std::string damage;
    for (const std::string request = earlier.Encode(); Peers::Session& session : image.sessions_) {
      const Result<std::string> found = session.AskBytes(kCheck, request, nullptr);
      if (!found) return RefuseDamage(found.error());
      if (damage.empty()) damage = *found;
    }
    if (damage.empty()) return image.Merge(shares), std::move(image);
    if (repaired) return RefuseDamage({Errc::kDamaged, damage});
  }
}

std::vector<ImageFile> Image::ListFiles() {
  made_files_[kMetaFile] = EncodeMetaFile(meta_);
  std::vector<ImageFile> all;
  all.reserve(files_.size() + made_files_.size());
  for (const auto& [path, source] : files_)
    all.emplace_back(path, source.file.bytes, source.file.stamp);
  for (const auto& [path, bytes] : made_files_)
    all.emplace_back(path, bytes.size(), Piece::Of(bytes).hash);
  return all;
}

Result<std::string> Image::Read(const std::string& path, uint64_t position, uint64_t size) {
  if (made_files_.contains(path)) return made_files_.at(path).substr(position, size);
  const Source& source = files_.at(path);
  std::string request;
  Put<uint64_t>(request, position);
  Put<uint64_t>(request, size);
  return source.session->AskBytes(kRead, request + source.file.path, nullptr);
}

}  // namespace freshet::backup
