// HDFS, through WebHDFS.

#include <atomic>

#include "base/units.h"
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

// A standby may redirect a request too, and the data node then passes on its refusal.
bool IsFromStandby(const HttpReply& reply) {
  return !reply.ok() && (reply.body.contains("StandbyException") ||
                         reply.body.contains("is not supported in state "));
}

// A value costs far more memory than its text, so their number has a limit too.
Json ParseListing(const std::string& text) {
  constexpr int kMaxDepth = 8;
  constexpr int kMaxEvents = 200'000;
  int events = 0;
  return Json::parse(text, [&](int depth, Json::parse_event_t, const Json&) {
    if (depth > kMaxDepth || ++events > kMaxEvents)
      throw std::length_error("a page of a WebHDFS listing has too many values");
    return true;
  });
}

class HdfsStore final : public RemoteStore {
 public:
  HdfsStore(std::vector<std::string> name_nodes, std::string user, std::stop_token stop,
            StoreAccess access)
      : RemoteStore(std::move(stop), access),
        name_nodes_(std::move(name_nodes)),
        user_(std::move(user)) {}

  Result<std::optional<std::string>> Get(const std::string& uri,
                                         std::optional<Range> range) override {
    const std::string operation =
        range ? fmt::format("OPEN&offset={}&length={}", range->position, range->size) : "OPEN";
    HttpReply reply = TRY(Call("GET", uri, operation, LimitOf(range)));
    if (reply.ok()) return std::move(reply.body);
    if (IsMissing(reply)) return std::nullopt;
    return HdfsRefusal(uri, reply);
  }

  Status Send(const std::string& uri, const HttpBody& body) override {
    const HttpReply reply =
        TRY(Rename(TRY(WriteBeside(uri, body)), uri, "&renameoptions=OVERWRITE"));
    return reply.ok() ? Status() : HdfsRefusal(uri, reply);
  }

  Result<bool> SendIfAbsent(const std::string& uri, std::string_view bytes) override {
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
      size_t listed = 0;
      // Each is a folder, and the last name of it that has been listed.
      for (std::vector<std::pair<std::string, std::string>> left(1); !left.empty();) {
        auto [below, last] = std::move(left.back());
        left.pop_back();
        const HttpReply reply = TRY(
            Call("GET", fmt::format("{}/{}", folder, below),
                 "LISTSTATUS_BATCH" + (last.empty() ? "" : "&startAfter=" + PercentEncode(last)),
                 kMaxPageBytes));
        if (!reply.ok() && IsMissing(reply)) continue;
        if (!reply.ok()) return HdfsRefusal(folder, reply);
        const Json whole = ParseListing(reply.body);
        const Json& page = whole.at("DirectoryListing");
        const Json& files = page.at("partialListing").at("FileStatuses").at("FileStatus");
        // The reply does not repeat the folder's name, but the entries do.
        listed += files.size() * below.size();
        TRY(CountPage(folder, reply, listed));
        for (const Json& file : files) {
          last = file.at("pathSuffix").get<std::string>();
          const std::string name = below + last;
          if (file.at("type") == "DIRECTORY") {
            if (depth == Depth::kTree) left.emplace_back(name + "/", "");
          } else if (name > after) {
            entries.emplace_back(name, file.at("length"), TimeOf(file.at("modificationTime")));
          }
        }
        if (page.at("remainingEntries") > 0) left.emplace_back(below, last);
      }
      return entries;
    });
  }

 private:
  // Asks the name node that last answered, and then the others until one is active.
  [[nodiscard]] Result<HttpReply> Call(const std::string& method, const std::string& uri,
                                       const std::string& operation,
                                       size_t max_reply_bytes = kShortReplyBytes,
                                       const HttpBody& body = {}) const {
    const std::string user = user_.empty() ? "" : "&user.name=" + PercentEncode(user_);
    const bool repeatable = !operation.starts_with("RENAME");
    const size_t first = active_;
    for (size_t tried = 1;; ++tried) {
      const size_t node = (first + tried - 1) % name_nodes_.size();
      Result<HttpReply> reply =
          Ask({.method = method,
               .url = fmt::format("{}/webhdfs/v1{}?op={}{}", name_nodes_[node],
                                  PercentEncode(UriParts(uri).path, "/"), operation, user),
               .repeatable = repeatable,
               .max_reply_bytes = max_reply_bytes},
              operation, body);
      const bool try_next =
          reply ? IsFromStandby(*reply) : repeatable && reply.error().code == Errc::kIo;
      if (reply && !try_next) active_ = node;
      if (!try_next) return reply;
      if (tried < name_nodes_.size()) continue;
      if (!reply) return reply;
      return Fail(Errc::kIo, "the name node {} is a standby; webhdfs.url must list the active one",
                  name_nodes_[node]);
    }
  }

  // For OPEN and CREATE, the name node says which data node has or takes the bytes.
  [[nodiscard]] Result<HttpReply> Ask(HttpRequest request, std::string_view operation,
                                      const HttpBody& body) const {
    HttpReply reply = TRY(Fetch(request));
    const bool creates = operation.starts_with("CREATE");
    if (reply.ok() && creates)
      return Fail(Errc::kInvalidConfig, "the name node named no data node to take a file's bytes");
    if (reply.ok() || reply.location.empty() || (!creates && !operation.starts_with("OPEN")))
      return reply;
    const UriParts target(reply.location);
    if (!access().by_operator && (!target.path.starts_with("/webhdfs/v1/") ||
                                  target.authority.find_first_of("@?#\\") != std::string::npos))
      return Fail(Errc::kUnauthorized, "the name node redirects to something that is not WebHDFS");
    request.url = reply.location;
    request.headers = {"Content-Type: application/octet-stream"};
    request.body = body;
    return Fetch(request);
  }

  [[nodiscard]] Result<std::string> WriteBeside(const std::string& uri,
                                                const HttpBody& body) const {
    std::string temporary = TemporaryBeside(uri);
    const HttpReply reply =
        TRY(Call("PUT", temporary, "CREATE&overwrite=true", kShortReplyBytes, body));
    if (!reply.ok()) return HdfsRefusal(uri, reply);
    return temporary;
  }

  [[nodiscard]] Result<HttpReply> Rename(const std::string& from, const std::string& to,
                                         std::string_view options = "") const {
    return Call("PUT", from,
                fmt::format("RENAME&destination={}{}", PercentEncode(UriParts(to).path), options));
  }

  std::vector<std::string> name_nodes_;
  mutable std::atomic<size_t> active_ = 0;
  std::string user_;
};

}  // namespace

Result<std::shared_ptr<FileStore>> NewHdfsStore(const UriParts& root, const Properties& settings,
                                                std::stop_token stop, StoreAccess access) {
  std::vector<std::string> urls =
      SplitList(FindSetting(settings, {"webhdfsurl", "namenodehttpaddress"}));
  if (urls.empty() && root.authority.empty())
    return Fail(Errc::kInvalidConfig, "an hdfs:// path without a host needs webhdfs.url");
  if (urls.empty())
    urls = {
        fmt::format("{}:{}", root.authority.substr(0, root.authority.rfind(':')), kUsualWebPort)};
  for (std::string& url : urls) {
    if (url.contains('@')) return Fail(Errc::kInvalidConfig, "webhdfs.url cannot hold a login");
    const UriParts web(url.contains("://") ? url : "http://" + url);
    url = web.scheme + "://" + web.authority;
  }
  return std::make_shared<HdfsStore>(std::move(urls), FindSetting(settings, {"username"}),
                                     std::move(stop), access);
}

}  // namespace freshet
