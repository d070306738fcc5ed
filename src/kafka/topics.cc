#include "kafka/topics.h"

namespace freshet {
namespace {

constexpr rd_kafka_resp_err_t kWell = RD_KAFKA_RESP_ERR_NO_ERROR;
constexpr int32_t kMaxPartitions = 100'000;

// Of one topic, or of all.
rd_kafka_resp_err_t AskShapes(KafkaClient& client, rd_kafka_topic_t* only, int timeout,
                              std::map<std::string, TopicShape>& shapes) {
  const rd_kafka_metadata_t* given = nullptr;
  if (const auto code = rd_kafka_metadata(client.handle(), only ? 0 : 1, only, &given, timeout);
      code != kWell)
    return code;
  const Owned<const rd_kafka_metadata_t, rd_kafka_metadata_destroy> metadata(given);
  for (const rd_kafka_metadata_topic& topic : std::span(metadata->topics, metadata->topic_cnt)) {
    if (only && topic.err != kWell) return topic.err;
    if (topic.partition_cnt > 0)
      shapes[topic.topic] = {topic.partition_cnt, topic.partitions[0].replica_cnt};
  }
  return only && shapes.empty() ? RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE : kWell;
}

// Makes one call of the admin interface, and has `read` look at its result.
Status Administer(KafkaClient& client, std::string_view doing, rd_kafka_admin_op_t operation,
                  const std::function<void(rd_kafka_AdminOptions_t*, rd_kafka_queue_t*)>& send,
                  const std::function<rd_kafka_resp_err_t(rd_kafka_event_t*)>& read) {
  const Owned<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> options(
      rd_kafka_AdminOptions_new(client.handle(), operation));
  rd_kafka_AdminOptions_set_request_timeout(options.get(), KafkaClient::kPatience.count() * 3,
                                            nullptr, 0);
  const KafkaQueue queue(rd_kafka_queue_new(client.handle()));
  bool sent = false;
  return client.Persist(
      doing,
      [&](int timeout) {
        if (!std::exchange(sent, true)) send(options.get(), queue.get());
        const Owned<rd_kafka_event_t, rd_kafka_event_destroy> event(
            rd_kafka_queue_poll(queue.get(), timeout));
        if (!event) return RD_KAFKA_RESP_ERR__TIMED_OUT;
        sent = false;
        if (rd_kafka_event_error(event.get()) == kWell) return read(event.get());
        client.detail = rd_kafka_event_error_string(event.get());
        return rd_kafka_event_error(event.get());
      },
      KafkaClient::kPatience * 3);
}

rd_kafka_resp_err_t OutcomeOf(KafkaClient& client, const rd_kafka_topic_result_t* result) {
  if (const char* words = rd_kafka_topic_result_error_string(result)) client.detail = words;
  return rd_kafka_topic_result_error(result);
}

// Brokers hear of a change a little after it is made.
Status AwaitTopic(KafkaClient& client, const std::string& topic, bool wanted) {
  return client.Persist("see the change to topic " + topic, [&](int timeout) {
    std::map<std::string, TopicShape> shapes;
    const rd_kafka_resp_err_t code = AskShapes(client, nullptr, timeout, shapes);
    return code != kWell || shapes.contains(topic) == wanted ? code : RD_KAFKA_RESP_ERR__TIMED_OUT;
  });
}

}  // namespace

Result<std::map<std::string, TopicShape>> ListTopics(KafkaClient& client) {
  std::map<std::string, TopicShape> shapes;
  TRY(client.Persist("list the topics",
                     [&](int timeout) { return AskShapes(client, nullptr, timeout, shapes); }));
  return shapes;
}

Result<TopicShape> FindTopic(KafkaClient& client, const std::string& topic) {
  const TopicHandle handle = TRY(client.Topic(topic));
  std::map<std::string, TopicShape> shapes;
  TRY(client.Persist("find topic " + topic, [&](int timeout) {
    return AskShapes(client, handle.get(), timeout, shapes);
  }));
  return shapes.begin()->second;
}

Result<Properties> SettingsOf(KafkaClient& client, const std::string& topic, bool with_defaults) {
  const Owned<rd_kafka_ConfigResource_t, rd_kafka_ConfigResource_destroy> resource(
      rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic.c_str()));
  Properties settings;
  TRY(Administer(
      client, "describe topic " + topic, RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS,
      [&](auto* options, auto* queue) {
        rd_kafka_DescribeConfigs(client.handle(), std::array{resource.get()}.data(), 1, options,
                                 queue);
      },
      [&](rd_kafka_event_t* event) {
        size_t count = 0;
        const rd_kafka_ConfigResource_t* found =
            *rd_kafka_DescribeConfigs_result_resources(event, &count);
        const rd_kafka_ConfigEntry_t** entries = rd_kafka_ConfigResource_configs(found, &count);
        for (const rd_kafka_ConfigEntry_t* entry : std::span(entries, count)) {
          const char* value = rd_kafka_ConfigEntry_value(entry);
          if (value && (with_defaults || rd_kafka_ConfigEntry_source(entry) ==
                                             RD_KAFKA_CONFIG_SOURCE_DYNAMIC_TOPIC_CONFIG))
            settings[rd_kafka_ConfigEntry_name(entry)] = value;
        }
        return rd_kafka_ConfigResource_error(found);
      }));
  return settings;
}

