#pragma once

#include <initializer_list>
#include <string>
#include <vector>

#include "catalog/entries.h"
#include "sql/lexer.h"

namespace freshet {

// Reads one statement from left to right. It borrows the text. Its errors never repeat a quoted
// text, which may be a secret.
class Parser {
 public:
  explicit Parser(std::string_view text) : text_(text), rest_(text), next_(NextToken(rest_)) {}

  [[nodiscard]] const Token& next() const { return next_; }
  [[nodiscard]] std::string_view text() const { return text_; }
  Token Take() { return std::exchange(next_, NextToken(rest_)); }

  // `words` are keywords or symbols with blanks between them. They are taken all or not at all.
  bool Accept(std::string_view words);
  [[nodiscard]] bool Sees(std::string_view words) const { return Parser(*this).Accept(words); }
  Status Expect(std::string_view words);
  [[nodiscard]] Status End() const;
  [[nodiscard]] std::unexpected<Error> Expected(std::string_view what) const;

  Result<std::string> Name();
  // `name` or `database.name`.
  Result<TablePath> Path(const std::string& database);
  // A quoted text, or a bare word or number.
  Result<std::string> Literal();
  Result<int32_t> Integer(int32_t min, int32_t max);
  // `(a, b)`
  Result<std::vector<std::string>> Names();
  // `('a' = 'b', c = 1)`
  Result<Properties> Options();
  // The text up to the end, a comma, an unmatched bracket or one of `stops`.
  Result<std::string_view> Expression(std::initializer_list<std::string_view> stops = {});
  std::string_view Rest();

 private:
  std::string_view text_;
  std::string_view rest_;
  Token next_;
};

}  // namespace freshet
