#include "backup/transfer.h"

#include <ranges>
#include <set>

#include "base/bytes.h"

namespace freshet::backup {
namespace {

constexpr char kPieceFrame = 'P';
constexpr char kManifestFrame = 'M';
constexpr size_t kFrameHeadSize = 5;

Status SendFrame(char kind, std::string_view bytes, const Sink& sink) {
  std::string head(1, kind);
  Put<uint32_t>(head, bytes.size());
  TRY(sink(head));
  return sink(bytes);
}

class Sender {
 public:
  Sender(Image& image, const Manifest& earlier, const Sink& sink) : image_(image), sink_(sink) {
    for (const Manifest::Entry& entry : earlier.files | std::views::values)
      known_.insert_range(entry.pieces | std::views::transform(&Piece::hash));
  }

  // A file that has only grown keeps its earlier pieces.
  Result<std::vector<Piece>> Send(const std::string& path, uint64_t size,
                                  std::span<const Piece> earlier) {
    const auto read = [&](uint64_t position, uint64_t wanted) -> Result<Piece> {
      bytes_ = TRY(image_.Read(path, position, std::min(wanted, size - position)));
      return Piece::Of(bytes_);
    };
    std::vector<Piece> pieces;
    uint64_t position = 0;
    for (const Piece& piece : earlier) {
      if (TRY(read(position, piece.bytes)) != piece) break;
      position += pieces.emplace_back(piece).bytes;
    }
    for (; position < size; position += bytes_.size()) {
      if (known_.insert(pieces.emplace_back(TRY(read(position, kMaxPieceBytes))).hash).second)
        TRY(SendFrame(kPieceFrame, bytes_, sink_));
    }
    return pieces;
  }

 private:
  Image& image_;
  const Sink& sink_;
  std::set<std::string> known_;
  std::string bytes_;
};

}  // namespace

Status SendImage(Image& image, const Manifest& earlier, const Sink& sink) {
  Sender sender(image, earlier, sink);
  Manifest manifest{.taken = image.taken()};
  for (const auto& [path, bytes, stamp] : image.ListFiles()) {
    Manifest::Entry& entry = manifest.files[path];
    if (const auto before = earlier.files.find(path); before != earlier.files.end())
      entry = before->second;
    if (std::exchange(entry.stamp, stamp) != stamp)
      entry.pieces = TRY(sender.Send(path, bytes, entry.pieces));
  }
  return SendFrame(kManifestFrame, manifest.Encode(), sink);
}

Status Receiver::Add(std::string_view bytes) {
  for (held_ += bytes; held_.size() >= kFrameHeadSize;) {
    const char kind = held_.front();
    const size_t size = Load<uint32_t>(&held_[1]);
    if (manifest_ || (kind != kPieceFrame && kind != kManifestFrame))
      return Fail(Errc::kMalformed, "what the server sends is not a backup");
    if (size > (kind == kPieceFrame ? kMaxPieceBytes : kMaxManifestBytes))
      return Fail(Errc::kTooLarge, "a backup's list of files may have {} bytes, and a piece {}",
                  kMaxManifestBytes, kMaxPieceBytes);
    if (held_.size() < kFrameHeadSize + size) break;
    const std::string_view body = std::string_view(held_).substr(kFrameHeadSize, size);
    if (kind == kPieceFrame) {
      TRY(take_piece_(body));
    } else {
      manifest_ = TRY(Manifest::Decode(body, "the server's backup"));
    }
    held_.erase(0, kFrameHeadSize + size);
  }
  return {};
}

Result<Manifest> Receiver::Finish() {
  if (!manifest_) return Fail(Errc::kIo, "the backup broke off before its end");
  return *std::move(manifest_);
}

}  // namespace freshet::backup
