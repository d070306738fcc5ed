// The sink "fluss": tables of this server, made and altered on demand.

#include <ranges>

#include "catalog/retraction.h"
#include "cdc/sinks/table_transaction.h"
#include "cdc/type_fit.h"
#include "sql/table_syntax.h"

namespace freshet::cdc {
namespace {

TablePath PathOf(const TableName& name) {
  return {name.schema.empty() ? kDefaultDatabase : name.schema, name.table};
}

Layout LayoutOf(const TableDescriptor& table) {
  return {table.schema.columns, table.schema.primary_key, table.partition_key};
}

class TableSink final : public Sink {
 public:
  explicit TableSink(SinkContext context)
      : context_(std::move(context)), catalog_(context_.catalog) {}

  [[nodiscard]] bool has_tables() const override { return true; }

  Result<std::optional<Layout>> Describe(const TableName& name) override {
    const auto table = catalog_.GetTable(PathOf(name));
    if (!table) return std::nullopt;
    TRY(Allow(Operation::kWrite, Resource::Table(PathOf(name))));
    return LayoutOf((*table)->descriptor);
  }

  Status Apply(const TableName& name, const std::optional<Layout>& before, const Layout& after,
               const Properties& options) override {
    const Status status =
        before ? Alter(PathOf(name), *before, after) : Create(name, after, options);
    if (status || status.error().code == Errc::kUnsupported) return status;
    return Fail(status.error().code, "cannot {} table {}: {}", before ? "alter" : "make",
                PathOf(name), status.error().message);
  }

  Status Drop(const TableName& name) override {
    TRY(Allow(Operation::kDrop, Resource::Table(PathOf(name))));
    TRY(catalog_.DropTable(PathOf(name), IfMissing::kIgnore));
    context_.backend.lifecycle.NoteDrop();
    return {};
  }

  Result<DestinationPtr> Open(const TableName& name, const Layout& /*layout*/) override {
    const auto info = TRY(catalog_.GetTable(PathOf(name)));
    TRY(CheckRetracts(*info, std::views::iota(size_t{0}, info->descriptor.schema.columns.size()) |
                                 std::ranges::to<std::vector>()));
    auto to = std::make_shared<TableDestination>(name, LayoutOf(info->descriptor));
    to->table = std::make_shared<Table>(info);
    to->bucket_key = TRY(KeyCodec::ForBucketKey(info->descriptor, info->options));
    if (info->keyed())
      to->stored_key = TRY(KeyCodec::ForStoredKey(info->descriptor, info->options));
    return to;
  }

  // A bucket has one writer, whose batches are then as large as can be.
  [[nodiscard]] uint64_t Choose(const Destination& to, std::span<const Value> row) const override {
    const auto& table = static_cast<const TableDestination&>(to);
    return to.hash / 2 + (table.bucket_key.positions().empty() ? 0 : table.BucketOf(row));
  }

  Result<bool> Find(const Destination& to, std::span<Value> row, Arena& arena) override {
    return static_cast<const TableDestination&>(to).Find(catalog_, context_.tables, row, arena);
  }

  std::unique_ptr<SinkTransaction> Begin(job::Allowance& allowance) override {
    return NewTableTransaction(context_, allowance);
  }

 private:
  Status Allow(Operation operation, const Resource& resource) {
    return context_.access.Check(context_.owner, operation, resource, resource.name);
  }

  Status Create(const TableName& name, const Layout& layout, Properties options) {
    const TablePath path = PathOf(name);
    const Spec& spec = context_.spec;
    for (const std::string& id : {format_as(name), format_as(path)}) {
      if (spec.table_options.contains(id)) options.insert_range(spec.table_options.at(id));
    }
    for (const auto& [key, value] : spec.sink.Under("properties.table."))
      options.try_emplace("table." + key, value);
    TableDescriptor table{.schema = {layout.columns, layout.key},
                          .partition_key = layout.partition};
    for (const std::string& column : layout.partition) {
      if (!layout.key.empty() && !std::ranges::contains(layout.key, column))
        table.schema.primary_key.push_back(column);
    }
    if (const auto comment = options.extract("comment")) table.comment = comment.mapped();
    TRY(ApplyOptions(std::move(options), table));
    if (!catalog_.GetDatabase(path.database)) {
      TRY(Allow(Operation::kCreate, Resource::Cluster()));
      TRY(catalog_.CreateDatabase(path.database, {}, IfExists::kIgnore));
    }
    TRY(Allow(Operation::kCreate, Resource::Database(path.database)));
    TRY(catalog_.CreateTable(path, TRY(ParseTableDescriptor(ToJson(table))), IfExists::kIgnore));
    context_.backend.lifecycle.RollPartitions(path);
    return {};
  }

  Status Alter(const TablePath& path, const Layout& before, const Layout& after) {
    const auto kept = [](const Field& a, const Field& b) {
      return a.name == b.name && SameType(a.type, b.type);
    };
    if (!std::ranges::equal(before.columns, after.columns | std::views::take(before.columns.size()),
                            kept))
      return Fail(Errc::kUnsupported, "a table can only gain columns");
    TRY(Allow(Operation::kAlter, Resource::Table(path)));
    Alteration alteration;
    for (const Field& column : after.columns | std::views::drop(before.columns.size()))
      alteration.columns.push_back(
          {{.name = column.name, .comment = column.comment}, ToJson(column.type)});
    return catalog_.AlterTable(path, alteration, IfMissing::kFail);
  }

  const SinkContext context_;
  Catalog& catalog_;
};

}  // namespace

std::unique_ptr<Sink> NewTableSink(const SinkContext& context) {
  return std::make_unique<TableSink>(context);
}

}  // namespace freshet::cdc
