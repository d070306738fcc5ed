#pragma once

#include <cstdint>
#include <deque>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace freshet {

struct CsvDialect {
  // The length of the whole records that `text` starts with.
  [[nodiscard]] size_t WholeRecords(std::string_view text) const;
  [[nodiscard]] std::string_view line_end() const {
    return line_delimiter.empty() ? std::string_view("\n") : line_delimiter;
  }

  std::string separator = "\t";
  std::string line_delimiter;  // Empty for LF and CRLF alike.
  std::optional<char> enclose;
  std::optional<char> escape;  // Makes data of the quote, separator, line end or escape after it.
  bool ordinary = false;       // As spreadsheets write: a row of only separators is a blank line.
  // Of fields that are not enclosed.
  bool trim_leading_spaces = false;
  bool trim_trailing_spaces = false;
};

// Splits text into records, and passes over blank lines. It borrows the dialect and the text.
class CsvSplitter {
 public:
  enum class Fault : uint8_t { kNone, kTextAfterQuote, kOpenQuote };
  struct Field {
    std::string_view text;
    bool enclosed = false;  // Or escaped, so that it is text whatever it spells.
  };

  CsvSplitter(const CsvDialect& dialect, std::string_view text) : dialect_(dialect), rest_(text) {}

  // Moves to the next record, if there is one. What follows is valid until the next call.
  bool Next();
  [[nodiscard]] const std::vector<Field>& fields() const { return fields_; }
  [[nodiscard]] Fault fault() const { return fault_; }
  [[nodiscard]] std::string_view raw() const { return raw_; }
  // The lines before the record, or after the last record those of all the text.
  [[nodiscard]] int64_t line() const { return line_; }

  [[nodiscard]] std::string_view rest() const { return rest_; }
  [[nodiscard]] int64_t lines_read() const { return next_line_; }

 private:
  void Split();
  // A quick way through the fields that come before any quote. Returns where the rest start.
  size_t SplitPlainStart();
  size_t TakeEnclosed(size_t start);
  void TakeBare(std::string_view text);

  const CsvDialect& dialect_;
  std::string_view rest_;
  std::vector<Field> fields_;
  std::deque<std::string> unescaped_;
  Fault fault_ = Fault::kNone;
  std::string_view raw_;
  int64_t line_ = 0;
  int64_t next_line_ = 0;
};

}  // namespace freshet
