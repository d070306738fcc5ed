#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/http_client.h"

namespace freshet {

struct LoadCommandOptions {
  std::string table;
  std::vector<std::string> files;  // Or folders.
  bool create = false;
  std::vector<std::string> key;
  std::optional<bool> has_header;
  Properties headers;  // Of a stream load. Empty ones count as not given.
};

// Loads each file as a stream load of its own, until one fails.
Status RunLoadCommand(const ServerOptions& server, const LoadCommandOptions& options);

}  // namespace freshet
