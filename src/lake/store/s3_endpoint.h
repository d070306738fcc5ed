#pragma once

#include <string>

#include "base/result.h"
#include "format/types.h"

namespace freshet {

// Where a service that speaks S3's protocol is, and how it names a bucket.
struct S3Endpoint {
  // From a store's settings. Without an endpoint it is AWS, and without a scheme it is HTTPS.
  static Result<S3Endpoint> Parse(const Properties& settings);

  // Of an object, given as s3://bucket/key.
  [[nodiscard]] std::string UrlOf(const std::string& uri) const;
  // Whether it is Alibaba's OSS.
  [[nodiscard]] bool oss() const { return host.ends_with(".aliyuncs.com"); }

  std::string scheme;
  std::string host;
  std::string region;
  bool path_style = true;
  bool lacked_scheme = false;
};

}  // namespace freshet
