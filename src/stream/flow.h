#pragma once

#include "sql/row_expressions.h"
#include "stream/rekeyer.h"

namespace freshet::stream {

// Takes a source's chunks through a plan to a writer. Not thread-safe.
class Flow {
 public:
  // Is told of a record that cannot be read, computed or written. Returns whether to go on.
  using FaultHandler = std::function<Result<bool>(const Record&, const std::string& cause)>;

  // The relation and the writer outlive it. `format` is that of nested values, in and out.
  static Result<std::unique_ptr<Flow>> Open(Sql& sql, const Relation& source, Plan plan,
                                            RowFormat format, Writer& writer,
                                            FaultHandler on_fault);

  // For a plan that needs one, before any chunk. The state outlives it.
  void UseState(StateTable& state) { rekeyer_.emplace(plan_, state, writer_, counts); }
  // What it needs of the source, which it outlives.
  ReadRequest Request(Positions from);
  // As Source::Taker.
  Result<size_t> Take(Chunk& chunk);

  Counts counts;

 private:
  // Where a value comes from: an input, a compiled expression, or else it is null.
  struct Term {
    std::optional<size_t> input;
    std::optional<size_t> compiled;
    std::string name;
    std::string space;
  };

  Flow(Sql& sql, const Relation& source, Plan plan, RowFormat format, Writer& writer,
       FaultHandler on_fault)
      : clock_(sql.backend().storage.clock),
        source_(source),
        plan_(std::move(plan)),
        format_(format),
        writer_(writer),
        on_fault_(std::move(on_fault)) {}

  Status Compile(Sql& sql);
  // As ReadRequest::take_columns, for a plan that only copies columns.
  Result<bool> TakeColumns(const ChangedRows& changes);
  Status Prepare(Chunk& chunk);
  Status Pass(Chunk& chunk, size_t record);
  Status Write(Chunk& chunk, size_t record, bool remove, bool whole);
  Status Prefetch(Chunk& chunk);
  // As Pass(), for a plan that needs a state.
  Status Rekey(Chunk& chunk, size_t record);
  // Sets `key_values_`, and returns true, if the record passes the filter. A null in it is a fault.
  Result<bool> FindKey(Chunk& chunk, size_t record);
  [[nodiscard]] Status CheckKeyNotNull() const;
  Result<std::span<const Value>> RowOf(Chunk& chunk, size_t record);
  Result<bool> Passes(Chunk& chunk, size_t record);
  // Whether the record after an old image is a new one that takes its place in the sink.
  bool Overwritten(Chunk& chunk, size_t record);
  // It leaves the values of null terms as they are.
  Status Evaluate(std::span<Term> terms, Chunk& chunk, size_t record, std::span<Value> values);

  const Clock& clock_;
  const Relation& source_;
  const Plan plan_;
  const RowFormat format_;
  Writer& writer_;
  const FaultHandler on_fault_;

  std::unique_ptr<RowExpressions> expressions_;
  std::vector<size_t> fed_;  // The inputs that those read.
  std::vector<Term> filter_;
  std::vector<Term> values_;
  bool copies_row_ = false;  // Whether those are the first inputs, in order.
  std::vector<Term> key_;
  std::vector<Value> row_;
  std::vector<Value> key_values_;
  std::optional<Rekeyer> rekeyer_;
};

}  // namespace freshet::stream
