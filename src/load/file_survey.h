#pragma once

#include <optional>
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

}  // namespace freshet
