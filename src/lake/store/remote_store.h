#pragma once

#include "http/http.h"
#include "lake/store/store.h"

namespace freshet {

// What the stores that are reached by HTTP share. An upload gathers in a temporary file, and is
// sent whole.
class RemoteStore : public FileStore {
 public:
  struct Range {
    int64_t position;
    int64_t size;
  };

  RemoteStore(std::stop_token stop, StoreAccess access) : stop_(std::move(stop)), access_(access) {}

  Result<std::optional<std::string>> Find(const std::string& uri) final { return Get(uri, {}); }
  Result<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const std::string& uri,
                                                            int64_t bytes) final;
  Result<std::unique_ptr<Upload>> Create(const std::string& uri) final;
  Status Put(const std::string& uri, std::string_view bytes) final;
  Result<bool> PutIfAbsent(const std::string& uri, std::string_view bytes) final;

  virtual Result<std::optional<std::string>> Get(const std::string& uri,
                                                 std::optional<Range> range) = 0;
  virtual Status Send(const std::string& uri, const HttpBody& body) = 0;
  virtual Result<bool> SendIfAbsent(const std::string& uri, std::string_view bytes) = 0;

 protected:
  // One page of a listing has about a thousand names.
  static constexpr size_t kMaxPageBytes = 2 << 20;

  // Every request goes through this.
  [[nodiscard]] Result<HttpReply> Fetch(const HttpRequest& request) const;
  // The limit of the reply to Get().
  [[nodiscard]] size_t LimitOf(std::optional<Range> range) const {
    return range ? static_cast<size_t>(range->size) : access_.max_whole_file_bytes;
  }
  // Adds a page to `listed`, the cost of a listing so far, and fails once that is too much.
  [[nodiscard]] Status CountPage(const std::string& folder, const HttpReply& page,
                                 size_t& listed) const;
  [[nodiscard]] const StoreAccess& access() const { return access_; }

 private:
  // A file that could not be read back must not be written.
  [[nodiscard]] Status CheckWhole(const std::string& uri, std::string_view bytes) const;

  std::stop_token stop_;
  StoreAccess access_;
};

}  // namespace freshet
