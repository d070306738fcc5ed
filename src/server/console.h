#pragma once

#include <span>

#include "server/http_exchange.h"

namespace freshet {

struct ConsoleFile {
  std::string_view name;
  std::string_view text;
};

// The files of src/server/console, which the build embeds.
std::span<const ConsoleFile> ConsoleFiles();
// They hold no data, so they need no login.
Status ServeConsoleFile(std::string_view name, HttpExchange& exchange);

}  // namespace freshet
