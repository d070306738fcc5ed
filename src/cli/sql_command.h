#pragma once

#include <optional>
#include <string>
#include <vector>

#include "cli/http_client.h"

namespace freshet {

// The names that --format takes, with their media types.
const Properties& OutputFormats();

struct SqlOptions {
  std::vector<std::string> commands;
  std::string file;
  std::string format = "table";
};

// Runs the statements that are given, or those of standard input: as a shell if it is a terminal.
Status RunSqlCommand(const ServerOptions& server, const SqlOptions& options);

struct TailOptions {
  std::string table;
  bool from_beginning = false;
  std::optional<int32_t> limit;
  std::string format = "json";
};

Status RunTailCommand(const ServerOptions& server, const TailOptions& options);

// A command line's `table` or `database.table`, for a statement.
std::string QuoteTable(const std::string& name);

}  // namespace freshet
