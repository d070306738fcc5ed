#include "http/http.h"

#include <arrow/util/uri.h>

#include "base/background.h"
#include "http/curl_handle.h"

namespace freshet {
namespace {

constexpr int kAttempts = 3;
constexpr Millis kFirstPause(100);
constexpr long kConnectSeconds = 10;
constexpr long kStallSeconds = 30;

size_t Supply(char* into, size_t /*one*/, size_t room, void* from) {
  auto& body = *static_cast<HttpBody*>(from);
  if (body.file) return std::fread(into, 1, room, body.file);
  const size_t count = body.bytes.copy(into, room);
  body.bytes.remove_prefix(count);
  return count;
}

Result<HttpReply> SendOnce(const HttpRequest& request, const std::stop_token& stop) {
  // It keeps the thread's connections open.
  thread_local CurlHandle curl;
  curl.Reset();
  std::vector<std::string> headers = {"Expect:"};
  for (const std::string& header : request.headers) {
    if (header.find_first_of("\r\n") != std::string::npos)
      return Fail(Errc::kInvalidConfig, "a key or token has a line break");
    headers.push_back(header);
  }
  HttpBody body = request.body;
  curl.Set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
  curl.Set(CURLOPT_NOSIGNAL, 1L);
  curl.Set(CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl.Set(CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl.Set(CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  if (request.method == "PUT" || request.method == "POST") {
    if (body.file && std::fseek(body.file, 0, SEEK_SET) != 0)
      return Fail(Errc::kIo, "cannot read a temporary file");
    curl.Set(CURLOPT_UPLOAD, 1L);
    curl.Set(CURLOPT_READFUNCTION, Supply);
    curl.Set(CURLOPT_READDATA, &body);
    curl.Set(CURLOPT_INFILESIZE_LARGE,
             static_cast<curl_off_t>(body.file ? body.file_size : std::ssize(body.bytes)));
  }
  if (!request.region.empty()) {
    curl.Set(CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", request.region).c_str());
    curl.Set(CURLOPT_USERPWD, request.keys.c_str());
  }

  HttpReply reply;
  size_t limit = request.max_reply_bytes;
  bool cut = false;
  // Gathers the reply's body, and ends the transfer at its limit.
  const auto receive = [&](std::string_view bytes) {
    if (reply.body.empty()) {
      reply.status = curl.status();
      if (!reply.ok()) limit = kShortReplyBytes;
      curl_off_t length = 0;
      curl_easy_getinfo(curl.get(), CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
      cut = std::cmp_greater(length, limit);
      if (length > 0 && !cut) reply.body.reserve(length);
    }
    cut = cut || reply.body.size() + bytes.size() > limit;
    if (!cut) reply.body += bytes;
    return !cut;
  };
  const CURLcode code = curl.Perform(request.url, headers, receive,
                                     [&](int64_t, int64_t) { return !stop.stop_requested(); });
  TRY(CheckNotStopped(stop, "work"));
  const std::string address = request.url.substr(0, request.url.find('?'));
  if (cut && reply.ok())
    return Fail(Errc::kTooLarge, "the reply from {} is larger than the limit of {} bytes", address,
                limit);
  if (code != CURLE_OK && !cut)
    return Fail(Errc::kIo, "no reply from {}: {}", address, curl_easy_strerror(code));
  reply.status = curl.status();
  const char* location = nullptr;
  curl_easy_getinfo(curl.get(), CURLINFO_REDIRECT_URL, &location);
  if (location) reply.location = location;
  return reply;
}

}  // namespace

Result<HttpReply> SendHttp(const HttpRequest& request, const std::stop_token& stop) {
  for (int attempt = 1;; ++attempt) {
    Result<HttpReply> reply = SendOnce(request, stop);
    if (reply) reply->repeated = attempt > 1;
    const bool passing =
        reply ? reply->status >= 500 || reply->status == 429 : reply.error().code == Errc::kIo;
    if (!passing || !request.repeatable || attempt == kAttempts) return reply;
    Sleep(kFirstPause * attempt * attempt, stop);
  }
}

std::string PercentEncode(std::string_view text, std::string_view kept) {
  std::string encoded;
  for (const char letter : text)
    encoded +=
        kept.contains(letter) ? std::string(1, letter) : arrow::util::UriEscape({&letter, 1});
  return encoded;
}

std::string PercentDecode(std::string_view text) { return arrow::util::UriUnescape(text); }

}  // namespace freshet
