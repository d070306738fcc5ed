#include "stream/sink.h"
#include "table/row_router.h"

namespace freshet::stream {
namespace {

constexpr size_t kHeldBytes = 4 << 20;

class TableSink final : public Sink {
 public:
  TableSink(const Context& context, const QueryDefinition& query)
      : node_(context.node()),
        sink_(query.sink),
        marker_(node_.transactions(), query.id, query.start, context.claim) {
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
    // Which partitions a table takes changes with the time.
    if (!router_) {
      router_ =
          TRY(RowRouter::Make(table_, targets_, MergeMode::kEngine, node_.storage().clock.Now()));
      router_->spread_null_keys = true;
    }
    std::span<const Value> row = record.row;
    if (row.size() < wider_.size()) {
      std::ranges::copy(row, wider_.begin());
      row = wider_;
    }
    TRY(router_->Add(row, record.remove));
    return router_->bytes() < kHeldBytes ? Status() : Stage();
  }

  Status Commit(const Progress& progress, std::span<const Part> state) override {
    TRY(Stage());
    for (const Part& part : state) TRY(transaction_->Add(part));
    router_.reset();
    const std::unique_ptr<Transaction> transaction = std::move(transaction_);
    marker_.AddTo(*transaction, {progress});
    const Status committed = node_.transactions().Commit(*transaction);
    return Settle().and_then([&] { return committed; });
  }

  Status Settle() override {
    auto info = TRY(TableOf(node_, sink_));
    if (!table_ || table_->info != info) table_ = std::make_shared<Table>(std::move(info));
    wider_.resize(table_->format.columns().size());
    return {};
  }

  [[nodiscard]] RowFormat format() const override { return table_->format.kv_format; }

 private:
  Status Stage() {
    if (!transaction_) transaction_ = TRY(node_.transactions().Begin());
    for (const Part& part : router_ ? router_->Take() : std::vector<Part>())
      TRY(transaction_->Add(part));
    return {};
  }

  Node& node_;
  const Relation sink_;
  ProgressMarker marker_;
  std::vector<int32_t> targets_;
  std::shared_ptr<const Table> table_;
  std::vector<Value> wider_;  // A row with nulls for the columns that the table has gained.
  std::optional<RowRouter> router_;
  std::unique_ptr<Transaction> transaction_;
};

}  // namespace

Result<std::unique_ptr<Sink>> OpenTableSink(const Context& context, const QueryDefinition& query) {
  auto sink = std::make_unique<TableSink>(context, query);
  TRY(sink->Open());
  return sink;
}

}  // namespace freshet::stream
