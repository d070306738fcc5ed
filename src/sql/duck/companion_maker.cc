// Computes a rollup's companion of a rowset.

#include <ranges>

#include "sql/duck/rollup_match.h"
#include "sql/duck/rollup_names.h"
#include "sql/duck/vectors.h"

namespace freshet {
namespace {

constexpr size_t kGroupBytes = 4 << 20;

class Maker final : public CompanionMaker {
 public:
  Maker(const Backend& backend, const Rollups& rollups)
      : engine_(backend, Engine::Role::kBackground), rollups_(rollups) {}

  [[nodiscard]] std::vector<int64_t> RollupsOf(TableId table) const override {
    return {std::from_range, rollups_.Of(table) | std::views::transform(&Rollup::id)};
  }

  Result<int64_t> Make(const std::shared_ptr<const Table>& table, const Rowset& rowset,
                       int64_t id) override {
    const auto all = rollups_.Of(table->info->id);
    const auto rollup = std::ranges::find(all, id, &Rollup::id);
    if (rollup == all.end()) return Fail(Errc::kMalformed, "the rollup has been dropped");
    if ((*rollup)->schema > table->format.schema_id)
      return Fail(Errc::kBusy, "table {} has just been altered", table->info->path);
    Result<int64_t> rows = Guard([&]() -> Result<int64_t> {
      return Write(table, rowset, *TRY(InCurrentNames(*rollup, *table)));
    });
    // Queries do without it, which is better than to hold up the rowset.
    if (!rows && (rows.error().code == Errc::kTooLarge || rows.error().code == Errc::kUnsupported))
      rows.error().code = Errc::kMalformed;
    return rows;
  }

 private:
  Result<int64_t> Write(const std::shared_ptr<const Table>& table, const Rowset& rowset,
                        const Rollup& rollup) {
    const auto query = TRY(Query::Open(engine_, {}));
    Source source = SourceOf(table, Shown::kPlain);
    source.files.emplace_back(nullptr, rowset);
    source.partition_columns.clear();
    const std::vector<Field> fields = CompanionFields(rollup);
    const ArrowLayout layout(fields);
    const auto file =
        TRY(rowset.files->disk().Open(rowset.files->CompanionPath(rollup.id), OpenMode::kCreate));
    const auto writer = TRY(ParquetFormat().Create(file, layout));

    int64_t count = 0;
    std::optional<ArrowWriter> held;
    const auto flush = [&]() -> Status {
      if (held) TRY(writer->Write(held->View(), held->rows()));
      held.reset();
      return {};
    };
    const auto add = [&](std::span<const Value> row) -> Status {
      if (!held) held.emplace(layout, RowFormat::kCompacted, SIZE_MAX);
      TRY(held->Add(row));
      ++count;
      return {};
    };
    TRY(query->Run(ParseSelect(GroupingQuery(rollup, query->Select(std::move(source)))),
                   {.rows = [&](duckdb::DataChunk& chunk) -> Status {
                     TRY(VisitRows(query->context(), chunk, fields, RowFormat::kCompacted, add));
                     return held->bytes() < kGroupBytes ? Status() : flush();
                   }}));
    TRY(flush());
    TRY(writer->Close());
    TRY(file->Sync());
    return count;
  }

  Engine engine_;
  const Rollups& rollups_;
};

}  // namespace

std::unique_ptr<CompanionMaker> NewCompanionMaker(const Backend& backend, const Rollups& rollups) {
  return std::make_unique<Maker>(backend, rollups);
}

}  // namespace freshet
