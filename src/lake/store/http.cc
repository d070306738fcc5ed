#include "lake/store/http.h"

#include <arrow/util/uri.h>
#include <curl/curl.h>

#include <memory>

#include "base/background.h"

namespace freshet {
namespace {

constexpr int kAttempts = 3;
constexpr Millis kFirstPause(100);
constexpr long kConnectSeconds = 10;
constexpr long kStallSeconds = 30;

// Gathers a reply's body, and ends the transfer at its limit.
struct Receiver {
  CURL* curl;
  size_t limit;
  HttpReply reply;
  bool cut = false;
};

size_t Receive(char* bytes, size_t /*one*/, size_t count, void* into) {
  auto& [curl, limit, reply, cut] = *static_cast<Receiver*>(into);
  if (reply.body.empty()) {
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
    if (!reply.ok()) limit = kShortReplyBytes;
    curl_off_t length = 0;
    curl_easy_getinfo(curl, CURLINFO_CONTENT_LENGTH_DOWNLOAD_T, &length);
    cut = std::cmp_greater(length, limit);
    if (length > 0 && !cut) reply.body.reserve(length);
  }
  cut = cut || reply.body.size() + count > limit;
  if (cut) return 0;
  reply.body.append(bytes, count);
  return count;
}

size_t Supply(char* into, size_t /*one*/, size_t room, void* from) {
  auto& body = *static_cast<HttpBody*>(from);
  if (body.file) return std::fread(into, 1, room, body.file);
  const size_t count = body.bytes.copy(into, room);
  body.bytes.remove_prefix(count);
  return count;
}

int CheckStop(void* stop, curl_off_t, curl_off_t, curl_off_t, curl_off_t) {
  return static_cast<const std::stop_token*>(stop)->stop_requested() ? 1 : 0;
}

Result<HttpReply> SendOnce(const HttpRequest& request, const std::stop_token& stop) {
  // It keeps the thread's connections open.
  thread_local const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(),
                                                                                curl_easy_cleanup);
  CURL* curl = handle.get();
  curl_easy_reset(curl);
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers(
      curl_slist_append(nullptr, "Expect:"), curl_slist_free_all);
  for (const std::string& header : request.headers) {
    if (header.find_first_of("\r\n") != std::string::npos)
      return Fail(Errc::kInvalidConfig, "a key or token has a line break");
    curl_slist_append(headers.get(), header.c_str());
  }
  Receiver receiver{curl, request.max_reply_bytes};
  HttpReply& reply = receiver.reply;
  HttpBody body = request.body;
  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  if (const char* authorities = std::getenv("SSL_CERT_FILE"))
    curl_easy_setopt(curl, CURLOPT_CAINFO, authorities);
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, kConnectSeconds);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, kStallSeconds);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, CheckStop);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &stop);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Receive);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &receiver);
  if (request.method == "PUT" || request.method == "POST") {
    if (body.file && std::fseek(body.file, 0, SEEK_SET) != 0)
      return Fail(Errc::kIo, "cannot read a temporary file");
    curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
    curl_easy_setopt(curl, CURLOPT_READFUNCTION, Supply);
    curl_easy_setopt(curl, CURLOPT_READDATA, &body);
    curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE,
                     static_cast<curl_off_t>(body.file ? body.file_size : std::ssize(body.bytes)));
  }
  if (!request.region.empty()) {
    curl_easy_setopt(curl, CURLOPT_AWS_SIGV4, fmt::format("aws:amz:{}:s3", request.region).c_str());
    curl_easy_setopt(curl, CURLOPT_USERPWD, request.keys.c_str());
  }

  const CURLcode code = curl_easy_perform(curl);
  TRY(CheckNotStopped(stop, "work"));
  const std::string address = request.url.substr(0, request.url.find('?'));
  if (receiver.cut && reply.ok())
    return Fail(Errc::kTooLarge, "the reply from {} is larger than the limit of {} bytes", address,
                receiver.limit);
  if (code != CURLE_OK && !receiver.cut)
    return Fail(Errc::kIo, "no reply from {}: {}", address, curl_easy_strerror(code));
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &reply.status);
  const char* location = nullptr;
  curl_easy_getinfo(curl, CURLINFO_REDIRECT_URL, &location);
  if (location) reply.location = location;
  return std::move(reply);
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
