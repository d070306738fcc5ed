#include "log/journal.h"

#include <algorithm>
#include <limits>

#include "base/bytes.h"
#include "base/units.h"

namespace freshet {
namespace {

constexpr std::string_view kFrameMagic = "FRJN";
constexpr std::string_view kExtension = ".journal";
constexpr uint32_t kJournalVersion = 1;
constexpr size_t kFrameHeaderSize = 16;

// The CRC covers the frame's place too, so that a copy of a frame, as a row may hold, is no frame.
std::string FrameHeader(uint64_t number, uint64_t position, uint32_t version,
                        std::string_view body) {
  std::string place;
  Put<uint64_t>(place, number);
  Put<uint64_t>(place, position);
  std::string header(kFrameMagic);
  Put<uint32_t>(header, version);
  Put<uint32_t>(header, body.size());
  Put<uint32_t>(header, Crc32c(body, Crc32c(header, Crc32c(place))));
  return header;
}

class FrameReader {
 public:
  FrameReader(File& file, std::string path, uint64_t number, uint64_t size)
      : file_(file), path_(std::move(path)), number_(number), size_(size) {}

  // The body of the next frame, or none at the end.
  Result<std::optional<std::string>> Next() {
    std::optional<std::string> body = TRY(ReadAt(position_));
    if (body) {
      position_ += kFrameHeaderSize + body->size();
      return body;
    }
    // Each frame is synced before the next is written, so only the last can be torn.
    const std::string rest = TRY(Read(position_, size_ - position_));
    for (size_t at = rest.find(kFrameMagic, 1); at != std::string::npos;
         at = rest.find(kFrameMagic, at + 1)) {
      if (TRY(ReadAt(position_ + at))) {
        return Fail(Errc::kDamaged, "{} is damaged at byte {}, before frames that were synced",
                    path_, position_);
      }
    }
    return std::nullopt;
  }

 private:
  Result<std::string> Read(uint64_t position, size_t size) {
    std::string bytes(size, '\0');
    bytes.resize(TRY(file_.Read(position, bytes)));
    return bytes;
  }

  Result<std::optional<std::string>> ReadAt(uint64_t position) {
    const std::string header = TRY(Read(position, kFrameHeaderSize));
    ByteReader in(header);
    const std::string_view magic = in.Take(kFrameMagic.size());
    const auto version = in.Get<uint32_t>();
    const auto size = in.Get<uint32_t>();
    if (magic != kFrameMagic || position + kFrameHeaderSize + size > size_) return std::nullopt;
    std::string body = TRY(Read(position + kFrameHeaderSize, size));
    if (header != FrameHeader(number_, position, version, body)) return std::nullopt;
    TRY(CheckFormatVersion(path_, version, kJournalVersion));
    return body;
  }

  File& file_;
  std::string path_;
  uint64_t number_;
  uint64_t size_;
  uint64_t position_ = 0;
};

void PutEntry(std::string& out, StorageId log, Offset synced, size_t extent_count) {
  PutVarint(out, log.owner);
  PutVarint(out, log.bucket);
  PutVarint(out, std::to_underlying(synced));
  PutVarint(out, extent_count);
}

Status ApplyFrame(std::string_view body, LogFiles& files,
                  const std::function<bool(StorageId)>& wanted, Journal::Floors& floors) {
  for (ByteReader in(body); !in.done();) {
    const StorageId log{static_cast<int64_t>(in.Varint()), static_cast<int32_t>(in.Varint())};
    const auto synced = static_cast<Offset>(in.Varint());
    const bool apply = wanted(log);
    for (uint64_t count = in.Varint(); count > 0 && in.ok(); --count) {
      const FileId file{log, static_cast<Offset>(in.Varint()),
                        in.Get<uint8_t>() == 0 ? FileKind::kLog : FileKind::kAnnex};
      const uint64_t position = in.Varint();
      const std::string_view bytes = in.Sized();
      if (apply && in.ok()) TRY(TRY(files.Open(file, OpenMode::kCreate))->Write(position, {bytes}));
    }
    if (!in.ok()) return Fail(Errc::kDamaged, "a frame of the journal is cut short");
    if (apply) floors[log] = std::max(floors[log], synced);
  }
  return {};
}

}  // namespace

Status JournalFrame::AddChanges(LogFiles& files, StorageId log, const LogChanges& changes) {
  const size_t before = bytes_.size();
  PutEntry(bytes_, log, changes.end.point.offset, changes.extents.size());
  for (const Extent& extent : changes.extents) {
    const size_t size = extent.end - extent.begin;
    PutVarint(bytes_, std::to_underlying(extent.file.segment));
    Put<FileKind>(bytes_, extent.file.kind);
    PutVarint(bytes_, extent.begin);
    PutVarint(bytes_, size);
    if (Status read = files.Read(extent.file, extent.begin, {Extend(bytes_, size), size}); !read) {
      bytes_.resize(before);
      return read;
    }
  }
  return {};
}

void JournalFrame::AddSynced(StorageId log, Offset offset) { PutEntry(bytes_, log, offset, 0); }

std::string Journal::Path(uint64_t number) const {
  return fmt::format("{}/{:020}{}", directory_, number, kExtension);
}

Result<std::vector<uint64_t>> Journal::List() {
  std::vector<uint64_t> numbers;
  for (const std::string& name : TRY(disk_.List(directory_))) {
    const Result<int64_t> number =
        ParseInteger(name.substr(0, name.find('.')), 0, std::numeric_limits<int64_t>::max());
    if (number && Path(*number).ends_with("/" + name)) numbers.push_back(*number);
  }
  return numbers;
}

Result<Journal::Floors> Journal::Replay(uint64_t first, LogFiles& files,
                                        const std::function<bool(StorageId)>& wanted) {
  const MutexLock lock(mutex_);
  Floors floors;
  number_ = std::max(number_, first);
  for (const uint64_t number : TRY(List())) {
    if (number < first) continue;
    number_ = number + 1;
    const auto file = TRY(disk_.Open(Path(number), OpenMode::kExisting));
    FrameReader frames(*file, Path(number), number, TRY(file->Size()));
    while (const std::optional<std::string> body = TRY(frames.Next())) {
      TRY(ApplyFrame(*body, files, wanted, floors));
    }
  }
  return floors;
}

Status Journal::Append(const JournalFrame& frame) {
  const MutexLock lock(mutex_);
  if (!file_) {
    auto file = TRY(disk_.Open(Path(number_), OpenMode::kCreate));
    TRY(disk_.SyncDirectory(directory_));
    file_ = std::move(file);
  }
  const std::string header = FrameHeader(number_, size_, kJournalVersion, frame.bytes());
  TRY(file_->Write(size_, {header, frame.bytes()}));
  if (const Status synced = file_->Sync(); !synced) {
    return Fail(Errc::kIo, "{}", synced.error().message);
  }
  size_ += header.size() + frame.bytes().size();
  return {};
}

uint64_t Journal::Rotate() {
  const MutexLock lock(mutex_);
  file_.reset();
  size_ = 0;
  return ++number_;
}

Status Journal::RemoveBefore(uint64_t number) {
  for (const uint64_t found : TRY(List())) {
    if (found < number) TRY(disk_.Remove(Path(found)));
  }
  return {};
}

}  // namespace freshet
