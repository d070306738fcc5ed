#include "server/http_exchange.h"

#include <poll.h>
#include <sys/socket.h>

#include <atomic>
#include <boost/algorithm/string/case_conv.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/buffer_body.hpp>
#include <boost/beast/http/parser.hpp>

namespace freshet {
namespace {

namespace beast = boost::beast;
namespace http = beast::http;

constexpr uint32_t kMaxHeaderBytes = 256 << 10;
constexpr uint64_t kSmallBody = 1 << 20;
// A body trickles if, after its first second, it has come at less than this many bytes a second.
constexpr int64_t kTrickleRate = 1000;

class Exchange final : public HttpExchange {
 public:
  Exchange(int socket, beast::flat_buffer& buffer) : socket_(socket), buffer_(buffer) {
    parser_.header_limit(kMaxHeaderBytes);
    parser_.body_limit(boost::none);
  }

  Status ReadHead() {
    while (!parser_.is_header_done()) TRY(Parse());
    const auto& request = parser_.get();
    method = request.method_string();
    target = request.target();
    for (const auto& field : request)
      headers[boost::to_lower_copy(std::string(field.name_string()), std::locale::classic())] =
          field.value();
    waiting_ = beast::iequals(Header("expect"), "100-continue");
    keep_alive_ = request.keep_alive() && request.version() == 11;
    chunks_ = request.version() == 11;
    parser_.eager(true);
    began_ = std::chrono::steady_clock::now();
    return {};
  }

  Result<size_t> Read(std::span<char> into) override {
    Continue();
    auto& body = parser_.get().body();
    body = {into.data(), into.size()};
    while (!parser_.is_done() && body.size == into.size()) TRY(Parse());
    return into.size() - body.size;
  }

  void Continue() override {
    if (std::exchange(waiting_, false)) std::ignore = Send("HTTP/1.1 100 Continue\r\n\r\n");
  }

  void Reply(int status, std::string_view type, std::string_view body) override {
    if (!waiting_ && parser_.is_header_done() && !parser_.chunked() &&
        parser_.content_length_remaining().value_or(0) < kSmallBody)
      Drain();
    reply_headers["Content-Length"] = fmt::to_string(body.size());
    ended_ = Send(Head(status, type).append(method == "HEAD" ? "" : body)).has_value();
  }

  Status Stream(std::string_view type, std::string_view piece) override {
    std::string bytes;
    if (!std::exchange(streaming_, true)) {
      if (chunks_) reply_headers["Transfer-Encoding"] = "chunked";
      bytes = Head(200, type);
    }
    if (!piece.empty())
      bytes += chunks_ ? fmt::format("{:x}\r\n{}\r\n", piece.size(), piece) : piece;
    return Send(bytes);
  }

  void EndStream(const Properties& trailers) override {
    ended_ = !chunks_ || Send("0\r\n" + Lines(trailers));
  }

  [[nodiscard]] bool Abandoned() const override {
    pollfd state{socket_, POLLRDHUP};
    return poll(&state, 1, 0) > 0;
  }

  [[nodiscard]] bool Trickling() const override {
    const auto elapsed =
        std::chrono::floor<std::chrono::seconds>(std::chrono::steady_clock::now() - began_);
    return receiving_ && received_bytes_ < elapsed.count() * kTrickleRate;
  }

  // Returns whether another request may follow.
  bool Finish() {
    // A client may not read a reply until it has sent all, and closing now would reset it.
    if (ended_ && parser_.is_header_done() && !parser_.is_done()) {
      shutdown(socket_, SHUT_WR);
      waiting_ = false;
      Drain();
    }
    return ended_ && keep_alive_;
  }

 private:
  static std::string Lines(const Properties& fields) {
    std::string text;
    for (const auto& [name, value] : fields) text += fmt::format("{}: {}\r\n", name, value);
    return text + "\r\n";
  }

  std::string Head(int status, std::string_view type) {
    keep_alive_ = keep_alive_ && parser_.is_done();
    if (!keep_alive_) reply_headers["Connection"] = "close";
    reply_headers["Content-Type"] = type;
    reply_headers["X-Content-Type-Options"] = "nosniff";
    return fmt::format("HTTP/1.1 {} {}\r\n{}", status,
                       std::string_view(http::obsolete_reason(http::int_to_status(status))),
                       Lines(reply_headers));
  }

  void Drain() {
    std::array<char, 16 << 10> ignored{};
    while (!parser_.is_done() && Read(ignored)) {
    }
  }

  // Gives the parser what has come, or else waits for more.
  Status Parse() {
    TRY(broken_);
    beast::error_code error = http::error::need_more;
    if (buffer_.size() > 0) buffer_.consume(parser_.put(buffer_.data(), error));
    if (!error || error == http::error::need_buffer) return {};
    if (error != http::error::need_more)
      return broken_ = Fail(Errc::kMalformed, "the request is not valid HTTP: {}", error.message());
    if (buffer_.size() > kMaxHeaderBytes)
      return broken_ = Fail(Errc::kMalformed, "the request has a line of more than {} bytes",
                            kMaxHeaderBytes);
    const auto room = buffer_.prepare(parser_.is_header_done() ? 128 << 10 : 16 << 10);
    receiving_ = true;
    const ssize_t count = recv(socket_, room.data(), room.size(), 0);
    receiving_ = false;
    if (count < 0 && errno == EINTR) return {};
    if (count <= 0) return broken_ = Fail(Errc::kCancelled, "the request broke off before its end");
    buffer_.commit(count);
    if (parser_.is_header_done()) received_bytes_ += count;
    return {};
  }

  [[nodiscard]] Status Send(std::string_view bytes) const {
    while (!bytes.empty()) {
      const ssize_t count = send(socket_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (count < 0 && errno != EINTR) return Fail(Errc::kCancelled, "the client has left");
      bytes.remove_prefix(std::max<ssize_t>(count, 0));
    }
    return {};
  }

  const int socket_;
  beast::flat_buffer& buffer_;
  http::request_parser<http::buffer_body> parser_;
  Status broken_;
  std::chrono::steady_clock::time_point began_;  // When the head was complete.
  std::atomic<int64_t> received_bytes_ = 0;      // Since then.
  std::atomic<bool> receiving_ = false;
  bool waiting_ = false;  // For 100 Continue.
  bool keep_alive_ = false;
  bool chunks_ = false;
  bool streaming_ = false;
  bool ended_ = false;
};

}  // namespace

void ServeHttp(int socket, const std::string& peer, Millis idle_limit,
               const std::function<void(HttpExchange&)>& handle) {
  const timeval limit{idle_limit.count() / 1000, idle_limit.count() % 1000 * 1000};
  for (const int option : {SO_RCVTIMEO, SO_SNDTIMEO})
    setsockopt(socket, SOL_SOCKET, option, &limit, sizeof(limit));
  beast::flat_buffer buffer;
  for (bool open = true; open;) {
    Exchange exchange(socket, buffer);
    exchange.peer = peer;
    if (const Status head = exchange.ReadHead(); head) {
      handle(exchange);
    } else if (head.error().code == Errc::kMalformed) {
      exchange.Reply(400, "text/plain", head.error().message + "\n");
    }
    open = exchange.Finish();
  }
}

}  // namespace freshet
