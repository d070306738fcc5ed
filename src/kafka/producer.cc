#include "kafka/producer.h"

#include "base/units.h"
#include "kafka/topics.h"

namespace freshet {
namespace {

constexpr Millis kPatience{20'000};
// A transaction that is left open holds up the topic's readers.
constexpr Millis kGrace{2000};
constexpr size_t kBatchBytes = 256 << 10;
constexpr size_t kMaxRecordBytes = 16 << 20;
constexpr size_t kDefaultLimit = 1'048'588;
// A batch's header, and a record's at its longest.
constexpr size_t kFramingBytes = 61 + 36;
constexpr size_t kHeaderFramingBytes = 10;

using KafkaError = Owned<rd_kafka_error_t, rd_kafka_error_destroy>;
using Headers = Owned<rd_kafka_headers_t, rd_kafka_headers_destroy>;

Headers HeadersOf(const Producer::Message& message, size_t& bytes) {
  Headers headers;
  if (rd_kafka_headers_t* given = nullptr;
      message.headers_of &&
      rd_kafka_message_headers(message.headers_of, &given) == RD_KAFKA_RESP_ERR_NO_ERROR)
    headers.reset(rd_kafka_headers_copy(given));
  if (message.more_headers) {
    if (!headers) headers.reset(rd_kafka_headers_new(message.more_headers->size()));
    for (const auto& [name, value] : *message.more_headers)
      rd_kafka_header_add(headers.get(), name.c_str(), -1, value.data(), std::ssize(value));
  }
  for (size_t i = 0; headers && i < rd_kafka_header_cnt(headers.get()); ++i) {
    const char* name = nullptr;
    const void* value = nullptr;
    size_t size = 0;
    rd_kafka_header_get_all(headers.get(), i, &name, &value, &size);
    bytes += std::strlen(name) + size + kHeaderFramingBytes;
  }
  return headers;
}

// No bytes are not a null pointer.
char* StartOf(std::optional<std::string_view> bytes) {
  if (!bytes) return nullptr;
  return const_cast<char*>(bytes->empty() ? "" : bytes->begin());
}

}  // namespace

Result<std::unique_ptr<Producer>> Producer::Open(const KafkaClient::Cluster& cluster,
                                                 const std::string& transactional_id) {
  Properties settings{{"partitioner", "murmur2_random"},
                      {"enable.idempotence", "true"},
                      {"delivery.report.only.error", "true"},
                      {"linger.ms", "50"},
                      {"batch.size", fmt::to_string(kBatchBytes)},
                      {"message.max.bytes", fmt::to_string(kMaxRecordBytes)},
                      {"queue.buffering.max.kbytes", fmt::to_string(kMaxRecordBytes >> 10)},
                      {"queue.buffering.max.messages", "50000"}};
  if (!transactional_id.empty()) settings["transactional.id"] = transactional_id;
  std::unique_ptr<Producer> producer(new Producer(
      TRY(KafkaClient::Open(cluster, RD_KAFKA_PRODUCER, settings)), !transactional_id.empty()));
  if (producer->transactional_)
    TRY(producer->Transact("start transactions", [&](int timeout) {
      return rd_kafka_init_transactions(producer->client_->handle(), timeout);
    }));
  return producer;
}

Producer::~Producer() {
  if (transactional_ && dirty_)
    KafkaError(rd_kafka_abort_transaction(client_->handle(), kGrace.count())).reset();
  rd_kafka_purge(client_->handle(), RD_KAFKA_PURGE_F_QUEUE | RD_KAFKA_PURGE_F_INFLIGHT);
  rd_kafka_poll(client_->handle(), 0);
}

Result<Producer::Destination> Producer::To(const std::string& topic) {
  Destination to{TRY(client_->Topic(topic)), kDefaultLimit};
  TRY(FindTopic(*client_, topic));
  // A user who may write need not be allowed to see these.
  Result<Properties> settings = SettingsOf(*client_, topic, true);
  if (!settings && settings.error().code == Errc::kUnauthorized) return to;
  Properties known = TRY(std::move(settings));
  to.max_bytes = std::min<size_t>(
      ParseInteger(known["max.message.bytes"], 0, INT32_MAX).value_or(kDefaultLimit),
      kMaxRecordBytes);
  to.needs_keys = known["cleanup.policy"].contains("compact");
  if (known["message.timestamp.type"] != "LogAppendTime") {
    // Brokers before Kafka 4 also have one setting for both sides.
    const auto limit = [&](std::string_view side) {
      return Millis(
          ParseInteger(known[fmt::format("message.timestamp.{}.max.ms", side)], 0, INT64_MAX)
              .value_or(INT64_MAX));
    };
    const auto own_or_both = [&](Millis own) {
      return own == Millis::max() ? limit("difference") : own;
    };
    to.max_before = own_or_both(limit("before"));
    to.max_after = own_or_both(limit("after"));
  }
  if (to.max_bytes < kBatchBytes)
    return Fail(Errc::kInvalidConfig,
                "topic {} has a max.message.bytes of {}, but records are sent in batches of {}",
                topic, to.max_bytes, kBatchBytes);
  return to;
}

Status Producer::Destination::CheckTime(Timestamp time) const {
  if (time <= Timestamp() || (max_before == Millis::max() && max_after == Millis::max())) return {};
  const Millis ahead = time - SystemClock().Now();
  if (ahead <= max_after && -ahead <= max_before) return {};
  const bool after = ahead > Millis();
  return Fail(
      Errc::kMalformed,
      "its time is {} ms {} the present, but topic {} has a message.timestamp.{}.max.ms of {}",
      std::chrono::abs(ahead).count(), after ? "after" : "before",
      rd_kafka_topic_name(handle.get()), after ? "after" : "before",
      (after ? max_after : max_before).count());
}

Status Producer::Begin() {
  if (transactional_ && !dirty_)
    TRY(Transact("begin a transaction",
                 [&](int) { return rd_kafka_begin_transaction(client_->handle()); }));
  dirty_ = true;
  return {};
}

Status Producer::Send(const Destination& to, const Message& message) {
  TRY(to.CheckTime(message.time));
  const std::optional<std::string_view> key =
      to.needs_keys ? message.key.value_or("") : message.key;
  const size_t key_size = key ? key->size() : 0;
  const size_t value_size = message.value ? message.value->size() : 0;
  size_t bytes = key_size + value_size + kFramingBytes;
  Headers headers = HeadersOf(message, bytes);
  if (bytes > to.max_bytes)
    return Fail(Errc::kTooLarge, "it would have {} bytes, but topic {} takes {}", bytes,
                rd_kafka_topic_name(to.handle.get()), to.max_bytes);
  TRY(Begin());

  const auto produce = [&] {
    return rd_kafka_producev(
        client_->handle(), RD_KAFKA_VTYPE_RKT, to.handle.get(), RD_KAFKA_VTYPE_MSGFLAGS,
        RD_KAFKA_MSG_F_COPY, RD_KAFKA_VTYPE_KEY, StartOf(key), key_size, RD_KAFKA_VTYPE_VALUE,
        StartOf(message.value), value_size, RD_KAFKA_VTYPE_TIMESTAMP,
        std::max<int64_t>(message.time.time_since_epoch().count(), 0), RD_KAFKA_VTYPE_PARTITION,
        message.partition, RD_KAFKA_VTYPE_HEADERS, headers.get(), RD_KAFKA_VTYPE_END);
  };
  if (produce() != RD_KAFKA_RESP_ERR_NO_ERROR) [[unlikely]] {
    const Status sent = client_->Persist(
        fmt::format("write to topic {}", rd_kafka_topic_name(to.handle.get())),
        [&](int timeout) {
          rd_kafka_resp_err_t code = produce();
          for (; code == RD_KAFKA_RESP_ERR__QUEUE_FULL && timeout > 0; timeout -= 2) {
            rd_kafka_poll(client_->handle(), 2);
            code = produce();
          }
          // The transaction can only be aborted.
          return code == RD_KAFKA_RESP_ERR__STATE ? RD_KAFKA_RESP_ERR__FATAL : code;
        },
        kPatience);
    if (!sent) return CheckDelivered().and_then([&] { return sent; });
  }
  // The message has taken them over.
  std::ignore = headers.release();
  return {};
}

Status Producer::CheckDelivered() {
  rd_kafka_poll(client_->handle(), 0);
  if (client_->undelivered == RD_KAFKA_RESP_ERR_NO_ERROR) return {};
  client_->detail.clear();
  std::unexpected<Error> failure = client_->Failure("deliver a record", client_->undelivered);
  // The topic's limits have changed, or a record was at their edge. The next producer reads them
  // anew, and its Send() names the record. librdkafka gives the second code if a batch has several
  // such records, and the broker's words for them are freed before they can be read.
  if (client_->undelivered == RD_KAFKA_RESP_ERR_INVALID_TIMESTAMP ||
      client_->undelivered == RD_KAFKA_RESP_ERR_INVALID_RECORD)
    failure.error().code = Errc::kBusy;
  return failure;
}

Status Producer::Transact(std::string_view doing,
                          const std::function<rd_kafka_error_t*(int timeout)>& call) {
  std::optional<rd_kafka_resp_err_t> last;
  const Status status = client_->Persist(
      doing,
      [&](int timeout) {
        const KafkaError error(call(timeout));
        if (!error) return RD_KAFKA_RESP_ERR_NO_ERROR;
        client_->detail = rd_kafka_error_string(error.get());
        if (rd_kafka_error_is_retriable(error.get()) != 0) return RD_KAFKA_RESP_ERR__TIMED_OUT;
        last = rd_kafka_error_code(error.get());
        return RD_KAFKA_RESP_ERR__FATAL;
      },
      kPatience, dirty_ ? kGrace : Millis());
  if (!last) return status;
  const std::unexpected<Error> failure = client_->Failure(doing, *last);
  TRY(CheckDelivered());
  return failure;
}

Status Producer::Commit(const Consumed* consumed) {
  // An earlier call may have found the failure, and with it the records of this one's caller.
  if (!dirty_) return CheckDelivered();
  rd_kafka_t* handle = client_->handle();
  if (consumed) {
    const PartitionList list(
        rd_kafka_topic_partition_list_new(static_cast<int>(consumed->positions.size())));
    for (const auto& [partition, offset] : consumed->positions) {
      rd_kafka_topic_partition_t* entry =
          rd_kafka_topic_partition_list_add(list.get(), consumed->topic.c_str(), partition.bucket);
      entry->offset = format_as(offset);
      entry->metadata_size = consumed->note.size();
      entry->metadata = consumed->note.empty()
                            ? nullptr
                            : std::memcpy(rd_kafka_mem_malloc(handle, entry->metadata_size),
                                          consumed->note.data(), entry->metadata_size);
    }
    const Owned<rd_kafka_consumer_group_metadata_t, rd_kafka_consumer_group_metadata_destroy> group(
        rd_kafka_consumer_group_metadata_new(consumed->group.c_str()));
    // This call cannot be resumed, so it has all of the time at once.
    TRY(Transact("add offsets to a transaction", [&](int) {
      return rd_kafka_send_offsets_to_transaction(handle, list.get(), group.get(),
                                                  KafkaClient::kPatience.count());
    }));
  }
  TRY(transactional_
          ? Transact("commit a transaction",
                     [&](int timeout) { return rd_kafka_commit_transaction(handle, timeout); })
          : client_->Persist(
                "deliver records", [&](int timeout) { return rd_kafka_flush(handle, timeout); },
                kPatience, kGrace));
  dirty_ = false;
  return CheckDelivered();
}

}  // namespace freshet
