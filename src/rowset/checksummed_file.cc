#include "rowset/checksummed_file.h"

#include <optional>

#include "base/bytes.h"
#include "base/mutex.h"

namespace freshet {
namespace {

constexpr uint32_t kChecksumVersion = 1;
constexpr size_t kChecksumHeaderSize = 20;
// A read is widened to whole blocks, so they are small beside a column's page.
constexpr size_t kBlockSize = 4096;
// How many bytes of checksums a reader holds at a time. They cover 4 MB of the file.
constexpr size_t kChecksumWindow = 4096;

// Each block's CRC continues from that of the file's name, so one rowset's files do not pass for
// another's.
uint32_t SeedOf(std::string_view path) { return Crc32c(path.substr(path.rfind('/') + 1)); }

uint64_t ListSize(uint64_t file_size) {
  return RoundUp(file_size, kBlockSize) / kBlockSize * sizeof(uint32_t);
}

// Computes the checksum file of the bytes that it is given.
class ChecksumList {
 public:
  explicit ChecksumList(std::string path) : path_(std::move(path)), seed_(SeedOf(path_)) {}

  void Add(std::string_view bytes) {
    while (!bytes.empty()) {
      if (size_ % kBlockSize == 0) Put<uint32_t>(list_, seed_);
      const std::string_view part = bytes.substr(0, kBlockSize - size_ % kBlockSize);
      char* last = &list_[list_.size() - sizeof(uint32_t)];
      Store(last, Crc32c(part, Load<uint32_t>(last)));
      size_ += part.size();
      bytes.remove_prefix(part.size());
    }
  }

  Status Write(Disk& disk) const {
    std::string header;
    Put<uint32_t>(header, kChecksumVersion);
    Put<uint64_t>(header, size_);
    Put<uint32_t>(header, Crc32c(list_));
    Put<uint32_t>(header, Crc32c(header));
    TRY(disk.Remove(ChecksumPath(path_)));
    const auto file = TRY(disk.Open(ChecksumPath(path_), OpenMode::kCreate));
    TRY(file->Write(0, {header, list_}));
    return file->Sync();
  }

  [[nodiscard]] uint64_t size() const { return size_; }

 private:
  const std::string path_;
  const uint32_t seed_;
  uint64_t size_ = 0;
  std::string list_;
};

class ChecksummedWriter final : public File {
 public:
  ChecksummedWriter(Disk& disk, const std::string& path, std::shared_ptr<File> file)
      : disk_(disk), path_(path), file_(std::move(file)), list_(path) {}

  Status Write(uint64_t position, std::initializer_list<std::string_view> pieces) override {
    const MutexLock lock(mutex_);
    if (position != list_.size()) return OnlyAppends();
    TRY(file_->Write(position, pieces));
    for (const std::string_view piece : pieces) list_.Add(piece);
    return {};
  }
  Status Sync() override {
    const MutexLock lock(mutex_);
    file_->StartSync();
    TRY(list_.Write(disk_));
    return file_->Sync();
  }
  Result<uint64_t> Size() override { return file_->Size(); }
  Result<size_t> Read(uint64_t /*position*/, std::span<char> /*into*/) override {
    return OnlyAppends();
  }
  Status Truncate(uint64_t /*size*/) override { return OnlyAppends(); }

 private:
  [[nodiscard]] std::unexpected<Error> OnlyAppends() const {
    return Fail(Errc::kIo, "{} can only be appended to", path_);
  }

  Disk& disk_;
  const std::string path_;
  const std::shared_ptr<File> file_;
  Mutex mutex_;
  ChecksumList list_ GUARDED_BY(mutex_);
};

// A file that must exist, and have every byte that is asked for.
struct RequiredFile {
  static Result<RequiredFile> Open(Disk& disk, const std::string& path) {
    Result<std::shared_ptr<File>> file = disk.Open(path, OpenMode::kReadOnly);
    if (!file && file.error().code == Errc::kFileMissing)
      return Fail(Errc::kDamaged, "{} is missing", path);
    return RequiredFile{path, TRY(std::move(file))};
  }

  // A sector that the disk cannot read is damage too.
  [[nodiscard]] Status Fill(uint64_t position, std::span<char> into) const {
    const Result<size_t> read = file->Read(position, into);
    if (!read) return Fail(Errc::kDamaged, "{}", read.error().message);
    if (*read < into.size()) return Fail(Errc::kDamaged, "{} is cut short", path);
    return {};
  }

  std::string path;
  std::shared_ptr<File> file;
};

struct ChecksumFile {
  static Result<ChecksumFile> Open(Disk& disk, const std::string& covered_path) {
    RequiredFile own = TRY(RequiredFile::Open(disk, ChecksumPath(covered_path)));
    std::string header(kChecksumHeaderSize, '\0');
    TRY(own.Fill(0, header));
    ByteReader in(header);
    const auto version = in.Get<uint32_t>();
    const auto covered_size = in.Get<uint64_t>();
    const auto list_crc = in.Get<uint32_t>();
    if (in.Get<uint32_t>() != Crc32c(std::string_view(header).substr(0, kChecksumHeaderSize - 4)))
      return Fail(Errc::kDamaged, "{} is damaged: its header is not sound", own.path);
    TRY(CheckFormatVersion(own.path, version, kChecksumVersion));
    return ChecksumFile{std::move(own), covered_size, list_crc};
  }

  // Reads up to `size` bytes of the list of CRCs.
  [[nodiscard]] Result<std::string> ReadList(uint64_t position, uint64_t size) const {
    std::string list(std::min(size, ListSize(covered_size) - position), '\0');
    TRY(own.Fill(kChecksumHeaderSize + position, list));
    return list;
  }

