#include <duckdb/execution/expression_executor.hpp>
#include <duckdb/execution/partition_info.hpp>
#include <duckdb/planner/expression/bound_columnref_expression.hpp>
#include <duckdb/planner/expression/bound_reference_expression.hpp>
#include <duckdb/planner/expression_iterator.hpp>
#include <duckdb/planner/operator/logical_get.hpp>
#include <ranges>

#include "format/partition_name.h"
#include "lake/reading/lake_scan.h"
#include "sql/duck/scans.h"
#include "sql/duck/vectors.h"
#include "transaction/change_cursor.h"

namespace freshet {
namespace {

using duckdb::ClientContext;
using duckdb::make_uniq;
using duckdb::unique_ptr;

constexpr int64_t kStretchRows = 128 << 10;  // What one thread takes at a time.
constexpr size_t kDecodedRows = 16 << 10;
constexpr size_t kDecodedBytes = 1 << 20;

struct Bound final : duckdb::TableFunctionData {
  [[nodiscard]] unique_ptr<FunctionData> Copy() const override { return make_uniq<Bound>(*this); }

  std::shared_ptr<const Source> source;
  std::vector<const BucketView*> tails;
  std::vector<const LakePiece*> lake;
};

struct Stretch {
  const BucketView* bucket = nullptr;
  OffsetRange offsets;
  const LakePiece* lake = nullptr;  // In the place of those.
};

struct Scan final : duckdb::GlobalTableFunctionState {
  [[nodiscard]] idx_t MaxThreads() const override {
    return std::max<idx_t>(rows / kDecodedRows, 1);
  }

  std::optional<RowShape> shape;
  std::vector<Stretch> stretches;
  idx_t rows = 0;
  std::atomic<size_t> next = 0;
};

struct TailWorker final : duckdb::LocalTableFunctionState {
  explicit TailWorker(ClientContext& context) : feed(context) {}

