#pragma once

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
  // From the properties of WITH S3. It uses no other keys than those.
  static Result<std::unique_ptr<FileSource>> S3(const Properties& properties);
  // Call it before the process ends, once no source is left.
  static void ShutDown();

  virtual ~FileSource() = default;

  // Whether a path could be one of its own. It reads nothing remote.
  [[nodiscard]] virtual Status Check(const std::string& pattern) const = 0;
  // The files that match, in order. `*`, `?` and `[]` stay within a folder.
  virtual Result<std::vector<std::string>> Find(const std::string& pattern) = 0;
  virtual Result<InputFile> Open(const std::string& path) = 0;
};

}  // namespace freshet
