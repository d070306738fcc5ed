#include <arrow/util/base64.h>
#include <aws/core/utils/xml/XmlSerializer.h>
#include <openssl/evp.h>

#include <ctime>

#include "base/units.h"
#include "lake/store/aws_keys.h"
#include "lake/store/remote_store.h"
#include "lake/store/s3_endpoint.h"

namespace freshet {
namespace {

using Aws::Utils::Xml::XmlDocument;
using Aws::Utils::Xml::XmlNode;

// Its root element is null unless it is XML with that root.
XmlDocument ParseXml(const std::string& text, std::string_view root) {
  // A page of a listing has a third as many, and each costs far more memory than its text.
  constexpr int64_t kMaxMarks = 100'000;
  const auto is_mark = [](char letter) { return letter == '<' || letter == '='; };
  if (std::ranges::count_if(text, is_mark) <= kMaxMarks) {
    XmlDocument document = XmlDocument::CreateFromXmlString(text);
    if (document.WasParseSuccessful() && !document.GetRootElement().IsNull() &&
        document.GetRootElement().GetName() == root)
      return document;
  }
  return XmlDocument::CreateFromXmlString("");
}

// Empty if there is no such element.
std::string TextOfChild(XmlNode parent, const char* name) {
  if (parent.IsNull() || parent.FirstChild(name).IsNull()) return "";
  return Aws::Utils::Xml::DecodeEscapedXmlText(parent.FirstChild(name).GetText());
}

std::string CodeOf(const HttpReply& reply) {
  return TextOfChild(ParseXml(reply.body, "Error").GetRootElement(), "Code");
}

bool RefusesKeys(const HttpReply& reply) {
  return reply.status == 401 || reply.status == 403 ||
         (reply.status == 400 && CodeOf(reply) == "ExpiredToken");
}

// The store checks it, and a bucket with Object Lock takes no upload without it.
Result<std::string> ChecksumHeader(const HttpBody& body) {
  const std::unique_ptr<EVP_MD_CTX, decltype(&EVP_MD_CTX_free)> hash(EVP_MD_CTX_new(),
                                                                     EVP_MD_CTX_free);
  if (EVP_DigestInit(hash.get(), EVP_md5()) != 1)
    return Fail(Errc::kUnsupported, "uploads to S3 need MD5, which OpenSSL does not offer");
  EVP_DigestUpdate(hash.get(), body.bytes.data(), body.bytes.size());
  if (body.file) {
    std::string block(64 << 10, '\0');
    const bool at_start = std::fseek(body.file, 0, SEEK_SET) == 0;
    for (int64_t left = body.file_size; left > 0; left -= std::ssize(block)) {
      block.resize(std::min(left, std::ssize(block)));
      if (!at_start || std::fread(block.data(), 1, block.size(), body.file) != block.size())
        return Fail(Errc::kIo, "cannot read a temporary file");
      EVP_DigestUpdate(hash.get(), block.data(), block.size());
    }
  }
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned int size = 0;
  EVP_DigestFinal(hash.get(), digest.data(), &size);
  return "Content-MD5: " +
         arrow::util::base64_encode(std::string(digest.begin(), digest.begin() + size));
}

std::unexpected<Error> S3Refusal(const std::string& uri, const HttpReply& reply) {
  // The rest of the reply may repeat a key.
  const std::string code = CodeOf(reply);
  const bool keys = RefusesKeys(reply);
  return Fail(keys || code == "NoSuchBucket" ? Errc::kInvalidConfig : Errc::kIo,
              "S3 answered {} {:.60} for {}{}", reply.status, code, uri,
              keys ? "; check the access key and the secret key" : "");
}

class S3Store final : public RemoteStore {
 public:
  using RemoteStore::RemoteStore;

  Status Configure(const Properties& settings) {
    endpoint_ = TRY(S3Endpoint::Parse(settings));
    keys_ = {FindSetting(settings, {"accesskey", "accesskeyid"}),
             FindSetting(settings, {"secretkey", "secretaccesskey", "accesskeysecret"}),
             FindSetting(settings, {"token", "sessiontoken", "securitytoken"})};
    if (keys_.access.empty() != keys_.secret.empty())
      return Fail(Errc::kInvalidConfig, "S3 needs both an access key and a secret key, or neither");
    return {};
  }

  Result<std::optional<std::string>> Get(const std::string& uri,
                                         std::optional<Range> range) override {
    HttpRequest request = Request("GET", uri);
    request.max_reply_bytes = LimitOf(range);
    if (range)
      request.headers.push_back(
          fmt::format("Range: bytes={}-{}", range->position, range->position + range->size - 1));
    HttpReply reply = TRY(Call(request));
    if (reply.ok()) return std::move(reply.body);
    if (CodeOf(reply) == "NoSuchKey") return std::nullopt;
    return S3Refusal(uri, reply);
  }

  Status Send(const std::string& uri, const HttpBody& body) override {
    return Expect(uri, TRY(UploadRequest(uri, body))).transform([](const HttpReply&) {});
  }