  RequiredFile own;
  uint64_t covered_size = 0;
  uint32_t list_crc = 0;
};

class ChecksummedReader final : public File {
 public:
  ChecksummedReader(RequiredFile file, ChecksumFile checksums)
      : file_(std::move(file)), checksums_(std::move(checksums)), seed_(SeedOf(file_.path)) {}

  // Whole blocks go straight into the caller's memory. A part of one is copied from `block_`, where
  // the next read is likely to start.
  Result<size_t> Read(uint64_t position, std::span<char> into) override {
    const uint64_t size = checksums_.covered_size;
    into = into.first(std::min<uint64_t>(into.size(), size - std::min(size, position)));
    const MutexLock lock(mutex_);
    for (std::span<char> rest = into; !rest.empty();) {
      const size_t inside = position % kBlockSize;
      size_t count = inside == 0 ? rest.size() / kBlockSize * kBlockSize : 0;
      if (count > 0) {
        TRY(ReadBlocks(position, rest.first(count)));
      } else {
        TRY(HoldBlock(position - inside));
        count = block_.copy(rest.data(), rest.size(), inside);
      }
      position += count;
      rest = rest.subspan(count);
    }
    return into.size();
  }
  Result<uint64_t> Size() override { return checksums_.covered_size; }

  Status Write(uint64_t /*position*/, std::initializer_list<std::string_view> /*pieces*/) override {
    return OnlyReads();
  }
  Status Truncate(uint64_t /*size*/) override { return OnlyReads(); }
  Status Sync() override { return OnlyReads(); }

 private:
  [[nodiscard]] Status OnlyReads() const {
    return Fail(Errc::kIo, "{} can only be read", file_.path);
  }

  Status HoldBlock(uint64_t position) REQUIRES(mutex_) {
    if (block_position_ == position) return {};
    block_position_.reset();
    block_.resize(std::min<uint64_t>(kBlockSize, checksums_.covered_size - position));
    TRY(ReadBlocks(position, block_));
    block_position_ = position;
    return {};
  }

  Status ReadBlocks(uint64_t position, std::span<char> into) REQUIRES(mutex_) {
    TRY(file_.Fill(position, into));
    for (size_t done = 0; done < into.size(); done += kBlockSize) {
      const std::string_view block = std::string_view(into).substr(done, kBlockSize);
      const uint64_t first = position + done;
      if (Crc32c(block, seed_) == TRY(ExpectedAt(first))) continue;
      return Fail(Errc::kDamaged, "{} is damaged: bytes {} to {} do not match their checksum in {}",
                  file_.path, first, first + block.size() - 1, checksums_.own.path);
    }
    return {};
  }

  Result<uint32_t> ExpectedAt(uint64_t position) REQUIRES(mutex_) {
    const uint64_t entry = ListSize(position);
    const uint64_t inside = entry % kChecksumWindow;
    if (window_position_ != entry - inside) {
      window_ = TRY(checksums_.ReadList(entry - inside, kChecksumWindow));
      window_position_ = entry - inside;
    }
    return Load<uint32_t>(&window_[inside]);
  }

  const RequiredFile file_;
  const ChecksumFile checksums_;
  const uint32_t seed_;

  Mutex mutex_;
  std::optional<uint64_t> block_position_ GUARDED_BY(mutex_);
  std::string block_ GUARDED_BY(mutex_);
  std::optional<uint64_t> window_position_ GUARDED_BY(mutex_);
  std::string window_ GUARDED_BY(mutex_);
};

}  // namespace

Result<std::shared_ptr<File>> CreateChecksummed(Disk& disk, const std::string& path) {
  TRY(disk.Remove(path));
  return std::make_shared<ChecksummedWriter>(disk, path, TRY(disk.Open(path, OpenMode::kCreate)));
}

Result<std::shared_ptr<File>> OpenChecksummed(Disk& disk, const std::string& path) {
  RequiredFile file = TRY(RequiredFile::Open(disk, path));
  ChecksumFile checksums = TRY(ChecksumFile::Open(disk, path));
  if (const uint64_t size = TRY(file.file->Size()); size != checksums.covered_size)
    return Fail(Errc::kDamaged, "{} is damaged: it has {} bytes, not {}", path, size,
                checksums.covered_size);
  return std::make_shared<ChecksummedReader>(std::move(file), std::move(checksums));
}

Result<bool> HasChecksums(Disk& disk, const std::string& path) {
  const auto check = [&]() -> Result<bool> {
    const ChecksumFile checksums = TRY(ChecksumFile::Open(disk, path));
    return Crc32c(TRY(checksums.ReadList(0, UINT64_MAX))) == checksums.list_crc;
  };
  const Result<bool> intact = check();
  if (!intact && intact.error().code == Errc::kDamaged) return false;
  return intact;
}

Status WriteChecksums(Disk& disk, const std::string& path) {
  ChecksumList list(path);
  TRY(ReadThrough(*TRY(disk.Open(path, OpenMode::kReadOnly)),
                  [&](std::string_view piece) { list.Add(piece); }));
  return list.Write(disk);
}

Status ReadThrough(File& file, const std::function<void(std::string_view)>& visit) {
  std::string piece(64 * kBlockSize, '\0');
  for (uint64_t position = 0; !piece.empty(); position += piece.size()) {
    piece.resize(TRY(file.Read(position, piece)));
    visit(piece);
  }
  return {};
}

}  // namespace freshet
