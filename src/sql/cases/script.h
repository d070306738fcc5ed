#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "base/result.h"

namespace freshet::cases {

// One step of a file of SQL cases, in the style of sqllogictest. Blank lines separate the records.
// A record has a header, its SQL, and perhaps "----" followed by what is expected. A line that
// starts with "#" between records is a comment.
struct Record {
  enum class Kind : uint8_t {
    // "statement ok": the SQL succeeds.
    kOk,
    // "statement error": it fails, and "CODE: message" has the expected lines in their order.
    kError,
    // "query": each expected line is a row of the result, in its order, with tabs between the
    // values. Null is NULL and an empty text is (empty). Other values than text are JSON.
    kRows,
    // "query with names": the same, after a line of the columns' names.
    kNamedRows,
    // "query matching": each expected line is a regular expression that is found in the rows, or
    // after a "!" one that is not.
    kMatching,
    // "restart": the power is cut, and a new session starts on the recovered node.
    kRestart,
  };

  Kind kind{};
  int line = 0;  // Of its header, from 1.
  std::string sql;
  std::vector<std::string> expected;
};

// An error starts with `file` and the line.
Result<std::vector<Record>> ParseScript(std::string_view file, std::string_view text);

}  // namespace freshet::cases
