#pragma once

#include <deque>

#include "load/load_plan.h"
#include "table/row_router.h"

namespace freshet {

struct RowCounts {
  [[nodiscard]] int64_t loaded() const { return total - filtered - unselected; }

  int64_t total = 0;
  int64_t filtered = 0;    // Rejected.
  int64_t unselected = 0;  // Left out by a condition.
};

struct BadRow {
  static constexpr size_t kMaxKept = 1000;

  int64_t line;  // From 0, within its block.
  std::string cause;
  std::string raw;
};

// Takes rows a field at a time, and turns those that are good into a transaction's parts. Not
// thread-safe.
class RowSink {
 public:
  struct Outcome {
    RowCounts counts;
    std::vector<BadRow> bad;
    std::vector<Part> parts;
  };

  // The plan outlives it.
  static Result<std::unique_ptr<RowSink>> Make(Sql& sql, const LoadPlan& plan);
  [[nodiscard]] const LoadPlan& plan() const { return plan_; }

  // `raw` lasts until Take(), and the fields until EndRow(). One that is not set is null.
  void BeginRow(int64_t line, std::string_view raw);
  void Set(size_t input, const Value& value) {
    values_[input] = value;
    present_[input] = 1;
  }
  // Where these fail, the caller rejects the row or sets the field anew.
  Status SetText(size_t input, std::string_view text) { return SetText(input, text, rules_); }
  // JSON's own numbers have a point whatever the rules say.
  Status SetJson(size_t input, std::string_view text) { return SetText(input, text, json_rules_); }
  void Reject(std::string cause);
  void RejectUnless(const Status& status) {
    if (!status) Reject(status.error().message);
  }
  void EndRow();

  // In place of the above, takes each input's values as one column of its type, if no row needs a
  // look of its own. Otherwise it takes none, and returns false.
  bool AddColumns(std::span<const ArrowView::Node> inputs, size_t rows);

  // Hands over what the rows since the last call have come to.
  Result<Outcome> Take();

 private:
  struct Origin {
    int64_t line = 0;
    std::string_view raw;
  };

  RowSink(const LoadPlan& plan, Timestamp now);
  Status SetText(size_t input, std::string_view text, const TextRules& rules);
  [[nodiscard]] Result<Value> Excuse(const Field& field, std::string_view text,
                                     const Error& error) const;
  Status Route(std::span<const Value> inputs, bool remove);
  Status Retarget();
  Status Hold();
  void Evaluate();
  Result<bool> Finish(size_t row);
  void Note(const Origin& origin, const std::string& cause);
  Status OpenRouter(std::vector<int32_t> targets);

  const LoadPlan& plan_;
  TextRules rules_;
  TextRules json_rules_;
  Timestamp now_;
  std::optional<RowRouter> router_;
  std::vector<int32_t> targets_;
  Outcome outcome_;
  Status status_;

  Origin origin_;
  std::optional<std::string> fault_;
  std::vector<Value> values_;
  std::vector<uint8_t> present_;
  std::vector<std::string> spaces_;
  std::vector<Value> row_;

  // The rows that wait for their expressions.
  std::unique_ptr<RowExpressions> expressions_;
  std::vector<Origin> held_origins_;
  std::vector<Value> held_values_;
  std::deque<std::string> held_bytes_;
};

}  // namespace freshet
