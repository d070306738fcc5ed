#include "sql/text/csv_texts.h"

#include "sql/text/text_values.h"

namespace freshet {
namespace {

constexpr std::string_view kJoinedGuard = "'\u2060";

bool IsFormula(std::string_view text) {
  return !text.empty() && std::string_view("=+-@\t\r").contains(text[0]) &&
         text.find_first_not_of("0123456789.", 1) != std::string_view::npos;
}

bool HasCsvMarks(std::string_view text) {
  return text.find_first_of(",\"\r\n") != std::string_view::npos;
}

// A load would take these for null, for padding, or for fields with another separator.
bool NeedsQuotes(std::string_view text, bool alone) {
  return HasCsvMarks(text) || TrimBlanks(text).empty() || text == "\\N" || text.starts_with(' ') ||
         (alone && text.find_first_of(";|\t") != std::string_view::npos);
}

}  // namespace

void AppendCsvText(std::string_view text, bool alone, bool guard, std::string& out) {
  const bool formula = guard && IsFormula(text);
  if (!formula && !NeedsQuotes(text, alone)) {
    out += text;
    return;
  }
  out += '"';
  if (formula && !HasCsvMarks(text)) {
    out += '\'';
  } else if (formula || (guard && WithoutGuard(text) != text)) {
    out += kJoinedGuard;
  }
  for (const char c : text) out.append(c == '"' ? 2 : 1, c);
  out += '"';
}

bool IsQuotedByFreshet(std::string_view content, bool alone) {
  return NeedsQuotes(content, alone) || WithoutGuard(content) != content;
}

bool IsPostgresBytes(std::string_view text) {
  return text.size() > 4 && text.size() % 2 == 0 && text.starts_with("\\x") &&
         text.find_first_not_of("0123456789abcdef", 2) == std::string_view::npos;
}

std::string_view WithoutGuard(std::string_view content) {
  if (!content.starts_with('\'')) return content;
  if (content.starts_with(kJoinedGuard)) return content.substr(kJoinedGuard.size());
  return IsFormula(content.substr(1)) && !HasCsvMarks(content) ? content.substr(1) : content;
}

}  // namespace freshet
