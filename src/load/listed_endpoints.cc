#include "load/listed_endpoints.h"

#include <boost/algorithm/string.hpp>

#include "base/units.h"
#include "lake/store/store.h"

namespace freshet {
namespace {

constexpr std::string_view kAnyBucket = "*.";

struct ListedEndpoint {
  std::string url;
  bool with_buckets = false;  // Whether a bucket's name may come before the host's.
};

// In lower case, and with the port that the scheme implies.
std::string HostAndPort(const std::string& scheme, const std::string& authority) {
  const bool has_port = authority.contains(':') && !authority.ends_with(']');
  const char* usual = scheme == "https" ? ":443" : ":80";
  return boost::to_lower_copy(authority) + (has_port ? "" : usual);
}

// An endpoint that is given without a scheme takes that of the listed one.
Result<ListedEndpoint> FindListed(std::span<const std::string> listed, const std::string& given) {
  const bool has_scheme = given.contains("://");
  const UriParts wanted(has_scheme ? given : "any://" + given);
  std::optional<ListedEndpoint> found;
  for (const std::string& url : listed) {
    UriParts known(url);
    const bool with_buckets = known.authority.starts_with(kAnyBucket);
    if (with_buckets) known.authority.erase(0, kAnyBucket.size());
    if ((!has_scheme || wanted.scheme == known.scheme) && (!found || with_buckets) &&
        HostAndPort(known.scheme, wanted.authority) == HostAndPort(known.scheme, known.authority))
      found = ListedEndpoint{known.scheme + "://" + known.authority, with_buckets};
  }
  if (found) return *found;
  // What comes before an @ may be a password.
  return Fail(Errc::kUnauthorized,
              "a load from {:.200?} takes ALTER on the cluster, as load.remote.endpoints does not "
              "list it",
              wanted.authority.substr(wanted.authority.rfind('@') + 1));
}

bool IsPlainHostPart(const std::string& name) {
  return boost::all(name, boost::is_alnum(std::locale::classic()) || boost::is_any_of(".-_"));
}

Result<Properties> ConfineHdfs(std::span<const std::string> listed, const UriParts& path,
                               const Properties& given) {
  std::vector<std::string> urls =
      SplitList(FindSetting(given, {"webhdfsurl", "namenodehttpaddress"}));
  if (urls.empty()) urls.push_back(path.authority.substr(0, path.authority.rfind(':')) + ":9870");
  for (std::string& url : urls) url = TRY(FindListed(listed, url)).url;
  return Properties{{"webhdfs.url", boost::join(urls, ",")},
                    {"hadoop.username", FindSetting(given, {"username"})}};
}

Result<Properties> ConfineS3(std::span<const std::string> listed, const UriParts& path,
                             const Properties& given) {
  const ListedEndpoint endpoint = TRY(FindListed(listed, FindSetting(given, {"endpoint"})));
  const std::string region = FindSetting(given, {"region", "endpointregion"});
  if (path.authority.empty() || !IsPlainHostPart(path.authority) || !IsPlainHostPart(region))
    return Fail(Errc::kMalformed,
                "the names of a bucket and a region have only letters, digits, '.', '-' and '_'");
  return Properties{
      {"s3.endpoint", endpoint.url},
      {"s3.region", region},
      {"s3.path-style-access",
       endpoint.with_buckets ? FindSetting(given, {"pathstyleaccess", "usepathstyle"}) : "true"},
      {"s3.access-key", FindSetting(given, {"accesskey", "accesskeyid"})},
      {"s3.secret-key", FindSetting(given, {"secretkey", "secretaccesskey", "accesskeysecret"})},
      {"s3.session-token", FindSetting(given, {"token", "sessiontoken", "securitytoken"})}};
}

}  // namespace

Result<Properties> ConfineToListed(std::span<const std::string> listed, const std::string& path,
                                   const Properties& given) {
  const UriParts parts(path);
  // It would lead out of the store's part of the endpoint.
  if (parts.path.contains("/../") || parts.path.ends_with("/..") || parts.authority == "..")
    return Fail(Errc::kMalformed, "a path cannot have a folder named ..");
  Properties settings = TRY(parts.scheme == "hdfs" ? ConfineHdfs(listed, parts, given)
                                                   : ConfineS3(listed, parts, given));
  std::erase_if(settings, [](const auto& setting) { return setting.second.empty(); });
  return settings;
}

}  // namespace freshet