  Result<bool> SendIfAbsent(const std::string& uri, std::string_view bytes) override {
    HttpRequest request = TRY(UploadRequest(uri, {bytes}));
    request.headers.emplace_back(endpoint_.oss() ? "x-oss-forbid-overwrite: true"
                                                 : "If-None-Match: *");
    const HttpReply reply = TRY(Call(request));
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
    const HttpReply reply = TRY(Call(request));
    // A copy can fail after its status has been sent, so only its result says that it is done.
    const bool copied =
        reply.ok() && !ParseXml(reply.body, "CopyObjectResult").GetRootElement().IsNull();
    if (copied || TRY(Get(to, Range{0, 1}))) return Remove(from);
    if (!reply.ok() || !CodeOf(reply).empty()) return S3Refusal(from, reply);
    return Fail(Errc::kIo, "S3 gave no result for the copy of {}", from);
  }

  Status Remove(const std::string& uri) override {
    const HttpReply reply = TRY(Call(Request("DELETE", uri)));
    return reply.ok() || reply.status == 404 ? Status() : S3Refusal(uri, reply);
  }

  Result<std::vector<Entry>> List(const std::string& folder, Depth depth,
                                  const std::string& after) override {
    const UriParts parts(folder + "/");
    const std::string prefix = parts.path.substr(1);
    std::vector<Entry> entries;
    size_t listed = 0;
    for (std::string next;;) {
      HttpRequest request = Request("GET", fmt::format("s3://{}/", parts.authority));
      request.max_reply_bytes = kMaxPageBytes;
      request.url += "?list-type=2&prefix=" + PercentEncode(prefix);
      if (depth == Depth::kFolder) request.url += "&delimiter=%2F";
      if (!next.empty()) request.url += "&continuation-token=" + PercentEncode(next);
      if (next.empty() && !after.empty())
        request.url += "&start-after=" + PercentEncode(prefix + after);
      const HttpReply reply = TRY(Expect(folder, request));
      TRY(CountPage(folder, reply, listed));
      const XmlDocument document = ParseXml(reply.body, "ListBucketResult");
      XmlNode page = document.GetRootElement();
      if (page.IsNull()) return NotS3();
      for (XmlNode item = page.FirstChild("Contents"); !item.IsNull();
           item = item.NextNode("Contents")) {
        const std::string key = TextOfChild(item, "Key");
        if (!key.starts_with(prefix) || key.ends_with('/')) continue;
        const Result<int64_t> size = ParseInteger(TextOfChild(item, "Size"), 0, INT64_MAX);
        if (!size) return NotS3();
        std::tm time{};
        strptime(TextOfChild(item, "LastModified").c_str(), "%Y-%m-%dT%H:%M:%S", &time);
        entries.emplace_back(key.substr(prefix.size()), *size,
                             Timestamp(std::chrono::seconds(timegm(&time) + 1)));
      }
      if (TextOfChild(page, "IsTruncated") != "true") return entries;
      next = TextOfChild(page, "NextContinuationToken");
      if (next.empty()) return NotS3();
    }
  }

 private:
  [[nodiscard]] std::unexpected<Error> NotS3() const {
    return Fail(Errc::kInvalidConfig, "{} does not answer as S3 does", endpoint_.host);
  }

  [[nodiscard]] HttpRequest Request(std::string method, const std::string& uri) const {
    return {.method = std::move(method),
            .url = endpoint_.UrlOf(uri),
            .max_reply_bytes = kShortReplyBytes};
  }

  [[nodiscard]] Result<HttpRequest> UploadRequest(const std::string& uri,
                                                  const HttpBody& body) const {
    HttpRequest request = Request("PUT", uri);
    request.body = body;
    request.headers.push_back(TRY(ChecksumHeader(body)));
    return request;
  }

  [[nodiscard]] Result<HttpReply> Call(const HttpRequest& request) const {
    if (!keys_.access.empty() || !access().by_operator) return CallWith(keys_, request);
    const AwsKeys keys = OwnAwsKeys();
    HttpReply reply = TRY(CallWith(keys, request));
    if (!RefusesKeys(reply)) return reply;
    const AwsKeys renewed = RenewOwnAwsKeys();
    if (renewed == keys) return reply;
    HttpReply second = TRY(CallWith(renewed, request));
    second.repeated = second.repeated || reply.repeated;
    return second;
  }

  [[nodiscard]] Result<HttpReply> CallWith(const AwsKeys& keys, HttpRequest request) const {
    if (!keys.access.empty()) {
      request.region = endpoint_.region;
      request.keys = keys.access + ":" + keys.secret;
    }
    if (!keys.token.empty()) request.headers.push_back("x-amz-security-token: " + keys.token);
    Result<HttpReply> reply = Fetch(request);
    if (!reply && reply.error().code == Errc::kIo && endpoint_.lacked_scheme)
      reply.error().message += "; if the endpoint has no TLS, write http:// before it";
    return reply;
  }

  [[nodiscard]] Result<HttpReply> Expect(const std::string& uri, const HttpRequest& request) const {
    HttpReply reply = TRY(Call(request));
    if (!reply.ok()) return S3Refusal(uri, reply);
    return reply;
  }

  S3Endpoint endpoint_;
  AwsKeys keys_;  // Those of the settings.
};

}  // namespace

Result<std::shared_ptr<FileStore>> NewS3Store(const Properties& settings, std::stop_token stop,
                                              StoreAccess access) {
  auto store = std::make_shared<S3Store>(std::move(stop), access);
  TRY(store->Configure(settings));
  return store;
}

}  // namespace freshet
