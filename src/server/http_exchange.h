#pragma once

#include <functional>
#include <span>
#include <string>
#include <string_view>

#include "base/clock.h"
#include "base/result.h"
#include "format/types.h"

namespace freshet {

constexpr std::string_view kJsonType = "application/json";

// One HTTP request and its reply. Its calls block.
class HttpExchange {
 public:
  virtual ~HttpExchange() = default;

  // Empty if the request has none. `name` is in lower case.
  [[nodiscard]] std::string Header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
  // Some of the body, or nothing at its end. A body that breaks off is an error.
  virtual Result<size_t> Read(std::span<char> into) = 0;
  // Tells a client that waits to send its body. Read() does it by itself.
  virtual void Continue() = 0;

  virtual void Reply(int status, std::string_view type, std::string_view body) = 0;
  // A reply of status 200 in pieces. If it is not ended, the client sees the connection break.
  virtual Status Stream(std::string_view type, std::string_view piece) = 0;
  virtual void EndStream(const Properties& trailers) = 0;
  // Whether the client has hung up. Thread-safe.
  [[nodiscard]] virtual bool Abandoned() const = 0;
  // Whether it is waiting for a body that comes very slowly, or not at all. Thread-safe.
  [[nodiscard]] virtual bool Trickling() const = 0;

  // A route calls it once the client has logged in. It fails if the server has no room.
  std::function<Status()> admit;
  std::string method;
  std::string target;
  Properties headers;
  std::string peer;
  Properties reply_headers;
};

// Serves the requests on a socket until it closes or is idle for that long.
void ServeHttp(int socket, const std::string& peer, Millis idle_limit,
               const std::function<void(HttpExchange&)>& handle);

}  // namespace freshet
