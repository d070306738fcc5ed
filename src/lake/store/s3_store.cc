#include <boost/property_tree/xml_parser.hpp>
#include <ctime>
#include <sstream>

#include "base/units.h"
#include "lake/store/remote_store.h"

namespace freshet {
namespace {

using Tree = boost::property_tree::ptree;

// Empty unless it is XML.
Tree ParseXml(const std::string& text) try {
  std::istringstream stream(text);
  Tree tree;
  boost::property_tree::read_xml(stream, tree);
  return tree;
} catch (const boost::property_tree::ptree_error&) {
  return {};
}

std::string CodeOf(const HttpReply& reply) { return ParseXml(reply.body).get("Error.Code", ""); }

std::unexpected<Error> S3Refusal(const std::string& uri, const HttpReply& reply) {
  // The rest of the reply may repeat a key.
  const std::string code = CodeOf(reply);
  const bool keys = reply.status == 401 || reply.status == 403;
  return Fail(keys || code == "NoSuchBucket" ? Errc::kInvalidConfig : Errc::kIo,
              "S3 answered {} {:.60} for {}{}", reply.status, code, uri,
              keys ? "; check the access key and the secret key" : "");
}

class S3Store final : public RemoteStore {
 public:
  using RemoteStore::RemoteStore;

  Status Configure(const Properties& settings) {
    region_ = FindSetting(settings, {"region", "endpointregion"});
    if (region_.empty()) region_ = "us-east-1";
    const std::string endpoint = FindSetting(settings, {"endpoint"});
    if (endpoint.contains('@'))
      return Fail(Errc::kInvalidConfig, "the S3 endpoint cannot hold a login");
    const UriParts parts(endpoint.contains("://") ? endpoint : "https://" + endpoint);
    host_ = endpoint.empty() ? fmt::format("s3.{}.amazonaws.com", region_) : parts.authority;
    const bool odd_port = host_.contains(':') && !host_.ends_with(":443");
    scheme_ = odd_port && !endpoint.contains("://") ? "http" : parts.scheme;
    oss_ = host_.ends_with(".aliyuncs.com");
    const std::string style = FindSetting(settings, {"pathstyleaccess", "usepathstyle"});
    path_style_ =
        style.empty() ? !oss_ && !host_.ends_with(".amazonaws.com") : TRY(ParseBoolean(style));

    const std::string access = FindSetting(settings, {"accesskey", "accesskeyid"});
    const std::string secret =
        FindSetting(settings, {"secretkey", "secretaccesskey", "accesskeysecret"});
    if (access.empty() != secret.empty())
      return Fail(Errc::kInvalidConfig, "S3 needs both an access key and a secret key, or neither");
    if (!access.empty()) keys_ = access + ":" + secret;
    token_ = FindSetting(settings, {"token", "sessiontoken", "securitytoken"});
    return {};
  }

  Result<std::optional<std::string>> Get(const std::string& uri,
                                         std::optional<Range> range) override {
    HttpRequest request = Request("GET", uri);
    if (range)
      request.headers.push_back(
          fmt::format("Range: bytes={}-{}", range->position, range->position + range->size - 1));
    HttpReply reply = TRY(SendHttp(request, stop()));
    if (reply.ok()) return std::move(reply.body);
    if (CodeOf(reply) == "NoSuchKey") return std::nullopt;
    return S3Refusal(uri, reply);
  }

  Status Send(const std::string& uri, const HttpBody& body) override {
    return Expect(uri, Request("PUT", uri, body)).transform([](const HttpReply&) {});
  }

  Result<bool> PutIfAbsent(const std::string& uri, std::string_view bytes) override {
    HttpRequest request = Request("PUT", uri, {bytes});
    request.headers.emplace_back(oss_ ? "x-oss-forbid-overwrite: true" : "If-None-Match: *");
    const HttpReply reply = TRY(SendHttp(request, stop()));
    if (reply.ok()) return true;
    if (reply.status != 412 && reply.status != 409) return S3Refusal(uri, reply);
    if (!reply.repeated) return false;
    // It may have met its own first attempt. While there is no file, that one may yet make it.
    const std::optional<std::string> found = TRY(Find(uri));
    if (!found) return S3Refusal(uri, reply);
    return *found == bytes;
  }

