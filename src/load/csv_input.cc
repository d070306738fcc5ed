#include <fmt/ranges.h>

#include <ranges>

#include "load/csv_sample.h"
#include "load/encodings.h"
#include "load/input.h"
#include "load/text_blocks.h"
#include "sql/text/csv_texts.h"

namespace freshet {
namespace {

constexpr size_t kStartBytes = 64 << 10;

std::string WrongCount(const CsvDialect& dialect, const CsvSplitter& record, size_t expected) {
  const size_t actual = record.fields().size();
  std::string cause = fmt::format(
      "actual column number in csv file is {} than schema column number. actual number: {}, schema "
      "column number: {}; column separator: {:?}",
      actual < expected ? "less" : "more", actual, expected, dialect.separator);
  if (const size_t other = record.raw().find_first_of(",;|\t");
      actual == 1 && other != std::string_view::npos)
    cause += fmt::format("; column_separator may have to be {:?}", record.raw().substr(other, 1));
  return cause;
}

Result<std::vector<Field>> NamesOf(const CsvSplitter& header) {
  if (!LooksLikeUtf8(header.raw()))
    return Fail(Errc::kMalformed, "the header is not UTF-8 text; {}", kEncodingAdvice);
  return std::vector<Field>(std::from_range,
                            header.fields() | std::views::transform([](const auto& field) {
                              return Field{HeaderName(field), {TypeKind::kString}};
                            }));
}

// Doris ignores skip_lines for a format with a header, and so reads the first line as the header.
// Unless the line after the skipped ones has a known name, it may be a row that would be lost.
Status CheckSkippedToHeader(const TableInfo& table, const CsvSplitter& header,
                            std::span<const Field> inputs) {
  for (const CsvSplitter::Field& field : header.fields()) {
    const std::string name = HeaderName(field);
    if (FindLoosely(inputs, name) || FindLoosely(table.descriptor.schema.columns, name)) return {};
  }
  return Fail(Errc::kMalformed,
              "the line after skip_lines is taken for the header, but names none of the columns; "
              "leave out skip_lines, or skip the header too and give format as csv");
}

// The columns that a header names. Where the names are not the table's, its columns go by position.
Result<std::vector<Field>> InputsByHeader(const TableInfo& table, const CsvSplitter& header,
                                          std::vector<Field> expected) {
  std::vector<Field> known = table.descriptor.schema.columns;
  known.push_back({std::string(kDeleteSignColumn)});
  std::vector<Field> named = TRY(NamesOf(header));
  const auto places = TRY(MatchNames(known, named));
  std::vector<std::string> unknown;
  bool in_place = named.size() == expected.size();
  for (size_t i = 0; i < named.size(); ++i) {
    const std::string& name = named[i].name;
    const bool operation = !places[i] && table.keyed() && name == kOperationColumn;
    if (!places[i] && !operation && !name.empty()) unknown.push_back(fmt::format("{:.80?}", name));
    in_place = in_place && !operation && (!places[i] || known[*places[i]].name == expected[i].name);
  }
  if (in_place) return expected;
  if (unknown.empty()) return named;
  unknown.resize(std::min<size_t>(unknown.size(), 10));
  return Fail(Errc::kMalformed,
              "the header has {}, which table {} does not; check the column_separator, or name the "
              "file's columns with `columns`",
              fmt::join(unknown, ", "), table.path);
}

class CsvInput final : public Input {
 public:
  CsvInput(const Context& context, ByteSource bytes)
      : options_(context.options),
        dialect_(options_.csv),
        blocks_(std::move(bytes), context.max_record_bytes) {}

  Status Open(const Context& context) {
    std::vector<Field> inputs = LoadPlan::ExpectedInputs(*context.table->info, options_);
    // Flink names the sign among the hidden columns even where its rows lack it.
    optional_sign_ = options_.columns.empty() && !options_.hidden_columns.empty() &&
                     options_.hidden_columns.back() == kDeleteSignColumn;
    TRY(SkipLines());
    for (int left = options_.header_lines; left > 0 && !blocks_.done();) {
      const std::string text = TRY(Cut(kStartBytes));
      CsvSplitter header(dialect_, text);
      for (; left > 0 && header.Next(); --left) {
        if (left < options_.header_lines) continue;
        if (options_.skip_lines > 0)
          TRY(CheckSkippedToHeader(*context.table->info, header, inputs));
        if (!options_.columns.empty()) continue;
        if (optional_sign_ && header.fields().size() < inputs.size()) inputs.pop_back();
        inputs = TRY(InputsByHeader(*context.table->info, header, std::move(inputs)));
        optional_sign_ = false;
      }
      lines_before += header.lines_read();
      blocks_.PutBack(header.rest());
    }
    plan = TRY(LoadPlan::Make(context.table, options_, inputs));
    return {};
  }

