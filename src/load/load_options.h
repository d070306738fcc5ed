#pragma once

#include <optional>
#include <string>
#include <vector>

#include "base/clock.h"
#include "load/csv.h"
#include "load/path_columns.h"
#include "sql/text/text_values.h"

namespace freshet {

enum class InputFormat : uint8_t { kCsv, kJson, kParquet, kArrow };
enum class MergeType : uint8_t { kAppend, kDelete, kMerge };
enum class UpdateMode : uint8_t { kWholeRows, kFixedColumns, kFlexibleColumns };

// How one file's rows get into a table.
struct LoadOptions {
  struct Derived {
    std::string name;
    std::string sql;
  };

  InputFormat format = InputFormat::kCsv;
  std::string compression;  // As Decompress() takes it.
  std::string encoding;     // As Recode() takes it.
  TextRules rules;

  CsvDialect csv;
  int64_t skip_lines = 0;
  int header_lines = 0;  // The first has names.
  bool trim_double_quotes = false;
  bool empty_is_null = false;     // For a field without quotes, in a column that takes nulls.
  bool guarded_formulas = false;  // As a result's CSV has them.

  bool json_by_line = false;
  std::string json_root;                // A JSON pointer.
  std::vector<std::string> json_paths;  // The same.

  std::vector<std::string> columns;  // The input's, or empty for the table's own.
  std::vector<Derived> derived;
  std::vector<PathColumn> path_columns;  // They stand in for columns of the input.
  std::vector<std::string> hidden_columns;
  std::string preceding_filter;
  std::string where;
  std::vector<std::string> partitions;

  MergeType merge_type = MergeType::kAppend;
  std::string delete_condition;
  std::string sequence_source;
  std::string merge_condition;  // A column, which must be the table's sequence column.
  UpdateMode update_mode = UpdateMode::kWholeRows;
  bool refuse_new_keys = false;

  bool two_phase = false;
  bool strict = true;
  double max_filter_ratio = 0;
  Millis timeout = std::chrono::days(3);
};

// From a stream load's headers, by their names in lower case. Those of Doris and its forks that
// change what is stored are honoured or refused. All others are ignored.
Result<LoadOptions> ParseLoadOptions(const Properties& headers);

}  // namespace freshet
