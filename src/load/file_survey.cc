#include "load/file_survey.h"

#include <ranges>

#include "load/csv_sample.h"
#include "load/encodings.h"
#include "load/input.h"
#include "load/json.h"
#include "sql/text/csv_texts.h"

namespace freshet {
namespace {

constexpr size_t kSampleBytes = 1 << 20;
constexpr size_t kMaxRecordBytes = 100 << 20;
constexpr size_t kMaxColumns = 10'000;
constexpr std::array kTotals{"total", "total_", "totals", "grand_total", "sum"};

// How a CSV file spells its texts and its nulls.
struct Spelling {
  void Add(std::span<const CsvSplitter::Field> fields) {
    const auto empty = [](const CsvSplitter::Field& field) { return field.text.empty(); };
    for (const CsvSplitter::Field& field : fields) {
      if (field.enclosed) {
        quoted_as_a_result =
            quoted_as_a_result && IsQuotedByFreshet(field.text, fields.size() == 1);
      } else if (field.text == "\\N") {
        // A result has one only at the start of a row of NULLs.
        spells_nulls = spells_nulls || !std::ranges::all_of(fields.subspan(1), empty);
      }
    }
  }

  bool quoted_as_a_result = true;
  bool spells_nulls = false;  // As \N, so that its empty fields are empty texts.
};

constexpr std::array kSpellingHeaders{"decimal_separator", "date_order", "empty_field_as_null"};

// Empty for other formats than CSV.
std::string SeparatorOf(const FileSurvey& file) {
  return file.format == InputFormat::kCsv ? file.headers.at("column_separator") : "";
}

class Surveyor final : JsonVisitor {
 public:
  explicit Surveyor(const SurveyRequest& request) : request_(request), survey_{request.headers} {}

  Result<FileSurvey> Run(const std::string& path, const std::string& name) {
    Properties& headers = survey_.headers;
    InputFile file = TRY(OpenLocalFile(path));
    headers.try_emplace("compress_type", RecognizeCompression(TRY(Peek(file.bytes, 16))));
    const bool compressed = !headers["compress_type"].empty();
    file.bytes = TRY(Decompress(std::move(file.bytes), headers["compress_type"]));
    if (const std::string binary = RecognizeBinary(TRY(Peek(file.bytes, 64 << 10)));
        !binary.empty())
      headers.try_emplace("format", binary);
    file.bytes = TRY(Recode(std::move(file.bytes), TRY(ParseLoadOptions(headers)).encoding));
    std::string sample = TRY(Peek(file.bytes, kSampleBytes));
    const bool whole = sample.size() < kSampleBytes;
    if (sample.starts_with("\xEF\xBB\xBF")) sample.erase(0, 3);
    headers.try_emplace("format", RecognizeText(sample));

    const InputFormat format = survey_.format = TRY(ParseLoadOptions(headers)).format;
    if (format == InputFormat::kParquet && compressed)
      return Fail(Errc::kUnsupported, "a Parquet file must not be compressed as a whole");
    if (format == InputFormat::kParquet || format == InputFormat::kArrow) {
      survey_.columns = TRY(ReadColumnarSchema(format, std::move(file), request_.for_new_table));
    } else {
      if (!whole) sample.resize(sample.find_last_of("\r\n") + 1);
      if (sample.starts_with("PK\3\4"))
        return Fail(
            Errc::kUnsupported,
            "it is a ZIP archive or a spreadsheet's own file; unpack it, or save it as CSV");
      if (!LooksLikeUtf8(sample.substr(0, sample.find('\n')))) return NotUtf8();
      TextBlocks blocks(std::move(file.bytes), kMaxRecordBytes);
      TRY(format == InputFormat::kJson ? ReadJson(std::move(blocks))
                                       : ReadCsv(sample, std::move(blocks)));
      TRY(SettleRules());
    }
    TRY(TakePathColumns(name));
    if (format != InputFormat::kCsv && !request_.for_new_table && !headers.contains("columns")) {
      // A load refuses the names that are ambiguous.
      const auto places = MatchNames(request_.columns, survey_.columns);
      for (size_t i = 0; places && i < places->size(); ++i) {
        if (!(*places)[i] && survey_.columns[i].name != kOperationColumn)
          RemarkOnMissing(survey_.columns[i].name);
      }
    }
    std::erase_if(headers, [](const auto& header) { return header.second.empty(); });
    return survey_;
  }

 private:
  static std::unexpected<Error> NotUtf8() {
    return Fail(Errc::kMalformed, "it has NUL bytes or is not UTF-8 text; {}", kEncodingAdvice);
  }

  void RemarkOnMissing(const std::string& column) {
    survey_.remarks.push_back(
        fmt::format("the table has no column {:.80?}, so its values are left out", column));
  }

