#pragma once

#include <map>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "base/result.h"
#include "load/column_survey.h"
#include "load/load_options.h"

namespace freshet {

// How a file has to be loaded.
struct FileSurvey {
  Properties headers;  // Of a stream load.
  InputFormat format = InputFormat::kCsv;
  std::vector<Field> columns;            // Only those of Parquet and Arrow have their types.
  std::vector<ColumnSurvey> texts;       // For each column of CSV or JSON.
  std::vector<PathColumn> path_columns;  // Those that the file itself lacks.
  std::vector<std::string> remarks;
  // Whether it has numbers such as 1.234, and none that shows what their mark is for.
  bool ambiguous_numbers = false;
};

struct SurveyRequest {
  Properties headers;  // What the user has said, which stands.
  std::optional<bool> has_header;
  // The table's, or for a new table those of the files before this one.
  std::vector<Field> columns;
  // For a new table the whole file is read, for its types; otherwise only its start.
  bool for_new_table = false;
};

// Recognizes compression, format, separator, title, header, and how numbers and dates are spelled.
// What stays ambiguous is left for the load to refuse. The folders of `name` may name columns.
Result<FileSurvey> SurveyFile(const std::string& path, const std::string& name,
                              const SurveyRequest& request);

// How the files of one command spell numbers, dates and nulls. What one file leaves open is settled
// by the others with its separator.
class SharedSpellings {
 public:
  void Add(const FileSurvey& file);
  // Completes the file's headers. Fails if its numbers stay ambiguous.
  Status Settle(FileSurvey& file) const;

 private:
  // The values that files have given, by their separator and the header.
  std::map<std::pair<std::string, std::string>, std::set<std::string>> values_;
};

}  // namespace freshet
