#pragma once

#include "load/file_survey.h"
#include "load/input.h"

// What the start of a CSV file tells of its separator and its header.
namespace freshet {

struct SampleRecord {
  int64_t line;
  std::vector<std::string> fields;

  [[nodiscard]] size_t filled() const {
    return std::ranges::count_if(fields, [](const std::string& field) { return !field.empty(); });
  }
};

// The column's name that a field of a header gives.
std::string HeaderName(const CsvSplitter::Field& field);

std::vector<SampleRecord> SplitSample(const CsvDialect& dialect, std::string_view sample);
// The most usual number of fields, and how many records have it.
std::pair<size_t, size_t> UsualWidth(std::span<const SampleRecord> records);
// Whether it is no number, date or boolean.
bool IsPlainText(const std::string& field);

// Adds it to a load's headers, unless they have one. `columns` is the table's number, or 0.
void ChooseSeparator(std::string_view sample, CsvDialect dialect, size_t columns,
                     Properties& headers);
// Rows above a header are a title. Without a header it is null, and no row is passed over.
const SampleRecord* FindHeader(std::span<const SampleRecord> records, const SurveyRequest& request);

}  // namespace freshet
