#pragma once

#include "load/file_survey.h"

namespace freshet {

// Works out a new table's columns from all of its files. Each gets a type that holds every value.
class NewColumns {
 public:
  // `rules` are what the user has said of numbers and dates.
  explicit NewColumns(TextRules rules) : rules_(std::move(rules)) {}

  // Fails if a column's type in this file and that in the earlier ones have none in common.
  Status Add(const FileSurvey& file);
  // The names of the columns that the files so far have in them.
  [[nodiscard]] const std::vector<Field>& names() const { return names_; }
  // Those, and then the columns that only paths name.
  [[nodiscard]] Result<std::vector<Field>> Finish() const;

 private:
  struct Values {
    ColumnSurvey texts;             // Those of CSV and JSON.
    std::optional<DataType> typed;  // Of those of Parquet and Arrow.
  };

  TextRules rules_;
  std::vector<Field> names_;
  std::vector<Values> values_;
  std::vector<PathColumn> of_paths_;
};

}  // namespace freshet
