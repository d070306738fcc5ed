#pragma once

#include <cstdio>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/result.h"

namespace freshet {

// A file of `freshet load`.
struct LoadFile {
  std::string name;  // As the user knows it.
  std::string path;  // From which it can be read more than once.
  // What tells its label from those of the other files. It does not change when a folder grows.
  std::string label_suffix;
  bool in_folder = false;
  std::shared_ptr<FILE> copy;  // Of a pipe.
};

// The files that the arguments name. Those below a folder come in the order of their paths, without
// the hidden ones and markers such as _SUCCESS. `-` is standard input.
Result<std::vector<LoadFile>> FindLoadFiles(std::span<const std::string> arguments);

}  // namespace freshet