  Status TakePathColumns(const std::string& name) {
    const LoadOptions options = TRY(ParseLoadOptions(survey_.headers));
    // The columns that get their values from the file.
    std::vector<Field> filled = survey_.columns;
    if (!options.columns.empty()) {
      filled.clear();
      for (const std::string& column : options.columns) filled.push_back({column});
    } else if (options.format == InputFormat::kCsv && options.header_lines == 0 &&
               filled.size() == request_.columns.size()) {
      filled = request_.columns;
    }
    for (const LoadOptions::Derived& derived : options.derived) filled.push_back({derived.name});
    const bool computes = !options.derived.empty() || !options.where.empty();
    for (const PathColumn& column : TRY(ColumnsOfPath(name))) {
      if (FindLoosely(filled, column.name)) continue;
      if (request_.for_new_table || computes || FindLoosely(request_.columns, column.name)) {
        survey_.path_columns.push_back(column);
      } else {
        RemarkOnMissing(column.name);
      }
    }
    survey_.headers.try_emplace("columns_from_path", PathOfColumns(survey_.path_columns));
    return {};
  }

  // Empty for text.
  static std::string RecognizeBinary(std::string_view start) {
    if (start.starts_with("PAR1") && start.contains('\0')) return "parquet";
    const bool arrow =
        start.starts_with(std::string_view("ARROW1\0", 7)) || start.starts_with("\xFF\xFF\xFF\xFF");
    return arrow ? "arrow" : "";
  }

  static std::string RecognizeText(std::string_view sample) {
    sample = TrimBlanks(sample);
    const bool array = sample.starts_with('[');
    if (array) sample = TrimBlanks(sample.substr(1));
    return sample.starts_with('{') || (array && sample == "]") ? "json" : "csv";
  }

  [[nodiscard]] bool WantsMore(size_t blocks) const { return request_.for_new_table || blocks < 8; }

  Status ReadCsv(std::string_view sample, TextBlocks blocks) {
    Properties& headers = survey_.headers;
    headers.try_emplace("enclose", "\"");
    if (sample.find('\r') < sample.find('\n') &&
        std::ranges::count(sample, '\r') > 2 * std::ranges::count(sample, '\n'))
      headers.try_emplace("line_delimiter", "\\r");
    ChooseSeparator(sample, TRY(ParseLoadOptions(headers)).csv, request_.columns.size(), headers);
    const LoadOptions options = TRY(ParseLoadOptions(headers));
    std::vector<SampleRecord> records = SplitSample(options.csv, sample);
    std::erase_if(records,
                  [&](const SampleRecord& record) { return record.line < options.skip_lines; });
    const SampleRecord* header = options.header_lines > 0 && !records.empty()
                                     ? records.data()
                                     : FindHeader(records, request_);
    if (header) {
      if (options.header_lines == 0) headers["format"] = "csv_with_names";
      headers["skip_lines"] = fmt::to_string(header->line);
      if (header != records.data())
        survey_.remarks.push_back(fmt::format(
            "the header is on line {}, and what is above it is left out", header->line + 1));
    }
    if (header && !std::ranges::all_of(header->fields, LooksLikeUtf8)) return NotUtf8();
    const size_t width = header ? header->fields.size() : UsualWidth(records).first;
    for (size_t i = 0; i < width; ++i) survey_.columns.push_back({header ? header->fields[i] : ""});
    survey_.texts.resize(width);

    const int64_t first_row =
        header ? header->line + std::max(options.header_lines, 1) : options.skip_lines;
    int64_t line = 0;
    std::string last_row_start;
    Spelling spelling;
    for (size_t count = 0; !blocks.done() && WantsMore(count); ++count) {
      const std::string text = TRY(blocks.Next(
          kSampleBytes, [&](std::string_view some) { return options.csv.WholeRecords(some); }));
      CsvSplitter splitter(options.csv, text);
      while (splitter.Next()) {
        spelling.Add(splitter.fields());
        if (line + splitter.line() < first_row || splitter.fields().size() != width) continue;
        last_row_start = splitter.fields()[0].text;
        for (auto&& [column, field] : std::views::zip(survey_.texts, splitter.fields()))
          column.Add(field.text);
      }
      line += splitter.line();
    }
    if (spelling.spells_nulls) headers.try_emplace("empty_field_as_null", "false");
    if (spelling.quoted_as_a_result && header && header->line == 0 && options.csv.separator == ",")
      headers.try_emplace("csv_dialect", "freshet");
    const std::string label = LooseName(last_row_start);
    if (blocks.done() && std::ranges::contains(kTotals, label))
      survey_.remarks.emplace_back(
          "the last row looks like a total, and is taken for a row like the others");
    std::erase_if(records, [&](const SampleRecord& record) {
      return record.line < first_row || record.fields.size() != width;
    });
    for (size_t i = 0; request_.for_new_table && i < width; ++i) RemarkOnStrayText(records, i);
    return {};
  }

