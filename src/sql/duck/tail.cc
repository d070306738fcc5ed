// TAIL, which follows a table's logs.

#include "base/background.h"
#include "sql/duck/result_writer.h"
#include "sql/duck/vectors.h"
#include "transaction/change_reader.h"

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
        shape_(table->descriptor.schema.columns) {
    const auto fields = std::span(shape_.fields).subspan(RowShape::kFirstColumn);
    ResultWriter::Columns columns{DuckNames(fields), DuckTypes(fields)};
    if (table->keyed()) {
      columns.names.insert(columns.names.begin(), "__change");
      columns.labels = 1;
      columns.types.insert(columns.types.begin(), duckdb::LogicalType::VARCHAR);
    }
    chunk_.Initialize(context, columns.types);
    writer_ = ResultWriter::Make(statement, context, std::move(columns));
  }

  Status Run(bool from_beginning) {
    const Backend& backend = statement_.backend;
    ChangeReader reader(backend.catalog, backend.tables, backend.transactions, table_->id, shape_,
                        {.start = ChangeReader::Start::kLogOnly});
    if (!from_beginning) TRY(reader.SkipToEnd());
    TRY(statement_.output.Flush());
    const Resource resource = Resource::Table(table_->path);
    const ChangeVisitor write = [&](const ChangedRows& changes) -> Result<bool> {
      // The right may have gone while the reader waited.
      TRY(statement_.Check(Operation::kRead, resource));
      TRY(Write(changes));
      return left_ > 0 && !statement_.stop.stop_requested();
    };
    for (int64_t flushed = left_; left_ > 0;) {
      TRY(CheckNotStopped(statement_.stop));
      TRY(statement_.Check(Operation::kRead, resource));
      TRY(reader.Read(left_ < flushed ? Millis() : Millis(200), statement_.stop, write));
      if (reader.at_cut() && left_ < std::exchange(flushed, left_)) TRY(writer_->Flush());
    }
    return writer_->Finish();
  }

 private:
  Status Write(const ChangedRows& changes) {
    const auto chosen = changes.chosen.first(std::min<size_t>(changes.chosen.size(), left_));
    if (chosen.empty()) return {};
    const auto rows = std::make_shared<ArrowWriter>(shape_.layout, RowFormat::kCompacted, SIZE_MAX);
    rows->AddRows(changes.rows, chosen);
    left_ -= std::ssize(chosen);
    feed_.Reset(rows);
    const size_t first = table_->keyed() ? 1 : 0;
    for (size_t row = 0; duckdb::DataChunk* values = feed_.Next(); row += values->size()) {
      chunk_.Reset();
      chunk_.SetCardinality(*values);
      for (size_t i = first; i < chunk_.ColumnCount(); ++i)
        chunk_.data[i].Reference(values->data[RowShape::kFirstColumn + i - first]);
      for (size_t i = 0; first > 0 && i < values->size(); ++i)
        chunk_.SetValue(0, i, std::string(format_as(changes.KindOf(chosen[row + i]))));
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
