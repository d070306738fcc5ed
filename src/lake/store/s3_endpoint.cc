#include "lake/store/s3_endpoint.h"

#include "base/units.h"
#include "http/http.h"
#include "lake/store/store.h"

namespace freshet {

Result<S3Endpoint> S3Endpoint::Parse(const Properties& settings) {
  S3Endpoint endpoint{.region = FindSetting(settings, {"region", "endpointregion"})};
  if (endpoint.region.empty()) endpoint.region = "us-east-1";
  const std::string given = FindSetting(settings, {"endpoint"});
  if (given.contains('@')) return Fail(Errc::kInvalidConfig, "the S3 endpoint cannot hold a login");
  const UriParts parts(given.contains("://") ? given : "https://" + given);
  if (parts.scheme != "http" && parts.scheme != "https")
    return Fail(Errc::kInvalidConfig, "the S3 endpoint's scheme must be https or http");
  endpoint.scheme = parts.scheme;
  endpoint.lacked_scheme = !given.empty() && !given.contains("://");
  endpoint.host =
      given.empty() ? fmt::format("s3.{}.amazonaws.com", endpoint.region) : parts.authority;
  const std::string style = FindSetting(settings, {"pathstyleaccess", "usepathstyle"});
  endpoint.path_style = style.empty()
                            ? !endpoint.oss() && !endpoint.host.ends_with(".amazonaws.com")
                            : TRY(ParseBoolean(style));
  return endpoint;
}

std::string S3Endpoint::UrlOf(const std::string& uri) const {
  const UriParts parts(uri);
  const std::string bucket = PercentEncode(parts.authority);
  // A wildcard certificate covers one label, and so not a bucket whose name has a dot.
  const bool in_path = path_style || (scheme == "https" && bucket.contains('.'));
  return fmt::format("{}://{}{}", scheme, in_path ? host + "/" + bucket : bucket + "." + host,
                     PercentEncode(parts.path, "/"));
}

}  // namespace freshet