  ArrowFeed feed;
  size_t number = 0;
  std::optional<ChangeCursor> log;
  const LakePiece* lake = nullptr;
  LakePiece::Rows lake_rows;
};

unique_ptr<duckdb::FunctionData> Bind(ClientContext& context, duckdb::TableFunctionBindInput& input,
                                      duckdb::vector<duckdb::LogicalType>& types,
                                      duckdb::vector<std::string>& names) {
  auto bound = make_uniq<Bound>();
  bound->source = Query::FindSource(context, input.inputs[0]);
  for (const Source::Column& column : bound->source->columns) {
    names.push_back(column.name);
    types.push_back(column.type);
  }
  for (const auto& tail : bound->source->tails) bound->tails.push_back(tail.get());
  for (const auto& piece : bound->source->lake) bound->lake.push_back(piece.get());
  return bound;
}

unique_ptr<duckdb::GlobalTableFunctionState> Begin(ClientContext&,
                                                   duckdb::TableFunctionInitInput& input) {
  const auto& bound = input.bind_data->Cast<Bound>();
  const Source& source = *bound.source;
  auto scan = make_uniq<Scan>();
  std::vector<size_t> positions;
  for (const duckdb::column_t id : input.column_ids)
    positions.push_back(id < source.columns.size() ? source.columns[id].position
                                                   : RowShape::kDeleteSign);
  scan->shape.emplace(source.table->format.columns(), positions);
  for (const LakePiece* piece : bound.lake) {
    scan->rows += piece->rows;
    scan->stretches.push_back({.lake = piece});
  }
  for (const BucketView* bucket : bound.tails) {
    const auto [begin, end] = bucket->tail;
    scan->rows += end - begin;
    for (Offset from = begin; from < end; from = from + kStretchRows)
      scan->stretches.push_back({bucket, {from, std::min(from + kStretchRows, end)}});
  }
  return scan;
}

Status Decode(const Source& source, const RowShape& shape, TailWorker& worker) {
  if (worker.lake) {
    if (!worker.lake_rows) worker.lake_rows = TRY(worker.lake->read(shape.layout));
    if (const auto rows = TRY(worker.lake_rows())) {
      worker.feed.Reset(rows);
    } else {
      worker.lake = nullptr;
      worker.lake_rows = nullptr;
    }
    return {};
  }
  const auto rows =
      std::make_shared<ArrowWriter>(shape.layout, source.table->format.kv_format, SIZE_MAX);
  TRY(worker.log->Read([&](const ChangedRows& changes) {
    changes.CopyTo(*rows);
    return rows->rows() < kDecodedRows && rows->bytes() < kDecodedBytes;
  }));
  if (rows->rows() > 0) worker.feed.Reset(rows);
  return {};
}

void Read(ClientContext&, duckdb::TableFunctionInput& input, duckdb::DataChunk& out) {
  auto& scan = input.global_state->Cast<Scan>();
  auto& worker = input.local_state->Cast<TailWorker>();
  const Source& source = *input.bind_data->Cast<Bound>().source;
  duckdb::DataChunk* chunk = nullptr;
  while (!(chunk = worker.feed.Next())) {
    if (!worker.lake && (!worker.log || worker.log->done())) {
      const size_t number = scan.next++;
      if (number >= scan.stretches.size()) return;
      worker.number = number;
      const auto& [bucket, offsets, lake] = scan.stretches[number];
      worker.lake = lake;
      using enum ChangeCursor::Selection;
      if (!lake)
        worker.log.emplace(*bucket, *source.table, *scan.shape,
                           ChangeCursor::Request{.offsets = offsets,
                                                 .selection = source.with_deletes ? kNet : kLive,
                                                 .whole_batches = true});
    }
    OrThrow(Decode(source, *scan.shape, worker));
  }
  out.SetCardinality(*chunk);
  for (size_t i = 0; i < out.ColumnCount(); ++i) {
    // The column that a count asks for has no values.
    if (out.data[i].GetType() == chunk->data[i].GetType()) out.data[i].Reference(chunk->data[i]);
  }
}

void Prune(ClientContext& context, duckdb::LogicalGet& get, duckdb::FunctionData* data,
           duckdb::vector<unique_ptr<duckdb::Expression>>& filters) {
  auto& bound = data->Cast<Bound>();
  const auto prune = [&](auto& parts) {
    const std::vector<const PartitionValues*> partitions(
        std::from_range,
        parts | std::views::transform([](const auto* part) { return &part->partition; }));
    const std::vector<bool> matching =
        MatchPartitions(context, *bound.source, partitions, get.GetColumnIds(), filters);
    const auto all = std::exchange(parts, {});
    for (size_t i = 0; i < matching.size(); ++i) {
      if (matching[i]) parts.push_back(all[i]);
    }
  };
  prune(bound.tails);
  prune(bound.lake);
}

// Makes a filter refer to the partition key's columns by position, unless it needs others.
bool ReferToPartition(unique_ptr<duckdb::Expression>& filter, const Source& source,
                      const duckdb::vector<duckdb::ColumnIndex>& columns) {
  if (filter->GetExpressionClass() == duckdb::ExpressionClass::BOUND_COLUMN_REF) {
    const size_t column =
        columns[filter->Cast<duckdb::BoundColumnRefExpression>().binding.column_index]
            .GetPrimaryIndex();
    const auto found = std::ranges::find(source.partition_columns, std::optional(column));
    filter = make_uniq<duckdb::BoundReferenceExpression>(filter->return_type,
                                                         found - source.partition_columns.begin());
    return found != source.partition_columns.end();
  }
  bool all = true;
  duckdb::ExpressionIterator::EnumerateChildren(
      *filter, [&](unique_ptr<duckdb::Expression>& child) {
        all = all && ReferToPartition(child, source, columns);
      });
  return all;
}

Result<std::vector<bool>> MatchPartitions(ClientContext& context, const Table& table,
                                          std::span<const PartitionValues* const> partitions,
                                          const duckdb::Expression& filter) {
  const TableDescriptor& descriptor = table.info->descriptor;
  std::vector<Field> key;
  key.reserve(descriptor.partition_key.size());
  for (const std::string& name : descriptor.partition_key)
    key.push_back(descriptor.schema.columns[*descriptor.schema.Find(name)]);
  const ArrowLayout layout(key);
  const auto rows = std::make_shared<ArrowWriter>(layout, table.format.kv_format, SIZE_MAX);
  std::vector<Value> values(key.size());
  std::vector<std::string> spaces(key.size());
  for (const PartitionValues* partition : partitions) {
    for (size_t i = 0; i < key.size(); ++i)
      values[i] = TRY(ParsePartitionText(key[i].type, (*partition)[i], spaces[i]));
    TRY(rows->Add(values));
  }
  std::vector<bool> matching;
  ArrowFeed feed(context);
  feed.Reset(rows);
  duckdb::ExpressionExecutor executor(context, filter);
  duckdb::SelectionVector chosen(STANDARD_VECTOR_SIZE);
  while (duckdb::DataChunk* chunk = feed.Next()) {
    const size_t first = matching.size();
    matching.resize(first + chunk->size());
    for (const idx_t i : std::views::iota(idx_t{0}, executor.SelectExpression(*chunk, chosen)))
      matching[first + chosen.get_index(i)] = true;
  }
  return matching;
}

}  // namespace

std::vector<bool> MatchPartitions(ClientContext& context, const Source& source,
                                  std::span<const PartitionValues* const> partitions,
                                  const duckdb::vector<duckdb::ColumnIndex>& columns,
                                  const duckdb::vector<unique_ptr<duckdb::Expression>>& filters) {
  std::vector<bool> matching(partitions.size(), true);
  if (source.partition_columns.empty() || partitions.empty()) return matching;
  for (const auto& filter : filters) {
    auto own = filter->Copy();
    if (own->IsVolatile() || !ReferToPartition(own, source, columns)) continue;
    // A filter that fails is left to fail on rows, if any get that far.
    const auto passed =
        Guard([&] { return MatchPartitions(context, *source.table, partitions, *own); });
    for (size_t i = 0; passed && i < matching.size(); ++i)
      matching[i] = matching[i] && (*passed)[i];
  }
  return matching;
}

duckdb::TableFunction MakeTailFunction() {
  duckdb::TableFunction scan(kTailFunction, {duckdb::LogicalType::VARCHAR}, Read, Bind, Begin);
  scan.init_local =
      [](duckdb::ExecutionContext& context, duckdb::TableFunctionInitInput&,
         duckdb::GlobalTableFunctionState*) -> unique_ptr<duckdb::LocalTableFunctionState> {
    return make_uniq<TailWorker>(context.client);
  };
  scan.projection_pushdown = true;
  scan.pushdown_complex_filter = Prune;
  scan.get_partition_data = [](ClientContext&, duckdb::TableFunctionGetPartitionInput& input) {
    return duckdb::OperatorPartitionData(input.local_state->Cast<TailWorker>().number);
  };
  scan.cardinality = [](ClientContext&, const duckdb::FunctionData* bound) {
    idx_t rows = 0;
    for (const BucketView* bucket : bound->Cast<Bound>().tails)
      rows += bucket->tail.end - bucket->tail.begin;
    for (const LakePiece* piece : bound->Cast<Bound>().lake) rows += piece->rows;
    return make_uniq<duckdb::NodeStatistics>(rows);
  };
  scan.to_string = [](duckdb::TableFunctionToStringInput& input) {
    const auto& bound = input.bind_data->Cast<Bound>();
    duckdb::InsertionOrderPreservingMap<std::string> lines;
    lines["Log of"] = bound.source->label;
    lines["Buckets"] = std::to_string(bound.tails.size());
    if (!bound.source->lake.empty()) lines["Lake pieces"] = std::to_string(bound.lake.size());
    return lines;
  };
  scan.get_virtual_columns = [](ClientContext&, duckdb::optional_ptr<duckdb::FunctionData>) {
    return duckdb::virtual_column_map_t{
        {duckdb::COLUMN_IDENTIFIER_EMPTY, {"", duckdb::LogicalType::BOOLEAN}}};
  };
  return scan;
}

}  // namespace freshet
