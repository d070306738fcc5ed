#include "stream/sink.h"
#include "table/row_router.h"

namespace freshet::stream {
namespace {

class TableSink final : public Sink {
 public:
  TableSink(const Context& context, const QueryDefinition& query, job::Allowance& allowance)
      : catalog_(context.catalog),
        clock_(context.clock),
        allowance_(allowance),
        sink_(query.sink),
        marker_(context.transactions, query.id, query.start, context.claim) {
    for (const std::string& name : sink_.keyed() ? query.targets : std::vector<std::string>())
      targets_.push_back(static_cast<int32_t>(*sink_.schema.Find(name)));
    std::ranges::sort(targets_);
  }

  Status Open() {
    TRY(Settle());
    return RowRouter::Make(table_, targets_, MergeMode::kEngine, {}).transform([](const auto&) {});
  }

  Result<Progress> Recover() override { return TRY(marker_.Load()).confirmed; }

  Status Add(const Outgoing& record) override {
    TRY(OpenRouter());
    std::span<const Value> row = record.row;
    if (row.size() < wider_.size()) {
      std::ranges::copy(row, wider_.begin());
      row = wider_;
    }
    TRY(router_->Add(row, record.remove));
    return allowance_.IsFull(router_->bytes()) ? Stage() : Status();
  }

  Result<bool> AddColumns(std::span<const ArrowView::Node> columns, size_t count) override {
    const ArrowLayout& layout = table_->format.layout;
    // The table may have gained columns since the query was planned.
    if (columns.size() != layout.nodes.size()) return false;
    TRY(OpenRouter());
    if (!router_->AddColumns({&layout, {std::from_range, columns}}, count)) return false;
    if (allowance_.IsFull(router_->bytes())) TRY(Stage());
    return true;
  }

  Status Commit(const Progress& progress, std::span<const Part> state) override {
    if (router_) TRY(Stage());
    router_.reset();
    const Status committed = marker_.Save({progress}, state);
    return Settle().and_then([&] { return committed; });
  }

  Status Settle() override {
    auto info = TRY(TableOf(catalog_, sink_));
    if (!table_ || table_->info != info) table_ = std::make_shared<Table>(std::move(info));
    wider_.resize(table_->format.columns().size());
    return {};
  }

  [[nodiscard]] RowFormat format() const override { return table_->format.kv_format; }

 private:
  // Each transaction has a new one, as the partitions that a table takes change with the time.
  Status OpenRouter() {
    if (router_) return {};
    router_ = TRY(RowRouter::Make(table_, targets_, MergeMode::kEngine, clock_.Now()));
    router_->spread_null_keys = true;
    return {};
  }

  Status Stage() { return marker_.writer().Add(router_->Take()); }

  const Catalog& catalog_;
  const Clock& clock_;
  job::Allowance& allowance_;
  const Relation sink_;
  ProgressMarker marker_;
  std::vector<int32_t> targets_;
  std::shared_ptr<const Table> table_;
  std::vector<Value> wider_;  // A row with nulls for the columns that the table has gained.
  std::optional<RowRouter> router_;
};

}  // namespace

Result<std::unique_ptr<Sink>> OpenTableSink(const Context& context, const QueryDefinition& query,
                                            job::Allowance& allowance) {
  auto sink = std::make_unique<TableSink>(context, query, allowance);
  TRY(sink->Open());
  return sink;
}

}  // namespace freshet::stream
