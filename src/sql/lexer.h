#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

namespace freshet {

struct Token {
  enum class Kind : uint8_t {
    kEnd,
    kWord,
    kNumber,
    kLiteral,
    kDoubleQuoted,
    kBackquoted,
    kSymbol,
    kUnclosed
  };

  // In any letter case. Only a word or a symbol ever is.
  [[nodiscard]] bool Is(std::string_view word) const;
  // Without its quotes, and with doubled ones made single.
  [[nodiscard]] std::string Unquoted() const;

  Kind kind = Kind::kEnd;
  std::string_view text;  // As it was written.
};

// Takes the first token off `rest`, with the blanks and comments before it.
Token NextToken(std::string_view& rest);

// Those between semicolons, without the empty ones.
std::vector<std::string_view> SplitStatements(std::string_view sql);
// Whether the text ends with a semicolon that is in no string or comment.
bool EndsStatement(std::string_view sql);

std::string QuoteName(std::string_view name);
std::string QuoteText(std::string_view text);
// A name as Flink, Doris and MySQL quote it.
std::string Backquoted(std::string_view name);
// Respells Flink's and Doris's backquoted names for DuckDB. What is in double quotes becomes a
// string if `is_text` says so.
std::string ToDuckSql(std::string_view sql,
                      const std::function<bool(const std::string&)>& is_text = {});

}  // namespace freshet
