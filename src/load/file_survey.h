#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/result.h"
#include "format/types.h"

namespace freshet {

// How a file has to be loaded.
struct FileSurvey {
  Properties headers;          // Of a stream load.
  std::vector<Field> columns;  // With the narrowest of the usual types that hold all values.
  std::vector<std::string> remarks;
};

struct SurveyRequest {
  Properties headers;  // What the user has said, which stands.
  std::optional<bool> has_header;
  // The table's. With none, the whole file is read for its types; otherwise only its start.
  std::vector<Field> columns;
};

// Recognizes compression, format, separator, title, header, and how numbers and dates are spelled.
// What stays ambiguous is left for the load to refuse.
Result<FileSurvey> SurveyFile(const std::string& path, const SurveyRequest& request);

}  // namespace freshet
