#include "load/csv.h"

#include <emmintrin.h>

#include <algorithm>
#include <array>
#include <bit>

namespace freshet {
namespace {

constexpr size_t kNone = std::string_view::npos;
// A record keeps no more, so that a line of separators takes little memory.
constexpr size_t kMaxFields = 20'000;

size_t Find(std::string_view text, std::string_view mark, size_t from) {
  return mark.size() == 1 ? text.find(mark[0], from) : text.find(mark, from);
}

bool HasOwnEscape(const CsvDialect& dialect) {
  return dialect.escape && dialect.escape != dialect.enclose;
}

// Where the field that opens at `start` closes.
size_t FindClose(const CsvDialect& dialect, std::string_view text, size_t start) {
  const char quote = *dialect.enclose;
  const bool escapes = HasOwnEscape(dialect);
  const std::array marks{quote, dialect.escape.value_or(quote)};
  for (size_t at = start + 1;; at += 2) {
    at = escapes ? text.find_first_of(std::string_view(marks), at) : text.find(quote, at);
    if (at == kNone || (text[at] == quote && (at + 1 == text.size() || text[at + 1] != quote)))
      return at;
  }
}

// Blanks may come before an opening quote, as in `a, "b"`, unless they separate.
bool IsPadding(const CsvDialect& dialect, char c) {
  return c == ' ' && !dialect.separator.contains(' ');
}

// The first separator or line end, from `at` on, that is not escaped.
size_t FindUnescapedEnd(const CsvDialect& dialect, std::string_view text, size_t at) {
  for (; at < text.size(); at += text[at] == dialect.escape ? 2 : 1) {
    const std::string_view rest = text.substr(at);
    if (rest.starts_with(dialect.separator) || rest.starts_with(dialect.line_end())) return at;
  }
  return kNone;
}

size_t WholeEscapedRecords(const CsvDialect& dialect, std::string_view text) {
  size_t whole = 0;
  for (size_t at = 0;;) {
    size_t first = at;
    while (first < text.size() && IsPadding(dialect, text[first])) ++first;
    if (first < text.size() && text[first] == dialect.enclose) at = FindClose(dialect, text, first);
    at = FindUnescapedEnd(dialect, text, at);
    if (at == kNone) return whole;
    const bool last = text.substr(at).starts_with(dialect.line_end());
    at += last ? dialect.line_end().size() : dialect.separator.size();
    if (last) whole = at;
  }
}

}  // namespace

size_t CsvDialect::WholeRecords(std::string_view text) const {
  if (HasOwnEscape(*this)) return WholeEscapedRecords(*this, text);
  size_t whole = 0;
  for (size_t from = 0;;) {
    const size_t quote = enclose ? text.find(*enclose, from) : kNone;
    if (const size_t end = text.substr(from, quote - from).rfind(line_end()); end != kNone)
      whole = from + end + line_end().size();
    if (quote == kNone) return whole;
    std::string_view before = text.substr(whole, quote - whole);
    while (!before.empty() && IsPadding(*this, before.back())) before.remove_suffix(1);
    from = before.empty() || before.ends_with(separator) ? FindClose(*this, text, quote) : quote;
    if (from++ == kNone) return whole;
  }
}

bool CsvSplitter::Next() {
  while (line_ = next_line_, !rest_.empty()) {
    Split();
    const auto empty = [](const Field& field) {
      return !field.enclosed && field.text.find_first_not_of(" \t") == kNone;
    };
    if (!raw_.empty() && !(dialect_.ordinary && std::ranges::all_of(fields_, empty))) return true;
  }
  return false;
}

void CsvSplitter::Split() {
  fields_.clear();
  if (!unescaped_.empty()) unescaped_.clear();
  fault_ = Fault::kNone;
  const std::string_view line_end = dialect_.line_end();
  size_t end = 0;
  const bool escapes = HasOwnEscape(dialect_);
  // The line's end is the first from `search` on. What comes before `from` is already taken.
  const auto find_line = [&](size_t from, size_t search) {
    end = std::min(Find(rest_, line_end, search), rest_.size());
    raw_ = rest_.substr(0, end);
    while (dialect_.line_delimiter.empty() && raw_.size() > from && raw_.ends_with('\r'))
      raw_.remove_suffix(1);
  };
  find_line(0, 0);
  for (size_t at = SplitPlainStart(); at <= raw_.size();) {
    if (fields_.size() > kMaxFields) fields_.pop_back();
    size_t first = at;
    while (first < raw_.size() && IsPadding(dialect_, raw_[first])) ++first;
    if (dialect_.trim_leading_spaces) at = first;
    const bool enclosed = first < raw_.size() && raw_[first] == dialect_.enclose;
    if (enclosed) at = TakeEnclosed(first);
    if (at > raw_.size()) find_line(at, at);
    size_t stop = escapes ? std::min(FindUnescapedEnd(dialect_, rest_, at), rest_.size())
                          : Find(raw_, dialect_.separator, at);
    if (escapes && stop > end) {
      next_line_ += std::ranges::count(rest_.substr(end, stop - end), line_end.back());
      find_line(at, stop);
    }
    stop = std::min(stop, raw_.size());
    if (!enclosed && (escapes || dialect_.trim_trailing_spaces)) {
      TakeBare(raw_.substr(at, stop - at));
    } else if (!enclosed) {
      fields_.emplace_back(raw_.substr(at, stop - at));
    } else if (raw_.substr(at, stop - at).find_first_not_of(' ') != kNone) {
      fault_ = Fault::kTextAfterQuote;
    }
    at = stop + dialect_.separator.size();
  }
  rest_.remove_prefix(std::min(end + line_end.size(), rest_.size()));
  ++next_line_;
}

size_t CsvSplitter::SplitPlainStart() {
  constexpr size_t kStep = sizeof(__m128i);
  if (raw_.size() < kStep || dialect_.separator.size() != 1 || HasOwnEscape(dialect_) ||
      dialect_.trim_leading_spaces || dialect_.trim_trailing_spaces)
    return 0;
  const char* const text = raw_.begin();
  const size_t size = raw_.size();
  size_t start = 0;
  for (size_t at = 0; at < size && fields_.size() + kStep < kMaxFields; at += kStep) {
    // The last step ends with the line, and passes over what the one before has seen.
    const size_t from = std::min(at, size - kStep);
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(text + from));
    const auto places_of = [&](char mark) {
      return static_cast<uint32_t>(_mm_movemask_epi8(_mm_cmpeq_epi8(bytes, _mm_set1_epi8(mark)))) >>
             (at - from);
    };
    if (dialect_.enclose && places_of(*dialect_.enclose) != 0) break;
    for (uint32_t places = places_of(dialect_.separator[0]); places != 0; places &= places - 1) {
      const size_t stop = at + std::countr_zero(places);
      fields_.emplace_back(std::string_view(text + start, stop - start));
      start = stop + 1;
    }
  }
  return start;
}