Status CreateTopic(KafkaClient& client, const std::string& topic, TopicShape shape,
                   const Properties& settings) {
  TRY(CheckTopicName(topic));
  if (shape.partitions > kMaxPartitions)
    return Fail(Errc::kInvalidConfig, "a topic can have {} partitions", kMaxPartitions);
  std::array<char, 512> why{};
  const Owned<rd_kafka_NewTopic_t, rd_kafka_NewTopic_destroy> wanted(rd_kafka_NewTopic_new(
      topic.c_str(), shape.partitions, shape.replicas, why.data(), why.size()));
  if (!wanted) return Fail(Errc::kInvalidConfig, "topic {}: {}", topic, why.data());
  for (const auto& [name, value] : settings)
    rd_kafka_NewTopic_set_config(wanted.get(), name.c_str(), value.c_str());
  TRY(Administer(
      client, "create topic " + topic, RD_KAFKA_ADMIN_OP_CREATETOPICS,
      [&](auto* options, auto* queue) {
        rd_kafka_CreateTopics(client.handle(), std::array{wanted.get()}.data(), 1, options, queue);
      },
      [&](rd_kafka_event_t* event) {
        size_t count = 0;
        return OutcomeOf(client, *rd_kafka_CreateTopics_result_topics(event, &count));
      }));
  return AwaitTopic(client, topic, true);
}

Status EnsureTopic(KafkaClient& client, const std::string& topic) {
  Status there = FindTopic(client, topic).transform([](TopicShape) {});
  if (!there && there.error().code == Errc::kTableMissing)
    there = CreateTopic(client, topic, {}, {});
  return !there && there.error().code == Errc::kTableExists ? Status() : there;
}

Status DeleteTopic(KafkaClient& client, const std::string& topic) {
  TRY(FindTopic(client, topic));
  const Owned<rd_kafka_DeleteTopic_t, rd_kafka_DeleteTopic_destroy> unwanted(
      rd_kafka_DeleteTopic_new(topic.c_str()));
  TRY(Administer(
      client, "delete topic " + topic, RD_KAFKA_ADMIN_OP_DELETETOPICS,
      [&](auto* options, auto* queue) {
        rd_kafka_DeleteTopics(client.handle(), std::array{unwanted.get()}.data(), 1, options,
                              queue);
      },
      [&](rd_kafka_event_t* event) {
        size_t count = 0;
        return OutcomeOf(client, *rd_kafka_DeleteTopics_result_topics(event, &count));
      }));
  return AwaitTopic(client, topic, false);
}

}  // namespace freshet
