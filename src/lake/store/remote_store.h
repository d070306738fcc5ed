#pragma once

#include "lake/store/http.h"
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

  explicit RemoteStore(std::stop_token stop) : stop_(std::move(stop)) {}

  Result<std::optional<std::string>> Find(const std::string& uri) final { return Get(uri, {}); }
  Result<std::shared_ptr<arrow::io::RandomAccessFile>> Open(const std::string& uri,
                                                            int64_t bytes) final;
  Result<std::unique_ptr<Upload>> Create(const std::string& uri) final;
  Status Put(const std::string& uri, std::string_view bytes) final { return Send(uri, {bytes}); }

  virtual Result<std::optional<std::string>> Get(const std::string& uri,
                                                 std::optional<Range> range) = 0;
  virtual Status Send(const std::string& uri, const HttpBody& body) = 0;

 protected:
  [[nodiscard]] const std::stop_token& stop() const { return stop_; }

 private:
  std::stop_token stop_;
};

}  // namespace freshet
