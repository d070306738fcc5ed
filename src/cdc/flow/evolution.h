#pragma once

#include "cdc/sinks/sink.h"

namespace freshet::cdc {

// Makes the sink's tables, and changes them as schema.change.behavior says. The references outlive
// it. Not thread-safe.
class Evolution {
 public:
  Evolution(const Spec& spec, Sink& sink, Progress& progress, Monitor& monitor)
      : spec_(spec), sink_(sink), progress_(progress), monitor_(monitor) {}

  // Call it for all tables before any is opened, so that those which share a sink table get one
  // that fits them all. An empty layout only notes where the table goes.
  void Expect(const TableName& source, const Layout& layout);
  [[nodiscard]] bool IsShared(const TableName& sink_table) const;
  Result<std::optional<Layout>> Describe(const TableName& sink_table);
  // For a sink that has tables: whether it has none of those that this one goes to.
  Result<bool> IsLost(const TableName& source);

  // For a source table that gives `after`, and gave `before` unless it is new.
  Result<DestinationPtr> Open(const TableName& source, const TableName& sink_table,
                              const Layout* before, const Layout& after, const Properties& options);
  Status Truncate(const TableName& source, const Destination& to, SinkTransaction& transaction);
  Status Drop(const TableName& source);

 private:
  struct Event {
    SchemaChange kind;
    const Field* before = nullptr;
    const Field* after = nullptr;
  };

  static std::vector<Event> Compare(const Layout& before, const Layout& after);
  // Whether the change is to be tried on the sink. `what` tells the user of it.
  Result<bool> Forwards(SchemaChange kind, const std::string& what);
  // Decides about a change that the sink has refused.
  Status Tolerate(SchemaChange kind, const std::string& what, const Status& outcome);
  Status Evolve(const TableName& source, const TableName& sink_table, const Event& event,
                Layout& layout);
  Status Apply(const TableName& sink_table, const std::optional<Layout>& before,
               const Layout& after, const Properties& options);

  const Spec& spec_;
  Sink& sink_;
  Progress& progress_;
  Monitor& monitor_;
  std::map<TableName, std::set<TableName>> sources_;
  std::map<TableName, Layout> expected_;
};

// The column that holds those values of another that have outgrown it, such as "total_bigint".
std::string OverflowName(const std::string& column, const DataType& type);

}  // namespace freshet::cdc
