#include "cli/http_client.h"

#include <curl/curl.h>

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/random.h"
#include "cli/terminal.h"
#include "server/url_text.h"

namespace freshet {
namespace {

struct Transfer {
  CURL* curl;
  const HttpClient::Receiver& receive;
  const std::function<void(int64_t, int64_t)>& progress;
  std::function<bool()> go_on;
  Status status;
  std::string refusal;

  [[nodiscard]] long code() const {
    long code = 0;
    curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &code);
    return code;
  }

  [[nodiscard]] std::optional<std::string> Header(const char* name, unsigned origin) const {
    curl_header* header = nullptr;
    return curl_easy_header(curl, name, 0, origin, -1, &header) == CURLHE_OK
               ? std::optional(header->value)
               : std::nullopt;
  }

  static size_t Write(char* bytes, size_t, size_t size, void* data) {
    auto& transfer = *static_cast<Transfer*>(data);
    if (transfer.code() == 200) {
      transfer.status = transfer.receive({bytes, size});
    } else {
      transfer.refusal.append(bytes, size);
    }
    return transfer.status ? size : CURL_WRITEFUNC_ERROR;
  }

  static int Tick(void* data, curl_off_t, curl_off_t, curl_off_t size, curl_off_t sent) {
    const auto& transfer = *static_cast<Transfer*>(data);
    if (transfer.progress) transfer.progress(sent, size);
    return transfer.go_on() ? 0 : 1;
  }
};

std::unexpected<Error> Refusal(const std::string& body, long code) {
  const auto json = nlohmann::json::parse(body, nullptr, false);
  if (!json.contains("error") || !json["error"].is_object())
    return Fail(Errc::kIo, "the server answered {}: {:.200?}", code, body);
  return Fail(code == 404 ? Errc::kTableMissing : Errc::kMalformed, "{}",
              json["error"].value("message", ""));
}

}  // namespace

HttpClient::HttpClient(const ServerOptions& options)
    : options_(options), curl_(curl_easy_init(), curl_easy_cleanup) {
  if (!options_.server.contains("://")) options_.server.insert(0, "http://");
  while (options_.server.ends_with('/')) options_.server.pop_back();
  if (const char* authorities = std::getenv("SSL_CERT_FILE");
      authorities != nullptr && options_.ca_file.empty())
    options_.ca_file = authorities;
  if (!options.database.empty()) session_ = ToQueryText({{"database", options.database}});
}

Status HttpClient::Perform(const std::string& path, const Properties& headers,
                           const Receiver& receive,
                           const std::function<void(int64_t, int64_t)>& progress) {
  CURL* curl = curl_.get();
  curl_slist* lines = nullptr;
  for (const auto& [name, value] : headers) {
    if (value.find_first_of("\r\n") != std::string::npos)
      return Fail(Errc::kMalformed, "{} cannot have a line break", name);
  }
  for (const auto& [name, value] : headers)
    lines = curl_slist_append(lines, fmt::format("{}: {}", name, value).c_str());
  const std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> held(lines,
                                                                         curl_slist_free_all);
  Transfer transfer{curl, receive, progress,
                    [&] { return running_ ? PassInterruptOn() : !IsInterrupted(); }};
  curl_easy_setopt(curl, CURLOPT_URL, (options_.server + path).c_str());
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(curl, CURLOPT_PROXY, "");
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 20L);
  curl_easy_setopt(curl, CURLOPT_HTTPHEADER, lines);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, Transfer::Write);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, Transfer::Tick);
  curl_easy_setopt(curl, CURLOPT_XFERINFODATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
  if (!options_.ca_file.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, options_.ca_file.c_str());
  if (!options_.user.empty()) {
    curl_easy_setopt(curl, CURLOPT_USERNAME, options_.user.c_str());
    curl_easy_setopt(curl, CURLOPT_PASSWORD, options_.password.c_str());
  }
  const CURLcode outcome = curl_easy_perform(curl);
  TRY(transfer.status);
  if (outcome == CURLE_ABORTED_BY_CALLBACK) {
    TakeInterrupt();
    return Fail(Errc::kCancelled,
                "interrupted before the server's answer, so what it has done is not known");
  }
  // A URL may hold a login.
  const std::string where = options_.server.substr(options_.server.find_last_of("@/") + 1);
  if (outcome == CURLE_COULDNT_CONNECT)
    return Fail(
        Errc::kIo,
        "no server answers at {}; start `freshet server`, or name its HTTP port with --server",
        where);
  if (outcome == CURLE_PEER_FAILED_VERIFICATION)
    return Fail(Errc::kUnauthenticated,
                "the certificate of {} is for another name, or is not trusted; --ca-file names its "
                "authority",
                where);
  if (outcome != CURLE_OK)
    return Fail(Errc::kIo, "the request to {} failed: {}", where, curl_easy_strerror(outcome));
  session_ = transfer.Header("Freshet-Session", CURLH_HEADER).value_or(session_);
  if (const auto late = transfer.Header("Freshet-Error", CURLH_TRAILER)) return Refusal(*late, 200);
  return transfer.code() == 200 ? Status() : Refusal(transfer.refusal, transfer.code());
}

