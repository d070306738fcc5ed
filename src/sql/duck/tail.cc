// TAIL, which follows a table's logs.

#include <ranges>

#include "base/background.h"
#include "sql/duck/result_writer.h"
#include "sql/duck/vectors.h"
#include "table/bell.h"
#include "table/log_rows.h"

namespace freshet {
namespace {

class Follower {
 public:
  Follower(Statement& statement, duckdb::ClientContext& context,
           const std::shared_ptr<const TableInfo>& table, int64_t limit)
      : statement_(statement),
        table_(table),
        left_(limit),
        feed_(context),
        shape_(table->descriptor.schema.columns,
               {std::from_range, std::views::iota(RowShape::kFirstColumn) |
                                     std::views::take(table->descriptor.schema.columns.size())}) {
    ResultWriter::Columns columns{DuckNames(shape_.fields), DuckTypes(shape_.fields)};
    if (table->keyed()) {
      columns.names.insert(columns.names.begin(), "__change");
      columns.labels = 1;
      columns.types.insert(columns.types.begin(), duckdb::LogicalType::VARCHAR);
    }
    chunk_.Initialize(context, columns.types);
    writer_ = ResultWriter::Make(statement, context, std::move(columns));
  }

  Status Run(bool from_beginning) {
    for (const auto& [bucket, partition] : TRY(statement_.node.tables().BucketsOf(*table_))) {
      if (!from_beginning) positions_[bucket->id()] = TRY(bucket->Bounds()).end;
    }
    TRY(statement_.output.Flush());
    Bell bell;
    while (left_ > 0) {
      TRY(CheckNotStopped(statement_.stop));
      TRY(statement_.node.catalog().GetTable(table_->id));
      TRY(statement_.Check(Operation::kRead, Resource::Table(table_->path)));
      const int64_t before = left_;
      for (const auto& [bucket, partition] : TRY(statement_.node.tables().BucketsOf(*table_))) {
        TRY(Follow(*bucket));
        bucket->Watch(positions_[bucket->id()], bell.watcher());
      }
      if (left_ < before) TRY(writer_->Flush());
      // Nothing rings for a bucket that is new.
      if (left_ > 0) bell.Wait(Millis(200), statement_.stop);
    }
    return writer_->Finish();
  }

 private:
  Status Follow(BucketReader& bucket) {
    const auto pin = bucket.Pin();
    const OffsetRange log = TRY(bucket.Bounds());
    Offset& position = positions_.try_emplace(bucket.id(), log.begin).first->second;
    if (position < log.begin)
      return Fail(Errc::kOffsetOutOfRange, "the log expired before it could be read");
    if (position == log.end || left_ == 0) return {};
    const auto table = bucket.table();
    position = TRY(LogDecoder(bucket, *table, shape_)
                       .Read({position, log.end}, Annotations::kSkip,
                             [&](const LogRows& batch) -> Result<bool> {
                               TRY(Write(batch));
                               return left_ > 0 && !statement_.stop.stop_requested();
                             }));
    return {};
  }

  Status Write(const LogRows& batch) {
    const auto rows = std::make_shared<ArrowWriter>(shape_.layout, RowFormat::kCompacted, SIZE_MAX);
    rows->AddRange(batch.view, 0, std::min<size_t>(batch.count(), left_));
    left_ -= static_cast<int64_t>(rows->rows());
    feed_.Reset(rows);
    const size_t first = table_->keyed() ? 1 : 0;
    for (size_t row = 0; duckdb::DataChunk* values = feed_.Next(); row += values->size()) {
      chunk_.Reset();
      chunk_.SetCardinality(*values);
      for (size_t i = 0; i < values->ColumnCount(); ++i)
        chunk_.data[first + i].Reference(values->data[i]);
      for (size_t i = 0; first > 0 && i < values->size(); ++i)
        chunk_.SetValue(0, i, std::string(format_as(batch.ChangeOf(row + i))));
      TRY(writer_->Write(chunk_));
    }
    return {};
  }

  Statement& statement_;
  std::shared_ptr<const TableInfo> table_;
  int64_t left_;
  ArrowFeed feed_;
  RowShape shape_;
  duckdb::DataChunk chunk_;
  std::unique_ptr<ResultWriter> writer_;
  std::map<BucketId, Offset> positions_;
};

}  // namespace

Status Tail(Statement& statement) {
  Parser& parser = statement.parser;
  const auto table = TRY(statement.ParseTable(Operation::kRead));
  const bool from_beginning = parser.Accept("FROM BEGINNING");
  const int64_t limit = parser.Accept("LIMIT") ? TRY(parser.Integer(0, INT32_MAX)) : INT64_MAX;
  TRY(parser.End());
  const auto query = TRY(Query::Open(statement.sql.engine(), statement.stop));
  return Guard(
      [&] { return Follower(statement, query->context(), table, limit).Run(from_beginning); });
}

}  // namespace freshet
