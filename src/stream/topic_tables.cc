#include "stream/topic_tables.h"

#include <fmt/ranges.h>

#include <ranges>

#include "base/background.h"
#include "stream/faults.h"
#include "stream/rights.h"
#include "stream/source.h"

namespace freshet::stream {
namespace {

// A changelog's rows have these too, by which the last for each key is found.
constexpr std::string_view kOrderColumn = "__order";
constexpr std::string_view kDeletedColumn = "__deleted";

class TopicScan {
 public:
  TopicScan(const Context& context, Relation relation, std::span<const Field> all,
            const ArrowLayout& wanted)
      : stop_(context.stop),
        relation_(std::move(relation)),
        wanted_(wanted),
        row_(wanted.columns.size()) {
    for (const Field& column : wanted.columns)
      places_.push_back(std::ranges::find(all, column.name, &Field::name) - all.begin());
  }

  Status Open(const Context& context, const Extents& extents) {
    skips_faults_ = TRY(HandlingOf(relation_.options)) != Handling::kTerminate;
    source_ = TRY(OpenSource(
        context, relation_,
        {.from = extents.begins(), .until = extents.ends(), .more_columns = 3, .skip_lost = true}));
    return {};
  }

  Result<std::shared_ptr<const ArrowWriter>> operator()() {
    auto rows = std::make_shared<ArrowWriter>(wanted_, RowFormat::kCompacted, SIZE_MAX);
    while (rows->rows() == 0) {
      if (source_->done()) return nullptr;
      TRY(CheckNotStopped(stop_));
      TRY(source_->Read(Millis(200), [&](Chunk& chunk) { return Copy(chunk, *rows); }));
    }
    return rows;
  }

 private:
  Result<size_t> Copy(Chunk& chunk, ArrowWriter& rows) {
    for (const auto& [i, record] : std::views::enumerate(chunk.records)) {
      const bool faulty = chunk.faults.contains(i);
      if (faulty && !skips_faults_ && (!record.tombstone || relation_.keyed()))
        return Fail(Errc::kMalformed, "{}: {}", PlaceOf(relation_, record), chunk.faults.at(i));
      if (faulty || (record.tombstone && !relation_.keyed())) continue;
      const std::span<Value> values = chunk.Row(i);
      // The last stands for the column without values that a count asks for.
      std::ranges::copy(std::array{Value::Number(count_++), Value::Number(record.tombstone ? 1 : 0),
                                   Value::Number(0)},
                        values.end() - 3);
      for (auto&& [value, place] : std::views::zip(row_, places_)) value = values[place];
      TRY(rows.Add(row_));
    }
    return chunk.size();
  }

  std::stop_token stop_;
  Relation relation_;
  const ArrowLayout& wanted_;
  std::vector<size_t> places_;
  std::vector<Value> row_;
  bool skips_faults_ = false;
  std::unique_ptr<Source> source_;
  int64_t count_ = 0;
};

class TopicTables final : public OutsideTables {
 public:
  explicit TopicTables(const Directory& directory) : directory_(directory) {}

  [[nodiscard]] bool Has(const TablePath& path) const override {
    const std::optional<Relation> relation = directory_.FindRelation(path);
    return relation && !relation->is_table();
  }

  [[nodiscard]] TablePath TableBehind(const TablePath& path) const override {
    const std::optional<Relation> relation = directory_.FindRelation(path);
    return relation ? TablePath{relation->path.database, relation->topic} : path;
  }

  Result<std::optional<OutsideRows>> Find(Statement& statement, const TablePath& path) override {
    const std::optional<Relation> relation = directory_.FindRelation(path);
    if (!relation || !relation->in_topic()) return std::nullopt;
    TRY(CheckRight(statement, Operation::kRead, *relation));
    const Context context{statement.sql, directory_, statement.stop};
    const Extents extents = TRY(ExtentsOf(context, *relation));
    OutsideRows rows{relation->schema.columns};
    for (Field& column : rows.columns) column.type.nullable = true;
    rows.columns.push_back({std::string(kOrderColumn), {TypeKind::kBigInt}});
    rows.columns.push_back({std::string(kDeletedColumn), {TypeKind::kBoolean}});
    for (const OffsetRange range : extents | std::views::values)
      rows.piece.rows += range.end - range.begin;
    rows.piece.read = [context, relation, extents,
                       all = rows.columns](const ArrowLayout& wanted) -> Result<LakePiece::Rows> {
      TopicScan scan(context, *relation, all, wanted);
      TRY(scan.Open(context, extents));
      return scan;
    };
    rows.before = fmt::format("SELECT * EXCLUDE ({}, {}) FROM (", kOrderColumn, kDeletedColumn);
    rows.after = ")";
    if (relation->keyed()) {
      const auto key =
          relation->schema.primary_key |
          std::views::transform([](const std::string& name) { return QuoteName(name); });
      rows.after += fmt::format(
          " WHERE {} IS NOT NULL QUALIFY row_number() OVER (PARTITION BY {} ORDER BY {} DESC) = 1 "
          "AND NOT {}",
          fmt::join(key, " IS NOT NULL AND "), fmt::join(key, ", "), kOrderColumn, kDeletedColumn);
    }
    return rows;
  }

 private:
  const Directory& directory_;
};

}  // namespace

std::unique_ptr<OutsideTables> NewTopicTables(const Directory& directory) {
  return std::make_unique<TopicTables>(directory);
}

}  // namespace freshet::stream
