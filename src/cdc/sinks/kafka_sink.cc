// Writes one record for each change, at least once. Each writer has a producer of its own.

#include <boost/algorithm/string.hpp>

#include "cdc/sinks/messages.h"
#include "kafka/producer.h"
#include "kafka/topics.h"

namespace freshet::cdc {
namespace {

// A quoted value of a login module's configuration.
std::string JaasValue(std::string_view config, std::string_view name) {
  for (std::istringstream in{std::string(config)}; in;) {
    std::string before;
    std::getline(in, before, '=');
    const char quote = static_cast<char>((in >> std::ws).peek());
    std::string value;
    in >> std::quoted(value, quote == '\'' ? quote : '"');
    if (boost::trim_copy(before).ends_with(name)) return value;
  }
  return "";
}

// The Java producer's properties under librdkafka's names.
Properties SettingsOf(const Options& sink) {
  Properties given = sink.Under("properties.");
  Properties settings;
  for (const char* same : {"bootstrap.servers", "security.protocol", "compression.type",
                           "client.id", "ssl.key.password"}) {
    if (given.contains(same)) settings[same] = given[same];
  }
  for (const auto& [java, ours] : {std::pair("ssl.truststore.location", "ssl.ca.location"),
                                   {"ssl.truststore.certificates", "ssl.ca.pem"},
                                   {"ssl.keystore.location", "ssl.certificate.location"},
                                   {"ssl.keystore.location", "ssl.key.location"},
                                   {"ssl.keystore.certificate.chain", "ssl.certificate.pem"},
                                   {"ssl.keystore.key", "ssl.key.pem"}}) {
    if (given.contains(java)) settings[ours] = given[java];
  }
  if (const char* check = "ssl.endpoint.identification.algorithm";
      given.contains(check) && given[check].empty())
    settings[check] = "none";
  if (given["security.protocol"].starts_with("sasl")) {
    settings["sasl.mechanism"] = boost::replace_all_copy(
        boost::to_upper_copy(sink.Text("properties.sasl.mechanism", "plain")), "_", "-");
    settings["sasl.username"] = JaasValue(given["sasl.jaas.config"], "username");
    settings["sasl.password"] = JaasValue(given["sasl.jaas.config"], "password");
  }
  return settings;
}

struct Topic final : Destination {
  Topic(const TableName& name, const Layout& layout, const Spec& spec)
      : Destination(name, layout), messages(*this, spec.sink), headers(spec.headers) {
    const auto mapped =
        std::ranges::find_if(spec.topics, [&](const auto& rule) { return rule.first(name); });
    topic = spec.sink.Text("topic", mapped == spec.topics.end() ? format_as(name) : mapped->second);
    if (spec.sink.Flag("sink.add-tableid-to-header-enabled", false))
      headers.insert(
          {{"namespace", name.space}, {"schemaName", name.schema}, {"tableName", name.table}});
  }

  Messages messages;
  std::string topic;
  Properties headers;
};

class KafkaSink final : public Sink {
 public:
  explicit KafkaSink(SinkContext context)
      : context_(std::move(context)),
        by_key_(context_.spec.sink.Text("partition.strategy") == "hash_by_key"),
        writers_(context_.spec.parallelism) {}

  Status Connect() {
    const KafkaClient::Cluster cluster{"Kafka", SettingsOf(context_.spec.sink), context_.stop};
    for (Writer& writer : writers_) {
      const MutexLock lock(writer.mutex);
      writer.producer = TRY(Producer::Open(cluster, ""));
    }
    return {};
  }

  Status Apply(const TableName& /*name*/, const std::optional<Layout>& /*before*/,
               const Layout& /*after*/, const Properties& /*options*/) override {
    return {};
  }
  Status Drop(const TableName& /*name*/) override { return NoRecord(); }

  Result<DestinationPtr> Open(const TableName& name, const Layout& layout) override {
    auto to = std::make_shared<Topic>(name, layout, context_.spec);
    Writer& first = writers_.front();
    const MutexLock lock(first.mutex);
    if (first.topics.contains(to->topic)) return to;
    TRY(EnsureTopic(first.producer->client(), to->topic));
    first.topics.emplace(to->topic, TRY(first.producer->To(to->topic)));
    return to;
  }

  std::unique_ptr<SinkTransaction> Begin(job::Allowance& /*allowance*/) override {
    return std::make_unique<Sending>(*this);
  }

 private:
  struct Writer {
    Mutex mutex;
    std::unique_ptr<Producer> producer GUARDED_BY(mutex);
    std::map<std::string, Producer::Destination> topics GUARDED_BY(mutex);
  };

  class Sending final : public SinkTransaction {
   public:
    explicit Sending(KafkaSink& sink) : sink_(sink) {}

    Status Write(size_t writer, std::span<const Outgoing> changes) override {
      return sink_.Send(sink_.writers_[writer], changes);
    }
    Status Drain() override {
      for (Writer& writer : sink_.writers_) {
        const MutexLock lock(writer.mutex);
        TRY(writer.producer->Commit());
      }
      return {};
    }
    Status Truncate(const Destination& /*to*/) override { return NoRecord(); }
    Status Commit(std::vector<Marker> markers) override {
      TRY(Drain());
      return CommitMarkers(sink_.context_, std::move(markers));
    }

   private:
    KafkaSink& sink_;
  };

  static Status NoRecord() {
    return Fail(Errc::kUnsupported, "Kafka's formats have no record for it");
  }

  Status Send(Writer& writer, std::span<const Outgoing> changes) {
    const MutexLock lock(writer.mutex);
    const Timestamp now = context_.clock.Now();
    std::string key;
    std::string value;
    for (const auto& [destination, change] : changes) {
      const auto& to = static_cast<const Topic&>(*destination);
      auto topic = writer.topics.find(to.topic);
      if (topic == writer.topics.end())
        topic = writer.topics.emplace(to.topic, TRY(writer.producer->To(to.topic))).first;
      key.clear();
      value.clear();
      TRY(to.messages.WriteKey(change.row(), key));
      TRY(to.messages.WriteValue(change, value));
      const Status sent = writer.producer->Send(
          topic->second, {.key = key,
                          .value = value,
                          .time = now,
                          .more_headers = to.headers.empty() ? nullptr : &to.headers,
                          .partition = by_key_ ? RD_KAFKA_PARTITION_UA : 0});
      if (!sent)
        return Fail(sent.error().code, "a change of {}: {}", to.name, sent.error().message);
    }
    return {};
  }

  const SinkContext context_;
  const bool by_key_;
  std::vector<Writer> writers_;
};

}  // namespace

Result<std::unique_ptr<Sink>> OpenKafkaSink(const SinkContext& context) {
  auto sink = std::make_unique<KafkaSink>(context);
  TRY(sink->Connect());
  return sink;
}

}  // namespace freshet::cdc