  Status Move(const std::string& from, const std::string& to) override {
    const UriParts source(from);
    HttpRequest request = Request("PUT", to);
    request.headers.push_back("x-amz-copy-source: " +
                              PercentEncode("/" + source.authority + source.path, "/"));
    const HttpReply reply = TRY(SendHttp(request, stop()));
    // A copy can fail after its status has been sent.
    if ((!reply.ok() || !CodeOf(reply).empty()) && !TRY(Get(to, Range{0, 1})))
      return S3Refusal(from, reply);
    return Remove(from);
  }

  Status Remove(const std::string& uri) override {
    const HttpReply reply = TRY(SendHttp(Request("DELETE", uri), stop()));
    return reply.ok() || reply.status == 404 ? Status() : S3Refusal(uri, reply);
  }

  Result<std::vector<Entry>> List(const std::string& folder, Depth depth,
                                  const std::string& after) override {
    const UriParts parts(folder + "/");
    const std::string prefix = parts.path.substr(1);
    std::vector<Entry> entries;
    for (std::string next;;) {
      HttpRequest request = Request("GET", fmt::format("s3://{}/", parts.authority));
      request.url += "?list-type=2&prefix=" + PercentEncode(prefix);
      if (depth == Depth::kFolder) request.url += "&delimiter=%2F";
      if (!next.empty()) request.url += "&continuation-token=" + PercentEncode(next);
      if (next.empty() && !after.empty())
        request.url += "&start-after=" + PercentEncode(prefix + after);
      const Tree tree = ParseXml(TRY(Expect(folder, request)).body);
      const auto page = tree.get_child_optional("ListBucketResult");
      if (!page) return Fail(Errc::kInvalidConfig, "{} does not answer as S3 does", host_);
      for (const auto& [tag, item] : *page) {
        const std::string key = item.get("Key", "");
        if (tag != "Contents" || !key.starts_with(prefix) || key.ends_with('/')) continue;
        std::tm time{};
        strptime(item.get("LastModified", "").c_str(), "%Y-%m-%dT%H:%M:%S", &time);
        entries.emplace_back(key.substr(prefix.size()), item.get<int64_t>("Size", 0),
                             Timestamp(std::chrono::seconds(timegm(&time) + 1)));
      }
      next = page->get("NextContinuationToken", "");
      if (next.empty() || page->get("IsTruncated", "") != "true") return entries;
    }
  }

 private:
  [[nodiscard]] HttpRequest Request(std::string method, const std::string& uri,
                                    const HttpBody& body = {}) const {
    const UriParts parts(uri);
    const std::string bucket = PercentEncode(parts.authority);
    const std::string root = path_style_ ? host_ + "/" + bucket : bucket + "." + host_;
    HttpRequest request{std::move(method),
                        scheme_ + "://" + root + PercentEncode(parts.path, "/"),
                        {},
                        body,
                        keys_.empty() ? "" : region_,
                        keys_};
    if (!token_.empty()) request.headers.push_back("x-amz-security-token: " + token_);
    return request;
  }

  [[nodiscard]] Result<HttpReply> Expect(const std::string& uri, const HttpRequest& request) const {
    HttpReply reply = TRY(SendHttp(request, stop()));
    if (!reply.ok()) return S3Refusal(uri, reply);
    return reply;
  }

  std::string scheme_;
  std::string host_;
  std::string region_;
  std::string keys_;
  std::string token_;
  bool path_style_ = true;
  bool oss_ = false;
};

}  // namespace

Result<std::shared_ptr<FileStore>> NewS3Store(const Properties& settings, std::stop_token stop) {
  auto store = std::make_shared<S3Store>(std::move(stop));
  TRY(store->Configure(settings));
  return store;
}

}  // namespace freshet
