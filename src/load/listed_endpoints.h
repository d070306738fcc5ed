#pragma once

#include <span>
#include <string>

#include "base/result.h"
#include "format/types.h"

namespace freshet {

// The settings with which a user without ALTER on the cluster reads `path`, an s3:// or hdfs://
// URI. It fails unless the endpoint is among `listed`, the URLs of load.remote.endpoints. The
// result has only that URL and the user's login, so no other setting can send a request elsewhere.
Result<Properties> ConfineToListed(std::span<const std::string> listed, const std::string& path,
                                   const Properties& given);

}  // namespace freshet
