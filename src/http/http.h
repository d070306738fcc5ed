#pragma once

#include <cstdio>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace freshet {

// Bytes to send, in memory or in a file. It borrows them.
struct HttpBody {
  std::string_view bytes;
  std::FILE* file = nullptr;
  int64_t file_size = 0;
};

// No more is kept of a reply that is not a success.
constexpr size_t kShortReplyBytes = 64 << 10;

struct HttpRequest {
  std::string method;
  std::string url;
  std::vector<std::string> headers;
  HttpBody body;
  // If there is a region, the request is signed for S3 with `keys`, which are "access:secret".
  std::string region;
  std::string keys;
  bool repeatable = true;  // Whether it may be sent again after a failure.
  size_t max_reply_bytes = 4 << 20;
};

struct HttpReply {
  [[nodiscard]] bool ok() const { return status / 100 == 2; }

  int64_t status = 0;
  std::string body;
  std::string location;   // Of a redirect, which is not followed.
  bool repeated = false;  // Whether an earlier attempt failed, which may still take effect.
};

// Fails if no reply came, or with kTooLarge if it is beyond the request's limit. Thread-safe.
Result<HttpReply> SendHttp(const HttpRequest& request, const std::stop_token& stop);

// Percent-encodes all but letters, digits, "-._~" and those of `kept`.
std::string PercentEncode(std::string_view text, std::string_view kept = "");
std::string PercentDecode(std::string_view text);

}  // namespace freshet
