#pragma once

#include "kafka/producer.h"
#include "kafka/topics.h"
#include "stream/source.h"

// Clients of the stores that are Kafka clusters.
namespace freshet::stream {

Result<std::unique_ptr<KafkaClient>> OpenClient(const Context& context, const Peer& store);
// `settings` are librdkafka's.
Result<std::unique_ptr<KafkaClient>> OpenClient(const Context& context, const std::string& store,
                                                Properties settings = {});
// `options` are a query's.
Result<std::unique_ptr<Producer>> OpenProducer(const Context& context, const std::string& store,
                                               const std::string& transactional_id,
                                               const Properties& options);

// As far as committed records go.
Result<Extents> ExtentsOf(KafkaClient& client, const std::string& topic);
// The metadata that a group has committed with a topic's first partition, once no transaction can
// change it. Empty if there is none.
Result<std::string> CommittedNote(const Context& context, const std::string& store,
                                  const std::string& group, const std::string& topic);

}  // namespace freshet::stream
