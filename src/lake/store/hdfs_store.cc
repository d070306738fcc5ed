// HDFS, through WebHDFS.

#include "lake/json.h"
#include "lake/store/remote_store.h"

namespace freshet {
namespace {

constexpr int kUsualWebPort = 9870;

std::unexpected<Error> HdfsRefusal(const std::string& uri, const HttpReply& reply) {
  const std::string message = TextAt(reply.body, "/RemoteException/message");
  const bool user = reply.status == 401 ||
                    TextAt(reply.body, "/RemoteException/exception") == "AccessControlException";
  return Fail(user ? Errc::kInvalidConfig : Errc::kIo, "WebHDFS answered {} for {}: {:.300}{}",
              reply.status, uri, message.substr(0, message.find('\n')),
              user ? "; check hadoop.username" : "");
}

bool IsMissing(const HttpReply& reply) {
  return TextAt(reply.body, "/RemoteException/exception") == "FileNotFoundException";
}

class HdfsStore final : public RemoteStore {
 public:
  HdfsStore(std::string url, std::string user, std::stop_token stop)
      : RemoteStore(std::move(stop)), url_(std::move(url)), user_(std::move(user)) {}

  Result<std::optional<std::string>> Get(const std::string& uri,
                                         std::optional<Range> range) override {
    HttpReply reply = TRY(Transfer(
        "GET", uri,
        range ? fmt::format("OPEN&offset={}&length={}", range->position, range->size) : "OPEN"));
    if (reply.ok()) return std::move(reply.body);
    if (IsMissing(reply)) return std::nullopt;
    return HdfsRefusal(uri, reply);
  }

  Status Send(const std::string& uri, const HttpBody& body) override {
    const HttpReply reply =
        TRY(Rename(TRY(WriteBeside(uri, body)), uri, "&renameoptions=OVERWRITE"));
    return reply.ok() ? Status() : HdfsRefusal(uri, reply);
  }

  Result<bool> PutIfAbsent(const std::string& uri, std::string_view bytes) override {
    const std::string temporary = TRY(WriteBeside(uri, {bytes}));
    const HttpReply reply = TRY(Rename(temporary, uri));
    if (!reply.ok()) return HdfsRefusal(uri, reply);
    if (TextAt(reply.body, "/boolean") == "true") return true;
    TRY(Remove(temporary));
    return false;
  }

  Status Move(const std::string& from, const std::string& to) override {
    TRY(Call("PUT", to.substr(0, to.rfind('/')), "MKDIRS"));
    const HttpReply reply = TRY(Rename(from, to));
    if (TextAt(reply.body, "/boolean") == "true" || TRY(Call("GET", to, "GETFILESTATUS")).ok())
      return {};
    return Fail(Errc::kIo, "WebHDFS did not move {}", from);
  }

  Status Remove(const std::string& uri) override {
    const HttpReply reply = TRY(Call("DELETE", uri, "DELETE"));
    return reply.ok() ? Status() : HdfsRefusal(uri, reply);
  }

  Result<std::vector<Entry>> List(const std::string& folder, Depth depth,
                                  const std::string& after) override {
    return Guarded([&]() -> Result<std::vector<Entry>> {
      std::vector<Entry> entries;
      for (std::vector<std::string> left{""}; !left.empty();) {
        const std::string below = std::move(left.back());
        left.pop_back();
        const HttpReply reply = TRY(Call("GET", fmt::format("{}/{}", folder, below), "LISTSTATUS"));
        if (!reply.ok() && IsMissing(reply)) continue;
        if (!reply.ok()) return HdfsRefusal(folder, reply);
        for (const Json& file : Json::parse(reply.body).at("FileStatuses").at("FileStatus")) {
          const std::string name = below + file.at("pathSuffix").get<std::string>();
          if (file.at("type") == "DIRECTORY") {
            if (depth == Depth::kTree) left.push_back(name + "/");
          } else if (name > after) {
            entries.emplace_back(name, file.at("length"), TimeOf(file.at("modificationTime")));
          }
        }
      }
      return entries;
    });
  }

 private:
  [[nodiscard]] Result<HttpReply> Call(std::string method, const std::string& uri,
                                       const std::string& operation) const {
    const std::string user = user_.empty() ? "" : "&user.name=" + PercentEncode(user_);
    return SendHttp({.method = std::move(method),
                     .url = fmt::format("{}/webhdfs/v1{}?op={}{}", url_,
                                        PercentEncode(UriParts(uri).path, "/"), operation, user),
                     .repeatable = !operation.starts_with("RENAME")},
                    stop());
  }

  // The name node says which data node has or takes the bytes.
  [[nodiscard]] Result<HttpReply> Transfer(const std::string& method, const std::string& uri,
                                           const std::string& operation,
                                           const HttpBody& body = {}) const {
    HttpReply reply = TRY(Call(method, uri, operation));
    if (reply.location.empty() || reply.ok()) return reply;
    return SendHttp({method, reply.location, {"Content-Type: application/octet-stream"}, body},
                    stop());
  }

  [[nodiscard]] Result<std::string> WriteBeside(const std::string& uri,
                                                const HttpBody& body) const {
    std::string temporary = TemporaryBeside(uri);
    const HttpReply reply = TRY(Transfer("PUT", temporary, "CREATE&overwrite=true", body));
    if (!reply.ok()) return HdfsRefusal(uri, reply);
    return temporary;
  }

  [[nodiscard]] Result<HttpReply> Rename(const std::string& from, const std::string& to,
                                         std::string_view options = "") const {
    return Call("PUT", from,
                fmt::format("RENAME&destination={}{}", PercentEncode(UriParts(to).path), options));
  }

  std::string url_;
  std::string user_;
};

}  // namespace

Result<std::shared_ptr<FileStore>> NewHdfsStore(const UriParts& root, const Properties& settings,
                                                std::stop_token stop) {
  std::string url = FindSetting(settings, {"webhdfsurl", "namenodehttpaddress"});
  if (url.empty() && root.authority.empty())
    return Fail(Errc::kInvalidConfig, "an hdfs:// path without a host needs webhdfs.url");
  if (url.empty())
    url = fmt::format("{}:{}", root.authority.substr(0, root.authority.rfind(':')), kUsualWebPort);
  if (url.contains('@')) return Fail(Errc::kInvalidConfig, "webhdfs.url cannot hold a login");
  const UriParts web(url.contains("://") ? url : "http://" + url);
  return std::make_shared<HdfsStore>(web.scheme + "://" + web.authority,
                                     FindSetting(settings, {"username"}), std::move(stop));
}

}  // namespace freshet
