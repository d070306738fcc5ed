#include "load/csv_sample.h"

#include <ranges>

#include "load/column_survey.h"
#include "sql/text/csv_texts.h"

namespace freshet {
namespace {

constexpr size_t kMaxTitleRows = 30;

// Whether most separators have a space after them, as in `a, b`.
bool IsSpaced(const CsvDialect& dialect, std::string_view sample) {
  int64_t lead = 0;
  for (CsvSplitter splitter(dialect, sample); splitter.Next();) {
    for (const CsvSplitter::Field& field : splitter.fields() | std::views::drop(1)) {
      if (!field.enclosed && !field.text.empty()) lead += field.text.starts_with(' ') ? 1 : -1;
    }
  }
  return lead > 0;
}

}  // namespace

std::string HeaderName(const CsvSplitter::Field& field) {
  return std::string(TrimBlanks(field.enclosed ? WithoutGuard(field.text) : field.text));
}

std::vector<SampleRecord> SplitSample(const CsvDialect& dialect, std::string_view sample) {
  std::vector<SampleRecord> records;
  for (CsvSplitter splitter(dialect, sample); records.size() < 1000 && splitter.Next();) {
    SampleRecord& record = records.emplace_back(splitter.line());
    for (const CsvSplitter::Field& field : splitter.fields())
      record.fields.push_back(HeaderName(field));
  }
  return records;
}

std::pair<size_t, size_t> UsualWidth(std::span<const SampleRecord> records) {
  std::map<size_t, size_t> counts;
  for (const SampleRecord& record : records) ++counts[record.fields.size()];
  std::pair<size_t, size_t> usual;
  for (const auto& [width, count] : counts) {
    if (count >= usual.second) usual = {width, count};
  }
  return usual;
}

bool IsPlainText(const std::string& field) {
  ColumnSurvey column;
  column.Add(field);
  return column.Type({}).kind == TypeKind::kString;
}

void ChooseSeparator(std::string_view sample, CsvDialect dialect, size_t columns,
                     Properties& headers) {
  // As Excel announces it.
  if (sample.starts_with("sep=") && sample.find_first_of("\r\n") == 5) {
    headers.try_emplace("column_separator",
                        sample[4] == '\t' ? "\\t" : std::string(sample.substr(4, 1)));
    headers.try_emplace("skip_lines", "1");
  }
  std::tuple<bool, size_t, bool> best;
  std::string chosen = ",";
  // A comma comes last, as it is also in numbers and sentences.
  for (const char* separator : {"\t", ";", "|", ","}) {
    dialect.separator = separator;
    const std::vector<SampleRecord> records = SplitSample(dialect, sample);
    const auto [width, count] = UsualWidth(records);
    // A wrong separator may find more records, in the lines of quoted text.
    const size_t per_mille = records.empty() ? 0 : count * 1000 / records.size();
    const std::tuple score{width > 1 && per_mille >= 500, per_mille, width == columns};
    if (std::get<0>(score) && score > best) std::tie(best, chosen) = std::pair(score, separator);
  }
  dialect.separator = chosen;
  if (headers.try_emplace("column_separator", chosen == "\t" ? "\\t" : chosen).second &&
      IsSpaced(dialect, sample))
    headers.try_emplace("trim_leading_spaces", "true");
}

const SampleRecord* FindHeader(std::span<const SampleRecord> records,
                               const SurveyRequest& request) {
  if (request.has_header == false || records.empty()) return nullptr;
  const auto first = records.first(std::min(records.size(), kMaxTitleRows));
  for (const SampleRecord& record : first) {
    const size_t known = std::ranges::count_if(record.fields, [&](const std::string& name) {
      return !name.empty() && FindLoosely(request.columns, name);
    });
    // A later file of a new table may bring many more columns.
    if (request.for_new_table && known > 0 && &record == records.data() &&
        record.fields.size() == UsualWidth(records).first)
      return &record;
    if (known * 2 >= record.filled() &&
        known >= std::min<size_t>(&record == records.data() ? 1 : 2,
                                  std::max<size_t>(request.columns.size(), 1)))
      return &record;
  }
  if (!request.for_new_table) return request.has_header ? records.data() : nullptr;

  const size_t width = UsualWidth(records).first;
  size_t widest = 0;
  for (const SampleRecord& record : first)
    widest = std::max(widest, record.fields.size() == width ? record.filled() : 0);
  const auto header = std::ranges::find_if(first, [&](const SampleRecord& record) {
    return record.fields.size() == width && record.filled() * 2 > widest;
  });
  if (header == first.end()) return request.has_header ? records.data() : nullptr;
  std::vector<ColumnSurvey> below(width);
  for (const SampleRecord& record : std::span(header + 1, records.end())) {
    for (auto&& [column, field] : std::views::zip(below, record.fields)) column.Add(field);
  }
  const auto names_values = [](const auto& pair) {
    return std::get<0>(pair).Type({}).kind != TypeKind::kString && !std::get<1>(pair).empty() &&
           IsPlainText(std::get<1>(pair));
  };
  const bool names =
      (request.columns.empty() && std::ranges::all_of(header->fields, IsPlainText)) ||
      std::ranges::any_of(std::views::zip(below, header->fields), names_values);
  return names || request.has_header ? &*header : nullptr;
}

}  // namespace freshet
