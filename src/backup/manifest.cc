#include "backup/manifest.h"

#include <fmt/ranges.h>
#include <openssl/sha.h>

#include <filesystem>
#include <ranges>
#include "base/json.h"

namespace freshet::backup {
namespace {

using nlohmann::json;

constexpr int kManifestVersion = 1;
constexpr size_t kHashSize = size_t{2} * SHA256_DIGEST_LENGTH;

bool StaysBelow(const std::filesystem::path& path) {
  return path.is_relative() && path.has_filename() && !std::ranges::contains(path, "..");
}

json ParseLine(std::string_view line) {
  return json::parse(line, [](int depth, auto, auto&) { return depth < 4; });
}

}  // namespace

Piece Piece::Of(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.begin()), bytes.size(), digest.data());
  return {fmt::format("{:02x}", fmt::join(digest, "")), bytes.size()};
}

bool IsHash(std::string_view text) {
  return text.size() == kHashSize &&
         text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

uint64_t Manifest::bytes() const {
  uint64_t sum = 0;
  for (const Entry& entry : files | std::views::values) {
    for (const Piece& piece : entry.pieces) sum += piece.bytes;
  }
  return sum;
}

std::string Manifest::Encode() const {
  std::string text = json{{"version", kManifestVersion}, {"taken", MillisOf(taken)}}.dump() + "\n";
  for (const auto& [path, entry] : files) {
    json pieces = json::array();
    for (const Piece& piece : entry.pieces) pieces.push_back({piece.hash, piece.bytes});
    text += json{{"path", path}, {"stamp", entry.stamp}, {"pieces", pieces}}.dump() + "\n";
  }
  return text + Piece::Of(text).hash + "\n";
}

Result<Manifest> Manifest::Decode(std::string_view text, std::string_view name) try {
  const std::string_view first = text.substr(0, text.find('\n'));
  const json header = ParseLine(first);
  TRY(CheckFormatVersion(name, header.at("version"), kManifestVersion));
  const std::string_view body = text.substr(0, text.size() - std::min(text.size(), kHashSize + 1));
  if (body.size() <= first.size() || text.substr(body.size(), kHashSize) != Piece::Of(body).hash)
    return Fail(Errc::kDamaged, "{} is damaged: its checksum differs", name);

  Manifest manifest{.taken = TimeOf(header.at("taken"))};
  for (const auto line : std::views::split(body.substr(first.size()), '\n')) {
    if (line.empty()) continue;
    const json file = ParseLine(std::string_view(line));
    const std::string path = file.at("path");
    if (!StaysBelow(path))
      return Fail(Errc::kDamaged, "{} names {:?}, which is outside the data folder", name, path);
    Entry& entry = manifest.files[path] = {file.at("stamp")};
    for (const json& listed : file.at("pieces")) {
      const Piece& piece = entry.pieces.emplace_back(listed.at(0), listed.at(1));
      if (!IsHash(piece.hash) || piece.bytes > kMaxPieceBytes)
        return Fail(Errc::kDamaged, "{} has an impossible piece of {:?}", name, path);
    }
  }
  return manifest;
} catch (const json::exception&) {
  return Fail(Errc::kDamaged, "{} is damaged, or is not of a backup", name);
}

}  // namespace freshet::backup
