#include "lake/store/store.h"

#include <algorithm>
#include <boost/algorithm/string/case_conv.hpp>
#include "base/random.h"

namespace freshet {

UriParts::UriParts(std::string_view uri) {
  if (const size_t colon = uri.find(":/");
      colon != std::string_view::npos && uri.find('/') > colon) {
    scheme = boost::to_lower_copy(std::string(uri.substr(0, colon)));
    uri.remove_prefix(colon + 1);
    if (uri.starts_with("//")) {
      authority = uri.substr(2, uri.find('/', 2) - 2);
      uri.remove_prefix(2 + authority.size());
    }
  }
  path = uri;
}

Result<std::shared_ptr<FileStore>> FileStore::For(const std::string& uri,
                                                  const Properties& settings, std::stop_token stop,
                                                  StoreAccess access) {
  const UriParts parts(uri);
  const std::string& scheme = parts.scheme;
  if (parts.authority.contains('@'))
    return Fail(Errc::kInvalidConfig, "a path cannot hold a login");
  if (scheme.empty() || (scheme == "file" && parts.authority.empty())) return NewLocalStore();
  if (scheme == "s3" || scheme == "s3a" || scheme == "s3n" || scheme == "oss")
    return NewS3Store(settings, std::move(stop), access);
  if (scheme == "hdfs") return NewHdfsStore(parts, settings, std::move(stop), access);
  return Fail(Errc::kInvalidConfig,
              "{} is no local path, and does not start with file:///, s3://, oss:// or hdfs://",
              uri);
}

Result<std::string> FileStore::Read(const std::string& uri) {
  std::optional<std::string> bytes = TRY(Find(uri));
  if (!bytes) return Fail(Errc::kFileMissing, "{} is missing", uri);
  return *std::move(bytes);
}

std::string TemporaryBeside(const std::string& path) {
  return fmt::format("{}.{}{}.tmp", path.substr(0, path.rfind('/') + 1), kOwnMark, NewUuid());
}

std::string FindSetting(const Properties& settings, std::initializer_list<std::string_view> names) {
  for (const auto& [name, value] : settings) {
    std::string bare = boost::to_lower_copy(name);
    bool prefixed = false;
    for (const std::string_view prefix :
         {"iceberg.", "hadoop.", "fs.", "dfs.", "s3a.", "s3.", "oss.", "aws_", "client."}) {
      if (!bare.starts_with(prefix)) continue;
      bare.erase(0, prefix.size());
      prefixed = true;
    }
    // By itself, that is a catalog's.
    if (!prefixed && bare == "token") continue;
    std::erase_if(bare,
                  [](char letter) { return letter == '.' || letter == '-' || letter == '_'; });
    if (std::ranges::contains(names, bare)) return value;
  }
  return "";
}

}  // namespace freshet
