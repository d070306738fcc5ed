#pragma once

#include "job/memory.h"
#include "stream/source.h"

namespace freshet {
class Producer;
}

namespace freshet::stream {

// One record as a query writes it.
struct Outgoing {
  const Record& origin;
  std::span<const Value> row;  // A value for each of the sink's columns.
  std::span<const Value> key;
  bool keep_key = false;  // Whether the origin's key, if it has one, comes before `key`.
  bool remove = false;
};

// Takes a query's records. Not thread-safe.
class Writer {
 public:
  virtual ~Writer() = default;
  // A record that is refused changes nothing; see IsRecordFault().
  virtual Status Add(const Outgoing& record) = 0;
  // Adds rows that are given as the Arrow nodes of all of the sink's columns. Returns false, and
  // adds none, if it takes no columns or one of the rows is bad.
  virtual Result<bool> AddColumns(std::span<const ArrowView::Node> /*columns*/, size_t /*count*/) {
    return false;
  }
};

// Commits records together with the progress that they stand for. After any other failure than a
// record's it is of no further use.
class Sink : public Writer {
 public:
  // Finds what has been committed. Call it first.
  virtual Result<Progress> Recover() = 0;
  // `state` has the changes to the query's state table, which take effect with the progress.
  virtual Status Commit(const Progress& progress, std::span<const Part> state) = 0;
  // For when there is nothing to commit.
  virtual Status Settle() { return {}; }
  // How its rows' nested values are encoded.
  [[nodiscard]] virtual RowFormat format() const { return RowFormat::kCompacted; }
  // What sends records within its transactions, if it writes to Kafka.
  virtual Producer* producer() { return nullptr; }
};

// `key` describes Outgoing::key.
Result<std::unique_ptr<Sink>> OpenTopicSink(const Context& context, const QueryDefinition& query,
                                            std::vector<Field> key);
// Fails if the table takes no such writes. The allowance outlives the sink.
Result<std::unique_ptr<Sink>> OpenTableSink(const Context& context, const QueryDefinition& query,
                                            job::Allowance& allowance);

}  // namespace freshet::stream
