#include "stream/kafka/stores.h"

#include <boost/algorithm/string/replace.hpp>

#include "stream/options.h"
#include "stream/secrets.h"

namespace freshet::stream {
namespace {

// A store's parameters under librdkafka's names. Users set no others, some of which run programs.
Result<Properties> SettingsOf(const Properties& options) {
  const size_t login =
      TRY(ChoiceOf(options, "kafka.sasl.hash_function", {"none", "plain", "sha256", "sha512"}));
  const bool tls = !TRY(FlagOf(options, "tls.disabled", false));
  Properties settings{
      {"bootstrap.servers", boost::erase_all_copy(TextOf(options, "uris"), " ")},
      {"security.protocol", std::string(login > 0 ? "sasl_" : "") + (tls ? "ssl" : "plaintext")}};
  for (const char* name : {"username", "password"}) {
    const std::string own = fmt::format("kafka.sasl.{}", name);
    if (TextOf(options, own).empty() == (login > 0))
      return Fail(Errc::kInvalidConfig,
                  "'{}' goes with a 'kafka.sasl.hash_function' of PLAIN, SHA256 or SHA512", own);
    if (login > 0) settings[fmt::format("sasl.{}", name)] = options.at(own);
  }
  if (login > 0)
    settings["sasl.mechanism"] = std::array{"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}[login - 1];
  if (!TRY(FlagOf(options, "tls.verify_server_hostname", true)))
    settings["ssl.endpoint.identification.algorithm"] = "none";
  for (const auto& [own, theirs] : {std::pair("tls.ca_cert_file", "ssl.ca"),
                                    {"tls.client.cert_file", "ssl.certificate"},
                                    {"tls.client.key_file", "ssl.key"}}) {
    const std::string given = TextOf(options, own);
    if (given.contains("-----BEGIN")) {
      settings[fmt::format("{}.pem", theirs)] = given;
    } else if (!given.empty()) {
      settings[fmt::format("{}.location", theirs)] = given.substr(given.starts_with('@') ? 1 : 0);
    }
  }
  return settings;
}

Result<KafkaClient::Cluster> ClusterOf(const Context& context, const Peer& store) {
  TRY(CheckSecretsGiven(store, context.patient));
  return KafkaClient::Cluster{"store " + store.name, TRY(SettingsOf(store.options)), context.stop,
                              context.patient};
}

Result<KafkaClient::Cluster> ClusterOf(const Context& context, const std::string& store) {
  return ClusterOf(context, TRY(context.directory.FindPeer(Peer::Kind::kStore, store)));
}

}  // namespace

Result<std::unique_ptr<KafkaClient>> OpenClient(const Context& context, const Peer& store) {
  return KafkaClient::Open(TRY(ClusterOf(context, store)), RD_KAFKA_CONSUMER, {});
}

Result<std::unique_ptr<KafkaClient>> OpenClient(const Context& context, const std::string& store,
                                                Properties settings) {
  return KafkaClient::Open(TRY(ClusterOf(context, store)), RD_KAFKA_CONSUMER, std::move(settings));
}

Result<std::unique_ptr<Producer>> OpenProducer(const Context& context, const std::string& store,
                                               const std::string& transactional_id,
                                               const Properties& options) {
  KafkaClient::Cluster cluster = TRY(ClusterOf(context, store));
  if (options.contains("kafka.compression.type"))
    cluster.settings["compression.type"] = options.at("kafka.compression.type");
  if (!transactional_id.empty())
    cluster.settings["transaction.timeout.ms"] =
        fmt::to_string(TRY(CountOf(options, "kafka.transaction.timeout.ms")).value_or(300'000));
  return Producer::Open(cluster, transactional_id);
}

Result<Extents> ExtentsOf(KafkaClient& client, const std::string& topic) {
  const int32_t count = TRY(FindTopic(client, topic)).partitions;
  Extents extents;
  for (const auto& [time, side] : {std::pair(RD_KAFKA_OFFSET_BEGINNING, &OffsetRange::begin),
                                   {RD_KAFKA_OFFSET_END, &OffsetRange::end}}) {
    TRY(client.Persist("find the offsets of topic " + topic, [&](int timeout) {
      const PartitionList list(rd_kafka_topic_partition_list_new(count));
      for (int32_t i = 0; i < count; ++i)
        rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), i)->offset = time;
      rd_kafka_resp_err_t code = rd_kafka_offsets_for_times(client.handle(), list.get(), timeout);
      for (const rd_kafka_topic_partition_t& found : std::span(list->elems, list->cnt)) {
        if (code == RD_KAFKA_RESP_ERR_NO_ERROR) code = found.err;
        if (code == RD_KAFKA_RESP_ERR_NO_ERROR && found.offset < 0)
          code = RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE;
        extents[{0, found.partition}].*side = Offset{found.offset};
      }
      // A leader may not yet know of a new partition.
      return code == RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART
                 ? RD_KAFKA_RESP_ERR_LEADER_NOT_AVAILABLE
                 : code;
    }));
  }
  return extents;
}

Result<std::string> CommittedNote(const Context& context, const std::string& store,
                                  const std::string& group, const std::string& topic) {
  // librdkafka's admin call for this crashes a client that has no group when a coordinator moves.
  const auto client = TRY(OpenClient(context, store,
                                     {{"group.id", group},
                                      {"enable.auto.commit", "false"},
                                      {"isolation.level", "read_committed"},
                                      {"coordinator.query.interval.ms", "100"}}));
  std::string note;
  TRY(client->Persist("read the offsets of group " + group, [&](int timeout) {
    const PartitionList list(rd_kafka_topic_partition_list_new(1));
    rd_kafka_topic_partition_list_add(list.get(), topic.c_str(), 0);
    if (const auto code = rd_kafka_committed(client->handle(), list.get(), timeout);
        code != RD_KAFKA_RESP_ERR_NO_ERROR)
      return code;
    if (list->elems->metadata)
      note.assign(static_cast<const char*>(list->elems->metadata), list->elems->metadata_size);
    return list->elems->err;
  }));
  return note;
}

}  // namespace freshet::stream
