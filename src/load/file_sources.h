#pragma once

#include <stop_token>
#include <vector>

#include "base/settings.h"
#include "format/types.h"
#include "load/byte_source.h"

namespace freshet {

// A place that LOAD LABEL reads files from.
class FileSource {
 public:
  // The files below load.local.roots. The settings outlive it.
  static std::unique_ptr<FileSource> Local(const Settings& settings);
  // The stores that lakes use, by the settings after WITH. It uses no other keys than those.
  // With `only_endpoints`, it reads from no others.
  enum class Kind : uint8_t { kS3, kHdfs, kEither };
  static std::unique_ptr<FileSource> Remote(Kind kind, Properties settings,
                                            std::optional<std::vector<std::string>> only_endpoints);

  virtual ~FileSource() = default;

  // Whether a path could be one of its own. It reads nothing remote.
  [[nodiscard]] virtual Status Check(const std::string& pattern) const = 0;
  // The files that match, in order. `*`, `?` and `[]` stay within a folder.
  virtual Result<std::vector<std::string>> Find(const std::string& pattern,
                                                const std::stop_token& stop) = 0;
  // One that Find() has given. The source outlives it.
  virtual Result<InputFile> Open(const std::string& path) = 0;
};

}  // namespace freshet
