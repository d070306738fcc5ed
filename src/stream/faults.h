#pragma once

#include "stream/kafka/stores.h"

namespace freshet::stream {

constexpr auto kHandlingOption = "source.deserialization.error.handling";
constexpr auto kErrorTopicOption = "source.deserialization.error.log.topic";
constexpr auto kErrorStoreOption = "source.deserialization.error.log.store";
constexpr auto kLossOption = "source.data.loss.handling";
// Stands in for what Kafka has forgotten: the number of the last transaction that it committed.
constexpr auto kLastTransactionOption = "kafka.transaction.last";

enum class Handling : uint8_t { kTerminate, kIgnore, kLog };
Result<Handling> HandlingOf(const Properties& options);
Result<bool> SkipsLostRecords(const Properties& options);

// What one query does with the records that it cannot pass on. Not thread-safe.
class Faults {
 public:
  // The query and `of_sink` outlive it. The latter is null unless the sink is a topic.
  static Result<std::unique_ptr<Faults>> Open(const Context& context, const QueryDefinition& query,
                                              Producer* of_sink);

  // As Flow::FaultHandler.
  Result<bool> Handle(const Record& record, const std::string& cause);
  // Call it before the sink commits.
  Status Flush() { return own_ ? own_->Commit() : Status(); }

  std::optional<Error> last;
  bool halted = false;  // Whether the last has stopped the query.

 private:
  Faults(const Relation& source, Handling handling) : source_(source), handling_(handling) {}

  const Relation& source_;
  const Handling handling_;
  std::unique_ptr<Producer> own_;
  Producer* producer_ = nullptr;
  Producer::Destination log_;
};

}  // namespace freshet::stream
