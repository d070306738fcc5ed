#include "loadgen/connection.h"

#include <boost/asio/connect.hpp>
#include <boost/asio/read.hpp>
#include <boost/asio/write.hpp>

namespace freshet::loadgen {

namespace asio = boost::asio;

Result<std::unique_ptr<Connection>> Connection::Open(const std::string& host, uint16_t port) {
  auto connection = std::make_unique<Connection>();
  boost::system::error_code error;
  asio::ip::tcp::resolver resolver(connection->context_);
  asio::connect(connection->socket_, resolver.resolve(host, std::to_string(port)), error);
  if (error) return Fail(Errc::kIo, "cannot connect to {}:{}: {}", host, port, error.message());
  connection->socket_.set_option(asio::ip::tcp::no_delay(true));

  pb::ApiVersionsRequest hello;
  hello.set_client_name("freshet-loadgen");
  hello.set_client_version("1");
  TRY(connection->Call<pb::ApiVersionsResponse>(ApiKey::kApiVersions, hello));
  return connection;
}

Status Connection::Send(ApiKey key, const Message& request) {
  buffer_.clear();
  const size_t size = RequestHeader::kSize + request.ByteSizeLong();
  RequestHeader{.frame_size = size, .key = key, .id = next_id_++}.Write(buffer_);
  request.AppendToString(&buffer_);
  boost::system::error_code error;
  asio::write(socket_, asio::buffer(buffer_), error);
  if (error) return Fail(Errc::kIo, "cannot send: {}", error.message());
  return {};
}

Result<std::string_view> Connection::Read(size_t size) {
  boost::system::error_code error;
  buffer_.resize_and_overwrite(size, [&](char* data, size_t) {
    return asio::read(socket_, asio::buffer(data, size), error);
  });
  if (error) return Fail(Errc::kIo, "cannot receive: {}", error.message());
  return buffer_;
}

Result<int32_t> Connection::Receive(Message& reply) {
  const ReplyHeader header = TRY(ReplyHeader::Parse(TRY(Read(ReplyHeader::kSize))));
  const std::string_view body = TRY(Read(header.frame_size - ReplyHeader::kSize));
  pb::ErrorResponse error;
  const bool failed = header.kind == ReplyHeader::Kind::kError;
  if (!(failed ? error : reply).ParseFromString(body)) {
    return Fail(Errc::kMalformed, "cannot parse a reply");
  }
  if (!failed) return header.id;
  return Fail(Errc::kIo, "a call failed with code {}: {}", error.error_code(),
              error.error_message());
}

Status Connection::Pipeline(ApiKey key, size_t count, size_t window,
                            const std::function<const Message&(size_t)>& request, Message& reply,
                            const std::function<Status(size_t)>& check) {
  const int32_t first = next_id_;
  size_t sent = 0;
  for (size_t answered = 0; answered < count; ++answered) {
    for (; sent < std::min(count, answered + window); ++sent) TRY(Send(key, request(sent)));
    TRY(check(TRY(Receive(reply)) - first));
  }
  return {};
}

}  // namespace freshet::loadgen
