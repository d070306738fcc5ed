#include "cli/http_client.h"

#include <filesystem>
#include <nlohmann/json.hpp>

#include "base/random.h"
#include "cli/terminal.h"
#include "http/curl_handle.h"
#include "server/url_text.h"

namespace freshet {
namespace {

std::optional<std::string> HeaderOf(const CurlHandle& curl, const char* name, unsigned origin) {
  curl_header* header = nullptr;
  if (curl_easy_header(curl.get(), name, 0, origin, -1, &header) != CURLHE_OK) return std::nullopt;
  return header->value;
}

std::unexpected<Error> Refusal(const std::string& body, long code) {
  const auto json = nlohmann::json::parse(body, nullptr, false);
  if (!json.contains("error") || !json["error"].is_object())
    return Fail(Errc::kIo, "the server answered {}: {:.200?}", code, body);
  return Fail(code == 404 ? Errc::kTableMissing : Errc::kMalformed, "{}",
              json["error"].value("message", ""));
}

}  // namespace

HttpClient::HttpClient(const ServerOptions& options)
    : options_(options), curl_(std::make_shared<CurlHandle>()) {
  if (!options_.server.contains("://")) options_.server.insert(0, "http://");
  while (options_.server.ends_with('/')) options_.server.pop_back();
  if (!options.database.empty()) session_ = ToQueryText({{"database", options.database}});
}

Status HttpClient::Perform(const std::string& path, const Properties& headers,
                           const Receiver& receive,
                           const std::function<void(int64_t, int64_t)>& progress) {
  std::vector<std::string> lines;
  for (const auto& [name, value] : headers) {
    if (value.find_first_of("\r\n") != std::string::npos)
      return Fail(Errc::kMalformed, "{} cannot have a line break", name);
    lines.push_back(fmt::format("{}: {}", name, value));
  }
  curl_->Set(CURLOPT_PROXY, "");
  curl_->Set(CURLOPT_CONNECTTIMEOUT, 20L);
  if (!options_.ca_file.empty()) curl_->Set(CURLOPT_CAINFO, options_.ca_file.c_str());
  if (!options_.user.empty()) {
    curl_->Set(CURLOPT_USERNAME, options_.user.c_str());
    curl_->Set(CURLOPT_PASSWORD, options_.password.c_str());
  }
  Status received;
  std::string refusal;
  const auto take = [&](std::string_view bytes) {
    if (curl_->status() == 200) {
      received = receive(bytes);
    } else {
      refusal += bytes;
    }
    return received.has_value();
  };
  const auto watch = [&](int64_t sent, int64_t size) {
    if (progress) progress(sent, size);
    return running_ ? PassInterruptOn() : !IsInterrupted();
  };
  const CURLcode outcome = curl_->Perform(options_.server + path, lines, take, watch);
  TRY(received);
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
  session_ = HeaderOf(*curl_, "Freshet-Session", CURLH_HEADER).value_or(session_);
  if (const auto late = HeaderOf(*curl_, "Freshet-Error", CURLH_TRAILER))
    return Refusal(*late, 200);
  return curl_->status() == 200 ? Status() : Refusal(refusal, curl_->status());
}

Status HttpClient::Send(const std::string& method, const std::string& path, std::string_view body,
                        const Receiver& receive, const Properties& headers) {
  curl_->Reset();
  curl_->Set(CURLOPT_CUSTOMREQUEST, method.c_str());
  curl_->Set(CURLOPT_POSTFIELDS, body.begin());
  curl_->Set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(body.size()));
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
  curl_->Reset();
  curl_->Set(CURLOPT_UPLOAD, 1L);
  curl_->Set(CURLOPT_READDATA, input.get());
  curl_->Set(CURLOPT_UPLOAD_BUFFERSIZE, 1L << 20);
  curl_->Set(CURLOPT_INFILESIZE_LARGE, static_cast<curl_off_t>(std::filesystem::file_size(file)));
  std::string reply;
  TRY(Perform(
      path, headers, [&](std::string_view bytes) { return reply += bytes, Status(); }, progress));
  return reply;
}

}  // namespace freshet
