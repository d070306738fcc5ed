#pragma once

#include <optional>

#include "base/ids.h"
#include "kafka/client.h"

namespace freshet {

// Sends records to the partitions that Kafka's Java producer would choose, each once and in order.
// Not thread-safe. Its destruction aborts what has not been committed.
class Producer {
 public:
  struct Destination {
    // Fails with kMalformed if the broker would refuse a record of that time.
    [[nodiscard]] Status CheckTime(Timestamp time) const;

    TopicHandle handle;
    size_t max_bytes = 0;
    bool needs_keys = false;
    // How far a record's time may be from the present.
    Millis max_before = Millis::max();
    Millis max_after = Millis::max();
  };
  struct Message {
    std::optional<std::string_view> key;
    std::optional<std::string_view> value;
    Timestamp time;  // The epoch, or earlier, stands for the present.
    const rd_kafka_message_t* headers_of = nullptr;
    const Properties* more_headers = nullptr;
    int32_t partition = RD_KAFKA_PARTITION_UA;  // By default, that of the key.
  };
  // Offsets that a group commits with a transaction.
  struct Consumed {
    std::string group;
    std::string topic;
    std::map<StorageId, Offset> positions;
    std::string note;
  };

  // With a `transactional_id`, it ends the transaction that an earlier one of that id has left.
  static Result<std::unique_ptr<Producer>> Open(const KafkaClient::Cluster& cluster,
                                                const std::string& transactional_id);
  ~Producer();

  // It is destroyed before the producer.
  Result<Destination> To(const std::string& topic);
  // Starts a transaction unless one is open, as Send() does.
  Status Begin();
  // One that is too large for the topic is kTooLarge, and one whose time it refuses is kMalformed.
  Status Send(const Destination& to, const Message& message);
  // Whether anything has been sent since the last commit.
  [[nodiscard]] bool dirty() const { return dirty_; }
  // Returns once the brokers have it all. After a failure a transaction may have committed or not.
  Status Commit(const Consumed* consumed = nullptr);

  KafkaClient& client() { return *client_; }

 private:
  Producer(std::unique_ptr<KafkaClient> client, bool transactional)
      : client_(std::move(client)), transactional_(transactional) {}
  Status Transact(std::string_view doing,
                  const std::function<rd_kafka_error_t*(int timeout)>& call);
  Status CheckDelivered();

  std::unique_ptr<KafkaClient> client_;
  const bool transactional_;
  bool dirty_ = false;
};

// The partition of a key that is not null.
inline int32_t PartitionOfKey(std::string_view key, int32_t partitions) {
  return rd_kafka_msg_partitioner_murmur2(nullptr, key.begin(), key.size(), partitions, nullptr,
                                          nullptr);
}

}  // namespace freshet
