#pragma once

#include "kafka/client.h"

// What a cluster says of its topics, and making and removing them.
namespace freshet {

struct TopicShape {
  int32_t partitions = -1;  // For a new topic, -1 is the broker's default.
  int32_t replicas = -1;
};

Result<std::map<std::string, TopicShape>> ListTopics(KafkaClient& client);
// Fails with kTableMissing if there is none.
Result<TopicShape> FindTopic(KafkaClient& client, const std::string& topic);
// All of them, or only those that were set for this topic.
Result<Properties> SettingsOf(KafkaClient& client, const std::string& topic, bool with_defaults);

// Returns once it can be used. Fails with kTableExists.
Status CreateTopic(KafkaClient& client, const std::string& topic, TopicShape shape,
                   const Properties& settings);
// Makes it with the broker's defaults if it is missing.
Status EnsureTopic(KafkaClient& client, const std::string& topic);
Status DeleteTopic(KafkaClient& client, const std::string& topic);

}  // namespace freshet
