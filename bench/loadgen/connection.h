#pragma once

#include <boost/asio/io_context.hpp>
#include <boost/asio/ip/tcp.hpp>
#include <functional>
#include <memory>
#include <string>

#include "fluss.pb.h"
#include "wire/frame.h"

namespace freshet::loadgen {

using Message = google::protobuf::MessageLite;

// A blocking connection to a server that speaks Fluss's protocol.
class Connection {
 public:
  static Result<std::unique_ptr<Connection>> Open(const std::string& host, uint16_t port);

  [[nodiscard]] int32_t next_id() const { return next_id_; }
  Status Send(ApiKey key, const Message& request);
  // Reads the next reply, and returns the number of its request; the first request has 0.
  Result<int32_t> Receive(Message& reply);

  template <typename Reply>
  Result<Reply> Call(ApiKey key, const Message& request) {
    Reply reply;
    TRY(Send(key, request));
    TRY(Receive(reply));
    return reply;
  }

  // Sends request(0) to request(count - 1) with `window` of them unanswered. `check` is called
  // with a request's number once `reply` holds its answer.
  Status Pipeline(ApiKey key, size_t count, size_t window,
                  const std::function<const Message&(size_t)>& request, Message& reply,
                  const std::function<Status(size_t)>& check);

 private:
  Result<std::string_view> Read(size_t size);

  boost::asio::io_context context_;
  boost::asio::ip::tcp::socket socket_{context_};
  std::string buffer_;
  int32_t next_id_ = 0;
};

// Fails with the error that a reply holds for one bucket, if any.
Status CheckBucket(const auto& bucket) {
  if (!bucket.has_error_code()) return {};
  return Fail(Errc::kIo, "bucket {} failed with code {}: {}", bucket.bucket_id(),
              bucket.error_code(), bucket.error_message());
}

}  // namespace freshet::loadgen