  // One such value makes a new table's column text, where numbers or dates were surely meant.
  void RemarkOnStrayText(std::span<const SampleRecord> rows, size_t column) {
    std::vector<const SampleRecord*> texts;
    size_t others = 0;
    for (const SampleRecord& row : rows) {
      ColumnSurvey value;
      value.Add(row.fields[column]);
      if (value.empty()) continue;
      if (IsPlainText(row.fields[column])) {
        texts.push_back(&row);
      } else {
        ++others;
      }
    }
    if (texts.empty() || texts.size() >= others) return;
    survey_.remarks.push_back(fmt::format("column {} is text because of {:.80?} on line {}",
                                          column + 1, texts[0]->fields[column],
                                          texts[0]->line + 1));
  }

  Status ReadJson(TextBlocks blocks) {
    const LoadOptions options = TRY(ParseLoadOptions(survey_.headers));
    JsonDocuments documents(std::move(blocks), options.json_by_line);
    for (size_t count = 0; !documents.done() && WantsMore(count); ++count)
      TRY(TRY(documents.Next(kSampleBytes)).Visit(options.json_root, {}, *this));
    if (request_.for_new_table && keys_.size() > kMaxColumns)
      return Fail(Errc::kTooLarge, "its rows have more than {} different keys", kMaxColumns);
    return {};
  }

  void BeginRow(int64_t, std::string_view) override {}
  void EndRow(std::optional<std::string>) override {}
  void Member(size_t index, std::string_view key, Kind kind, std::string_view text) override {
    std::vector<Field>& columns = survey_.columns;
    if (index >= columns.size() || columns[index].name != key) {
      if (keys_.size() > kMaxColumns) return;
      index = keys_.try_emplace(std::string(key), columns.size()).first->second;
      if (index == columns.size()) columns.push_back({std::string(key)});
      survey_.texts.resize(columns.size());
    }
    survey_.texts[index].Add(text, kind == Kind::kString ? ColumnSurvey::Origin::kJsonString
                                                         : ColumnSurvey::Origin::kJsonOther);
  }

  Status SettleRules() {
    Properties& headers = survey_.headers;
    // What the table takes as text says nothing of numbers and dates.
    std::vector<ColumnSurvey> telling;
    for (size_t i = 0; i < survey_.texts.size(); ++i) {
      const size_t known = FindLoosely(request_.columns, survey_.columns[i].name).value_or(i);
      if (request_.for_new_table || known >= request_.columns.size() ||
          request_.columns[known].type.kind != TypeKind::kString)
        telling.push_back(survey_.texts[i]);
    }
    TextRules rules = TRY(ParseLoadOptions(headers)).rules;
    survey_.ambiguous_numbers = !ColumnSurvey::Settle(telling, rules);
    if (rules.decimal_separator != 0 && headers["format"] != "json")
      headers["decimal_separator"] = rules.decimal_separator;
    if (rules.date_order != DateOrder::kUnknown)
      headers["date_order"] = rules.date_order == DateOrder::kDayFirst ? "dmy" : "mdy";
    for (ptrdiff_t i = std::ssize(survey_.texts); i-- > 0;) {
      std::string& name = survey_.columns[i].name;
      const bool headless = headers["format"] == "csv";
      if (name.empty() && survey_.texts[i].empty() && !headless) {
        survey_.columns.erase(survey_.columns.begin() + i);
        survey_.texts.erase(survey_.texts.begin() + i);
      } else if (name.empty()) {
        const bool known = request_.for_new_table && headless && i < std::ssize(request_.columns);
        name = known ? request_.columns[i].name : fmt::format("column{}", i + 1);
      }
    }
    return {};
  }

  const SurveyRequest& request_;
  FileSurvey survey_;
  std::map<std::string, size_t> keys_;
};

}  // namespace

Result<FileSurvey> SurveyFile(const std::string& path, const std::string& name,
                              const SurveyRequest& request) {
  return Surveyor(request).Run(path, name);
}

void SharedSpellings::Add(const FileSurvey& file) {
  for (const char* name : kSpellingHeaders) {
    if (file.headers.contains(name))
      values_[{SeparatorOf(file), name}].insert(file.headers.at(name));
  }
}

Status SharedSpellings::Settle(FileSurvey& file) const {
  if (file.texts.empty()) return {};
  const std::string separator = SeparatorOf(file);
  for (const char* name : kSpellingHeaders) {
    const auto given = values_.find({separator, name});
    if (given != values_.end() && given->second.size() == 1)
      file.headers.try_emplace(name, *given->second.begin());
  }
  if (file.format == InputFormat::kCsv) file.headers.try_emplace("empty_field_as_null", "true");
  // Semicolons are the habit where a point marks thousands.
  const bool in_doubt = separator == ";" || values_.contains({separator, "decimal_separator"});
  if (!file.ambiguous_numbers || !in_doubt || file.headers.contains("decimal_separator")) return {};
  return Fail(Errc::kMalformed,
              "in numbers such as 1.234 the mark may be for decimals or for thousands; give "
              "decimal_separator as , or .");
}

}  // namespace freshet