void CsvSplitter::TakeBare(std::string_view text) {
  if (dialect_.trim_trailing_spaces) text = text.substr(0, text.find_last_not_of(' ') + 1);
  if (!HasOwnEscape(dialect_) || !text.contains(*dialect_.escape)) {
    fields_.emplace_back(text);
    return;
  }
  const auto is_mark = [&](char c) {
    return c == dialect_.escape || c == dialect_.enclose || c == dialect_.separator[0] ||
           c == dialect_.line_end()[0];
  };
  std::string& plain = unescaped_.emplace_back();
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == dialect_.escape && i + 1 < text.size() && is_mark(text[i + 1])) ++i;
    plain += text[i];
  }
  fields_.emplace_back(plain, plain.size() < text.size());
}

size_t CsvSplitter::TakeEnclosed(size_t start) {
  const size_t close = FindClose(dialect_, rest_, start);
  if (close == kNone) fault_ = Fault::kOpenQuote;
  std::string_view text = rest_.substr(start + 1, close - start - 1);
  if (close > raw_.size()) next_line_ += std::ranges::count(text, dialect_.line_end().back());
  const char escape = dialect_.escape.value_or(*dialect_.enclose);
  if (text.contains(*dialect_.enclose) || text.contains(escape)) {
    std::string& plain = unescaped_.emplace_back();
    for (size_t i = 0; i < text.size(); ++i) {
      if ((text[i] == dialect_.enclose || text[i] == escape) && i + 1 < text.size() &&
          (text[i + 1] == dialect_.enclose || text[i + 1] == escape))
        ++i;
      plain += text[i];
    }
    text = plain;
  }
  fields_.emplace_back(text, true);
  return close == kNone ? rest_.size() : close + 1;
}

}  // namespace freshet
