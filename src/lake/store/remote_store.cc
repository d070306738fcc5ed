#include "lake/store/remote_store.h"

#include <arrow/buffer.h>
#include <arrow/io/interfaces.h>
#include <arrow/result.h>

#include <cstring>
#include <system_error>

namespace freshet {
namespace {

// A file up to this size is fetched whole, which saves a request for each column.
constexpr int64_t kSmallFileBytes = 1 << 20;
// A read into the caller's memory is made in pieces of this size.
constexpr int64_t kRangeBytes = 8 << 20;
// The limit of a read that returns its own memory, as that of a Parquet file's footer does.
constexpr int64_t kMaxBufferBytes = 16 << 20;
// For a store that a user has named: the bytes of all pages of a listing, each counted as at least
// the second.
constexpr size_t kMaxListingBytes = 64 << 20;
constexpr size_t kLeastPageBytes = 512;

class RemoteFile final : public arrow::io::RandomAccessFile {
 public:
  RemoteFile(RemoteStore& store, std::string uri, int64_t size)
      : store_(store), uri_(std::move(uri)), size_(size) {}

  arrow::Result<std::shared_ptr<arrow::Buffer>> Read(int64_t size) override {
    size = std::min(size, size_ - position_);
    if (size <= 0) return arrow::Buffer::FromString("");
    if (size > kMaxBufferBytes)
      return arrow::Status::OutOfMemory(uri_, " needs a read of ", size,
                                        " bytes at once, and the limit is ", kMaxBufferBytes);
    const int64_t position = std::exchange(position_, position_ + size);
    if (size_ > kSmallFileBytes) return Fetch({position, size});
    if (!whole_) {
      ARROW_ASSIGN_OR_RAISE(whole_, Fetch({0, size_}));
    }
    return arrow::SliceBuffer(whole_, position, size);
  }
  arrow::Result<int64_t> Read(int64_t size, void* out) override {
    int64_t done = 0;
    while (done < size && position_ < size_) {
      ARROW_ASSIGN_OR_RAISE(const auto bytes, Read(std::min(size - done, kRangeBytes)));
      std::memcpy(static_cast<char*>(out) + done, bytes->data(), bytes->size());
      done += bytes->size();
    }
    return done;
  }
  arrow::Status Seek(int64_t position) override {
    position_ = position;
    return {};
  }
  arrow::Result<int64_t> GetSize() override { return size_; }
  [[nodiscard]] arrow::Result<int64_t> Tell() const override { return position_; }
  arrow::Status Close() override { return {}; }
  [[nodiscard]] bool closed() const override { return false; }

 private:
  arrow::Result<std::shared_ptr<arrow::Buffer>> Fetch(RemoteStore::Range range) {
    auto bytes = store_.Get(uri_, range);
    if (!bytes) return arrow::Status::IOError(bytes.error().message);
    if (!*bytes || std::ssize(**bytes) != range.size)
      return arrow::Status::IOError(uri_, " is missing or cut short");
    return arrow::Buffer::FromString(**std::move(bytes));
  }

  RemoteStore& store_;
  std::string uri_;
  int64_t size_;
  int64_t position_ = 0;
  std::shared_ptr<arrow::Buffer> whole_;
};

class SpooledUpload final : public FileStore::Upload {
 public:
  SpooledUpload(RemoteStore& store, std::string uri) : store_(store), uri_(std::move(uri)) {}

  Status Write(std::string_view bytes) override {
    size_ += std::ssize(bytes);
    return Check(file_ && std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
  }
  Status Finish() override {
    TRY(Check(file_ && std::fflush(file_.get()) == 0));
    return store_.Send(uri_, {.file = file_.get(), .file_size = size_});
  }

 private:
  static Status Check(bool written) {
    if (written) return {};
    return Fail(Errc::kIo, "cannot write a temporary file: {}",
                std::system_category().message(errno));
  }

  RemoteStore& store_;
  std::string uri_;
  std::unique_ptr<std::FILE, int (*)(std::FILE*)> file_{std::tmpfile(), std::fclose};
  int64_t size_ = 0;
};

}  // namespace

Result<std::shared_ptr<arrow::io::RandomAccessFile>> RemoteStore::Open(const std::string& uri,
                                                                       int64_t bytes) {
  return std::make_shared<RemoteFile>(*this, uri, bytes);
}

Result<std::unique_ptr<FileStore::Upload>> RemoteStore::Create(const std::string& uri) {
  return std::make_unique<SpooledUpload>(*this, uri);
}

Status RemoteStore::CheckWhole(const std::string& uri, std::string_view bytes) const {
  if (bytes.size() <= access_.max_whole_file_bytes) return {};
  return Fail(Errc::kTooLarge, "{} would have {} bytes, and the limit is {}", uri, bytes.size(),
              access_.max_whole_file_bytes);
}

Status RemoteStore::Put(const std::string& uri, std::string_view bytes) {
  TRY(CheckWhole(uri, bytes));
  return Send(uri, {bytes});
}

Result<bool> RemoteStore::PutIfAbsent(const std::string& uri, std::string_view bytes) {
  TRY(CheckWhole(uri, bytes));
  return SendIfAbsent(uri, bytes);
}

Result<HttpReply> RemoteStore::Fetch(const HttpRequest& request) const {
  // These would lead out of the store's own paths, to whatever else its host serves.
  const std::string path = UriParts(request.url.substr(0, request.url.find('?'))).path + "/";
  if (!access_.by_operator && PercentDecode(path).contains("/../"))
    return Fail(Errc::kMalformed, "a path in a store cannot have '..'");
  return SendHttp(request, stop_);
}

Status RemoteStore::CountPage(const std::string& folder, const HttpReply& page,
                              size_t& listed) const {
  listed += std::max(page.body.size(), kLeastPageBytes);
  if (access_.by_operator || listed <= kMaxListingBytes) return {};
  return Fail(
      Errc::kTooLarge,
      "the listing of {} is larger than the limit of {} bytes; name a folder with fewer files",
      folder, kMaxListingBytes);
}

}  // namespace freshet