Status HttpClient::Send(const std::string& method, const std::string& path, std::string_view body,
                        const Receiver& receive, const Properties& headers) {
  CURL* curl = curl_.get();
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_CUSTOMREQUEST, method.c_str());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDS, body.begin());
  curl_easy_setopt(curl, CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
  return Perform(path, headers, receive, {});
}

Result<std::string> HttpClient::Ask(const std::string& method, const std::string& path,
                                    std::string_view body, const Properties& headers) {
  std::string reply;
  TRY(Send(
      method, path, body, [&](std::string_view bytes) { return reply += bytes, Status(); },
      headers));
  return reply;
}

Status HttpClient::Run(std::string_view sql, const std::string& accept, const Receiver& receive) {
  if (TakeInterrupt()) return Fail(Errc::kCancelled, "interrupted before the statement was sent");
  running_ = Running{RandomHex()};
  Status status = Send("POST", "/v1/sql?" + session_, sql, receive,
                       {{"Accept", accept},
                        {"Content-Type", "text/plain; charset=utf-8"},
                        {"TE", "trailers"},
                        {"Freshet-Request-Id", running_->id}});
  const bool passed_on = std::exchange(running_, std::nullopt)->interrupted;
  if (!TakeInterrupt() && !passed_on) return status;
  return Fail(
      Errc::kCancelled, "{}",
      status ? "interrupted too late: the statement has run to its end" : status.error().message);
}

bool HttpClient::PassInterruptOn() {
  if (TakeInterrupt() && std::exchange(running_->interrupted, true)) return false;
  if (!running_->interrupted || running_->server_told) return true;
  // The server may not have the request yet, so a refusal is tried again at the next call.
  const Result<std::string> told = HttpClient(options_).Ask("DELETE", "/v1/sql/" + running_->id);
  running_->server_told = told.has_value();
  return told || told.error().code != Errc::kCancelled;
}

Result<std::vector<std::vector<std::string>>> HttpClient::Rows(std::string_view sql) {
  std::string body;
  TRY(Run(sql, "application/json",
          [&](std::string_view bytes) { return body += bytes, Status(); }));
  std::vector<std::vector<std::string>> rows;
  const auto reply = nlohmann::json::parse(body);
  for (const auto& row : reply.at("rows")) {
    rows.emplace_back();
    for (const auto& cell : row)
      rows.back().push_back(cell.is_string() ? cell.get<std::string>() : cell.dump());
  }
  return rows;
}

Result<std::string> HttpClient::Put(const std::string& path, const Properties& headers,
                                    const std::string& file,
                                    const std::function<void(int64_t, int64_t)>& progress) {
  const std::unique_ptr<FILE, int (*)(FILE*)> input(std::fopen(file.c_str(), "rb"), std::fclose);
  if (!input)
    return Fail(Errc::kFileMissing, "cannot open it: {}", std::generic_category().message(errno));
  CURL* curl = curl_.get();
  curl_easy_reset(curl);
  curl_easy_setopt(curl, CURLOPT_UPLOAD, 1L);
  curl_easy_setopt(curl, CURLOPT_READDATA, input.get());
  curl_easy_setopt(curl, CURLOPT_UPLOAD_BUFFERSIZE, 1L << 20);
  curl_easy_setopt(curl, CURLOPT_INFILESIZE_LARGE,
                   static_cast<curl_off_t>(std::filesystem::file_size(file)));
  std::string reply;
  TRY(Perform(
      path, headers, [&](std::string_view bytes) { return reply += bytes, Status(); }, progress));
  return reply;
}

}  // namespace freshet
