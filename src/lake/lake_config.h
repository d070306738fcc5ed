#pragma once

#include "base/result.h"
#include "format/types.h"

namespace freshet {

// Where one format's tables are.
struct LakeConfig {
  enum class Metastore : uint8_t { kFilesystem, kHive, kRest };

  // From the settings below datalake.<format>. An error names the setting.
  static Result<LakeConfig> Parse(const std::string& format, Properties settings);

  std::string format;
  Metastore metastore = Metastore::kFilesystem;
  std::string warehouse;
  std::string uri;
  Properties settings;
};

}  // namespace freshet
