#include "sql/lexer.h"

#include <algorithm>
#include <boost/algorithm/string/predicate.hpp>
#include <boost/algorithm/string/replace.hpp>
#include <utility>

namespace freshet {
namespace {

using enum Token::Kind;

constexpr size_t kNever = std::string_view::npos;

bool IsDigit(char c) { return c >= '0' && c <= '9'; }
bool StartsWord(char c) {
  return ((c | 0x20) >= 'a' && (c | 0x20) <= 'z') || c == '_' || (c & 0x80) != 0;
}
bool InWord(char c) { return StartsWord(c) || IsDigit(c); }

// Each of these gives the length of what `text` starts with, or kNever if it does not end.

size_t CommentLength(std::string_view text) {
  int depth = 0;
  for (size_t i = 0; i + 1 < text.size(); ++i) {
    const std::string_view pair = text.substr(i, 2);
    if (pair != "/*" && pair != "*/") continue;
    depth += pair == "/*" ? 1 : -1;
    if (++i; depth == 0) return i + 1;
  }
  return kNever;
}

size_t QuotedLength(std::string_view text, bool backslashes) {
  const char quote = text[backslashes ? 1 : 0];
  for (size_t i = backslashes ? 2 : 1; i < text.size(); ++i) {
    if (text[i] == quote && (i + 1 == text.size() || text[i + 1] != quote)) return i + 1;
    if (text[i] == quote || (backslashes && text[i] == '\\')) ++i;
  }
  return kNever;
}

std::pair<Token::Kind, size_t> Measure(std::string_view text) {
  const auto run = [&](auto part) {
    return static_cast<size_t>(std::find_if_not(text.begin() + 1, text.end(), part) - text.begin());
  };
  if (text.starts_with("/*")) return {kUnclosed, kNever};
  if (text.starts_with("e'") || text.starts_with("E'")) return {kLiteral, QuotedLength(text, true)};
  if (text[0] == '\'') return {kLiteral, QuotedLength(text, false)};
  if (text[0] == '"') return {kDoubleQuoted, QuotedLength(text, false)};
  if (text[0] == '`') return {kBackquoted, QuotedLength(text, false)};
  if (StartsWord(text[0])) return {kWord, run([](char c) { return InWord(c) || c == '$'; })};
  if (IsDigit(text[0])) return {kNumber, run([](char c) { return IsDigit(c) || c == '.'; })};
  if (const size_t tag = run(InWord) + 1;
      text[0] == '$' && tag <= text.size() && text[tag - 1] == '$') {
    const size_t close = text.find(text.substr(0, tag), tag);
    return {kLiteral, close == kNever ? kNever : close + tag};
  }
  return {kSymbol, 1};
}

std::string Quote(std::string_view text, const std::string& quote) {
  return quote + boost::replace_all_copy(std::string(text), quote, quote + quote) + quote;
}

}  // namespace

bool Token::Is(std::string_view word) const {
  return (kind == kWord || kind == kSymbol) && boost::iequals(text, word, std::locale::classic());
}

std::string Token::Unquoted() const {
  if (kind != kLiteral && kind != kDoubleQuoted && kind != kBackquoted) return std::string(text);
  const std::string quote(1, text.back());
  const size_t start = text.find(quote, quote == "$" ? 1 : 0) + 1;
  if (quote == "$") return std::string(text.substr(start, text.size() - 2 * start));
  return boost::replace_all_copy(std::string(text.substr(start, text.size() - start - 1)),
                                 quote + quote, quote);
}

Token NextToken(std::string_view& rest) {
  for (size_t skip = 0; skip != kNever;) {
    rest.remove_prefix(skip);
    rest.remove_prefix(std::min(rest.find_first_not_of(" \t\r\n\f"), rest.size()));
    skip = kNever;
    if (rest.starts_with("\xEF\xBB\xBF")) skip = 3;
    if (rest.starts_with("--")) skip = std::min(rest.find_first_of("\r\n"), rest.size());
    if (rest.starts_with("/*")) skip = CommentLength(rest);
  }
  if (rest.empty()) return {kEnd, rest};
  const auto [kind, length] = Measure(rest);
  const Token token{length == kNever ? kUnclosed : kind, rest.substr(0, length)};
  rest.remove_prefix(token.text.size());
  return token;
}

std::vector<std::string_view> SplitStatements(std::string_view sql) {
  std::vector<std::string_view> statements;
  bool open = false;
  for (Token token = NextToken(sql); token.kind != kEnd; token = NextToken(sql)) {
    if (!token.Is(";") && !open) statements.push_back(token.text);
    open = !token.Is(";");
    if (open) statements.back() = {statements.back().begin(), token.text.end()};
  }
  return statements;
}

bool EndsStatement(std::string_view sql) {
  bool ended = false;
  for (Token token = NextToken(sql); token.kind != kEnd; token = NextToken(sql))
    ended = token.Is(";");
  return ended;
}

std::string QuoteName(std::string_view name) { return Quote(name, "\""); }
std::string Backquoted(std::string_view name) { return Quote(name, "`"); }
std::string QuoteText(std::string_view text) { return Quote(text, "'"); }

std::string ToDuckSql(std::string_view sql,
                      const std::function<bool(const std::string&)>& is_text) {
  std::string out;
  const char* copied = sql.begin();
  for (Token token = NextToken(sql); token.kind != kEnd; token = NextToken(sql)) {
    const bool text = token.kind == kDoubleQuoted && is_text && is_text(token.Unquoted());
    if (!text && token.kind != kBackquoted) continue;
    out.append(std::exchange(copied, token.text.end()), token.text.begin());
    out += text ? QuoteText(token.Unquoted()) : QuoteName(token.Unquoted());
  }
  return out.append(copied, sql.end());
}

}  // namespace freshet
