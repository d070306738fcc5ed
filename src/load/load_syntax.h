#pragma once

#include "job/backend.h"
#include "load/file_sources.h"
#include "load/load_options.h"

namespace freshet {

// A LOAD LABEL statement as it was sent. Its text may have secrets, so it is never stored.
struct LoadStatement {
  std::string text;
  Identity who;
  std::string database;  // The session's.
};

// What one LOAD LABEL statement asks for.
struct LoadJob {
  // One DATA INFILE.
  struct Data {
    // With what the file's name adds.
    [[nodiscard]] Result<LoadOptions> OptionsFor(const std::string& path) const;

    std::shared_ptr<const TableInfo> table;
    std::vector<std::string> patterns;
    bool format_given = false;
    std::vector<std::string> path_columns;
    LoadOptions options;
  };

  std::string database;
  std::string label;
  std::string comment;
  std::vector<Data> data;
  std::unique_ptr<FileSource> source;
  bool local = false;  // Whether its files are this server's own.
};

// It checks the user's rights too, and reads no file.
Result<LoadJob> ParseLoad(const Backend& backend, const LoadStatement& statement);

}  // namespace freshet
