#pragma once

#include "cdc/monitor.h"
#include "cdc/progress.h"
#include "job/backend.h"

namespace freshet::cdc {

// One version of a sink's table. Each sink adds what it needs.
struct Destination {
  Destination(TableName name, const Layout& layout);
  virtual ~Destination() = default;

  TableName name;
  std::vector<Field> columns;
  std::vector<size_t> key;
  std::vector<size_t> partition;
  std::vector<size_t> identity;  // The key without the partition's columns.
  uint64_t hash;                 // Of the name.
};
using DestinationPtr = std::shared_ptr<const Destination>;

// A change whose rows have the destination's columns. An update leaves the key as it is.
struct Outgoing {
  const Destination* to;
  Change change;
};

// The changes of one commit. Different writers may write at once, and nothing else may overlap. The
// destinations outlive it, and after a failure it is of no further use.
class SinkTransaction {
 public:
  virtual ~SinkTransaction() = default;

  virtual Status Write(size_t writer, std::span<const Outgoing> changes) = 0;
  // What is written from now on takes effect after all that has been, whoever writes it.
  virtual Status Drain() { return {}; }
  // Fails with kUnsupported, and does nothing, if the sink cannot.
  virtual Status Truncate(const Destination& to) = 0;
  // Stores the markers once the sink has the changes, or with them.
  virtual Status Commit(std::vector<Marker> markers) = 0;
};

// Thread-safe.
class Sink {
 public:
  virtual ~Sink() = default;

  // Whether it has tables that keep their own rows and columns, and only ever gain columns. Those
  // get each change once. The layouts of other sinks are kept with the progress.
  [[nodiscard]] virtual bool has_tables() const { return false; }
  virtual Result<std::optional<Layout>> Describe(const TableName& /*name*/) { return std::nullopt; }
  // Makes the table, or changes it to that. Fails with kUnsupported if it cannot change so.
  virtual Status Apply(const TableName& name, const std::optional<Layout>& before,
                       const Layout& after, const Properties& options) = 0;
  // Fails with kUnsupported if it cannot.
  virtual Status Drop(const TableName& name) = 0;
  virtual Result<DestinationPtr> Open(const TableName& name, const Layout& layout) = 0;

  // The hash by which it would like a writer to be chosen. The same for equal identities.
  [[nodiscard]] virtual uint64_t Choose(const Destination& to, std::span<const Value> row) const {
    return HashOf(to.hash, to.identity, row);
  }
  // Makes `row` the committed one with its identity, if there is one. A value of the partition may
  // be absent.
  virtual Result<bool> Find(const Destination& /*to*/, std::span<Value> /*row*/, Arena& /*arena*/) {
    return false;
  }
  // The allowance outlives the transaction, and says how much that may hold.
  virtual std::unique_ptr<SinkTransaction> Begin(job::Allowance& allowance) = 0;
};

// The references outlive the sink.
struct SinkContext {
  const Backend& backend;
  const Spec& spec;
  const Identity& owner;
  Monitor& monitor;
  const Printer& print;
  std::stop_token stop;
  std::vector<Marker> claim;  // What its transactions expect.

  Catalog& catalog = backend.catalog;
  AccessControl& access = backend.access;
  Tables& tables = backend.tables;
  Transactions& transactions = backend.transactions;
  const Clock& clock = backend.storage.clock;
  uint64_t max_row_bytes = backend.storage.budget.largest_item() / 4;
};

Result<std::unique_ptr<Sink>> OpenSink(const SinkContext& context);
std::unique_ptr<Sink> NewTableSink(const SinkContext& context);
Result<std::unique_ptr<Sink>> OpenKafkaSink(const SinkContext& context);
std::unique_ptr<Sink> NewValuesSink(const SinkContext& context);

// In a transaction of their own.
Status CommitMarkers(const SinkContext& context, std::vector<Marker> markers);

}  // namespace freshet::cdc
