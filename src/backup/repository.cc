#include "backup/repository.h"

#include <spdlog/spdlog.h>

#include <filesystem>
#include <ranges>

#include "backup/prune_notice.h"
#include "base/units.h"

namespace freshet::backup {

Result<Repository> Repository::Open(std::string location, const Properties& settings) {
  if (location.empty()) return Fail(Errc::kInvalidConfig, "the backups' place cannot be empty");
  if (UriParts(location).scheme.empty()) location = std::filesystem::absolute(location);
  while (location.ends_with('/')) location.pop_back();
  // A manifest grows with the server's data, and no server's memory holds it.
  constexpr size_t kMaxManifestBytes = size_t{1} << 30;
  auto store = TRY(FileStore::For(
      location, settings, {}, {.by_operator = true, .max_whole_file_bytes = kMaxManifestBytes}));
  return Repository(std::move(store), std::move(location));
}

std::string Repository::PathOf(int64_t number) const {
  return fmt::format("{}/backups/{:08}.jsonl", location_, number);
}

std::string Repository::PathOf(const std::string& hash) const {
  return fmt::format("{0}/pieces/{1:.2}/{1}", location_, hash);
}

Result<std::vector<int64_t>> Repository::Numbers() {
  std::vector<int64_t> numbers;
  for (const FileStore::Entry& entry :
       TRY(store_->List(location_ + "/backups", FileStore::Depth::kFolder, ""))) {
    const Result<int64_t> number =
        ParseInteger(entry.name.substr(0, entry.name.find('.')), 1, INT32_MAX);
    if (number && BaseName(PathOf(*number)) == entry.name) numbers.push_back(*number);
  }
  std::ranges::sort(numbers);
  return numbers;
}

Result<std::map<std::string, uint64_t>> Repository::ListPieces() {
  std::map<std::string, uint64_t> pieces;
  for (const FileStore::Entry& entry :
       TRY(store_->List(location_ + "/pieces", FileStore::Depth::kTree, ""))) {
    const std::string hash = BaseName(entry.name);
    if (IsHash(hash) && PathOf(hash).ends_with("/pieces/" + entry.name)) pieces[hash] = entry.bytes;
  }
  return pieces;
}

Result<Manifest> Repository::Read(int64_t number) {
  return Manifest::Decode(TRY(store_->Read(PathOf(number))), PathOf(number));
}

Result<std::string> Repository::Read(const Piece& piece) {
  std::string bytes = TRY(store_->Read(PathOf(piece.hash)));
  if (Piece::Of(bytes) != piece)
    return Fail(Errc::kDamaged, "{} is damaged: its checksum differs", PathOf(piece.hash));
  return bytes;
}

Result<Repository::Added> Repository::Add(const Source& source) {
  const std::vector<int64_t> numbers = TRY(Numbers());
  std::map<std::string, uint64_t> present = TRY(ListPieces());
  const auto is_present = [&](const Piece& piece) {
    const auto found = present.find(piece.hash);
    return found != present.end() && found->second == piece.bytes;
  };
  Result<Manifest> earlier = numbers.empty() ? Manifest() : Read(numbers.back());
  if (!earlier && earlier.error().code == Errc::kDamaged) {
    spdlog::warn("{}; reading all files again", earlier.error().message);
    earlier = Manifest();
  }
  if (!earlier) return std::unexpected(earlier.error());
  // What has gone from the store is sent again.
  std::erase_if(earlier->files, [&](const auto& file) {
    return !std::ranges::all_of(file.second.pieces, is_present);
  });

  Added added{.number = numbers.empty() ? 1 : numbers.back() + 1};
  Receiver receiver([&](std::string_view bytes) -> Status {
    const Piece piece = Piece::Of(bytes);
    if (is_present(piece)) return {};
    TRY(store_->Put(PathOf(piece.hash), bytes));
    added.new_bytes += present[piece.hash] = piece.bytes;
    return {};
  });
  TRY(source(*earlier, [&](std::string_view bytes) { return receiver.Add(bytes); }));
  added.manifest = TRY(receiver.Finish());
  const auto is_whole = [&](const auto& file) {
    return std::ranges::all_of(file.second.pieces, is_present);
  };
  if (const auto broken = std::ranges::find_if_not(added.manifest.files, is_whole);
      broken != added.manifest.files.end())
    return Fail(Errc::kChecksumMismatch, "{} has changed on its way from the server",
                broken->first);
  if (!TRY(store_->PutIfAbsent(PathOf(added.number), added.manifest.Encode())))
    return Fail(Errc::kConflict, "another backup has been written to {} meanwhile", location_);

  TRY(PruneNotice::AwaitNone(*store_, location_));
  present = TRY(ListPieces());
  if (std::ranges::all_of(added.manifest.files, is_whole)) return added;
  TRY(store_->Remove(PathOf(added.number)));
  return Fail(Errc::kConflict, "--keep of another backup has removed files of this one from {}",
              location_);
}

Status Repository::Prune(size_t kept) {
  PruneNotice notice(*store_, location_);
  TRY(notice.Renew());
  std::map<std::string, uint64_t> unneeded = TRY(ListPieces());
  const std::vector<int64_t> numbers = TRY(Numbers());
  const size_t old = numbers.size() - std::min(kept, numbers.size());
  for (const int64_t number : std::span(numbers).subspan(old)) {
    TRY(notice.Renew());
    for (const auto& [path, entry] : TRY(Read(number)).files) {
      for (const Piece& piece : entry.pieces) unneeded.erase(piece.hash);
    }
  }
  for (const int64_t number : std::span(numbers).first(old)) {
    TRY(notice.Renew());
    TRY(store_->Remove(PathOf(number)));
  }
  for (const std::string& hash : unneeded | std::views::keys) {
    TRY(notice.Renew());
    TRY(store_->Remove(PathOf(hash)));
  }
  for (const std::string& folder : {location_ + "/backups", location_ + "/pieces"}) {
    for (const FileStore::Entry& entry : TRY(store_->List(folder, FileStore::Depth::kTree, ""))) {
      if (entry.name.contains(kOwnMark) && entry.name.ends_with(".tmp"))
        TRY(store_->Remove(folder + "/" + entry.name));
    }
  }
  return {};
}

}  // namespace freshet::backup