  Result<Block> Next(size_t bytes) override {
    return [this, text = TRY(Cut(bytes)), first = std::exchange(first_, false)](RowSink& sink) {
      return Parse(text, first, sink);
    };
  }
  [[nodiscard]] bool done() const override { return blocks_.done(); }

 private:
  Result<std::string> Cut(size_t bytes) {
    return blocks_.Next(bytes, [&](std::string_view text) { return dialect_.WholeRecords(text); });
  }

  Status SkipLines() {
    const std::string_view end = dialect_.line_end();
    while (lines_before < options_.skip_lines && !blocks_.done()) {
      const std::string text = TRY(blocks_.Next(kStartBytes, [&](std::string_view some) {
        return some.contains(end) ? some.rfind(end) + end.size() : 0;
      }));
      std::string_view rest = text;
      for (; lines_before < options_.skip_lines && !rest.empty(); ++lines_before)
        rest.remove_prefix(rest.contains(end) ? rest.find(end) + end.size() : rest.size());
      blocks_.PutBack(rest);
    }
    return {};
  }

  [[nodiscard]] bool IsHeader(std::span<const CsvSplitter::Field> fields) const {
    return std::ranges::all_of(std::views::zip(fields, plan.inputs), [](const auto& pair) {
      const auto& [field, input] = pair;
      return LooseName(field.text) == LooseName(input.field.name);
    });
  }

  Result<int64_t> Parse(std::string_view text, bool first, RowSink& sink) const {
    const size_t expected = plan.inputs.size();
    CsvSplitter record(dialect_, text);
    for (; record.Next(); first = false) {
      const std::vector<CsvSplitter::Field>& fields = record.fields();
      // These would take many rows for one.
      if (record.fault() == CsvSplitter::Fault::kOpenQuote)
        return Fail(Errc::kMalformed, "a quote is never closed in the row that starts with {:?}",
                    FirstCharacters(record.raw(), 80));
      if (first && dialect_.line_delimiter.empty() && dialect_.ordinary && !text.contains('\n') &&
          record.raw().contains('\r') && !record.raw().contains('"'))
        return Fail(Errc::kMalformed,
                    R"(the lines end with a carriage return alone; give line_delimiter as \r)");
      sink.BeginRow(record.line(), record.raw());
      if (record.fault() == CsvSplitter::Fault::kTextAfterQuote) {
        sink.Reject(
            "a field goes on after its closing quote; a quote within quotes must be doubled");
      } else if (fields.size() != expected && (!optional_sign_ || fields.size() + 1 != expected)) {
        sink.Reject(WrongCount(dialect_, record, expected));
      } else if (first && options_.header_lines == 0 && IsHeader(fields)) {
        sink.Reject("it has the columns' names; give format as csv_with_names to skip a header");
      } else {
        for (size_t i = 0; i < fields.size(); ++i) SetField(i, fields[i], sink);
      }
      sink.EndRow();
    }
    return record.line();
  }

  [[nodiscard]] bool IsNullIfEmpty(size_t input) const {
    const std::optional<size_t>& column = plan.inputs[input].column;
    return options_.empty_is_null &&
           (!column || plan.table->format.columns()[*column].type.nullable);
  }

  void SetField(size_t input, CsvSplitter::Field field, RowSink& sink) const {
    std::string_view text = field.text;
    if (!field.enclosed && (text == "\\N" || (text.empty() && IsNullIfEmpty(input)))) return;
    if (field.enclosed && options_.guarded_formulas) text = WithoutGuard(text);
    if (options_.trim_double_quotes && !field.enclosed && text.size() > 1 &&
        text.starts_with('"') && text.ends_with('"'))
      text = text.substr(1, text.size() - 2);
    if (plan.inputs[input].field.name.empty() && !TrimBlanks(text).empty())
      sink.Reject(fmt::format("field {} has a value, but no name in the header", input + 1));
    sink.RejectUnless(sink.SetText(input, text));
  }

  const LoadOptions& options_;
  const CsvDialect& dialect_;
  TextBlocks blocks_;
  bool optional_sign_ = false;
  bool first_ = true;
};

}  // namespace

Result<std::unique_ptr<Input>> OpenCsv(const Input::Context& context, ByteSource bytes) {
  auto input = std::make_unique<CsvInput>(context, std::move(bytes));
  TRY(input->Open(context));
  return input;
}

}  // namespace freshet
