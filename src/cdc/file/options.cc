#include "cdc/file/options.h"

#include <boost/algorithm/string.hpp>
#include <ranges>

#include "base/nearest_name.h"
#include "base/units.h"
#include "cdc/file/patterns.h"

namespace freshet::cdc {
namespace {

enum class Form : uint8_t { kText, kNeeded, kFlag, kNumber, kTime, kChoice, kIgnored, kRefused };
using enum Form;

struct Key {
  std::string_view kinds;
  std::string_view name;  // One that ends with a point stands for all that start so.
  Form form = kText;
  std::string_view words;  // The choices, or why it is refused.
  int64_t least = 1;
  int64_t most = INT32_MAX;
};

constexpr std::string_view kSources = "postgres mysql";
constexpr std::string_view kEnds = "postgres mysql fluss kafka values";
constexpr std::string_view kSinks = "fluss kafka values";
constexpr std::string_view kStrategies =
    "SINK_DEFINED, PRIMARY_KEY, TABLE_ID, ROUND_ROBIN, COLUMNS";
constexpr std::string_view kPostgresTls = "disable, allow, prefer, require, verify-ca, verify-full";
constexpr std::string_view kMysqlTls = "DISABLED, PREFERRED, REQUIRED, VERIFY_CA, VERIFY_IDENTITY";
constexpr std::string_view kNoJava = "Freshet runs no Java; write it as an expression";
constexpr std::string_view kNoKeyStores = "Java's key stores cannot be read; give PEM files";

// The first that fits counts.
constexpr auto kKeys = std::to_array<Key>({
    {kEnds, "type"},
    {kEnds, "name"},
    {kSources, "hostname", kNeeded},
    {kSources, "port", kNumber, "", 1, 65'535},
    {kSources, "username", kNeeded},
    {kSources, "password"},
    {kSources, "tables", kNeeded},
    {kSources, "tables.exclude"},
    {kSources, "metadata.list"},
    {"postgres", "heartbeat.interval", kTime},
    {kSources, "heartbeat.interval", kIgnored},
    {kSources, "connect.timeout", kTime},
    {kSources, "schema-change.enabled", kFlag},
    {kSources, "scan.incremental.snapshot.chunk.size", kNumber},
    {kSources, "debezium.decimal.handling.mode", kChoice, "precise, double, string"},
    {kSources, "server-time-zone", kIgnored},
    {kSources, "connect.max-retries", kIgnored},
    {kSources, "connection.pool.size", kIgnored},
    {kSources, "scan.snapshot.fetch.size", kIgnored},
    {kSources, "scan.incremental.snapshot.enabled", kIgnored},
    {kSources, "scan.incremental.snapshot.chunk.key-column", kIgnored},
    {kSources, "scan.incremental.snapshot.backfill.skip", kIgnored},
    {kSources, "scan.incremental.snapshot.unbounded-chunk-first.enabled", kIgnored},
    {kSources, "scan.incremental.close-idle-reader.enabled", kIgnored},
    {kSources, "scan.newly-added-table.enabled", kIgnored},
    {kSources, "chunk-meta.group.size", kIgnored},
    {kSources, "chunk-key.even-distribution.factor.upper-bound", kIgnored},
    {kSources, "chunk-key.even-distribution.factor.lower-bound", kIgnored},
    {"postgres", "slot.name"},
    {"postgres", "decoding.plugin.name", kChoice, "pgoutput"},
    {"postgres", "table-id.include-database", kFlag},
    {"postgres", "scan.startup.mode", kChoice,
     "initial, latest-offset, committed-offset, snapshot"},
    {"postgres", "scan.lsn-commit.checkpoints-num-delay", kIgnored},
    {"postgres", "debezium.publication.name"},
    {"postgres", "debezium.interval.handling.mode", kChoice, "numeric, string"},
    {"postgres", "debezium.hstore.handling.mode", kChoice, "json"},
    {"postgres", "jdbc.properties.ssl", kFlag},
    {"postgres", "jdbc.properties.sslmode", kChoice, kPostgresTls},
    {"postgres", "jdbc.properties.sslrootcert"},
    {"postgres", "jdbc.properties.sslcert"},
    {"postgres", "jdbc.properties.sslkey"},
    {"postgres", "jdbc.properties.sslpassword"},
    {"postgres", "debezium.database.sslmode", kChoice, kPostgresTls},
    {"postgres", "debezium.database.sslrootcert"},
    {"postgres", "debezium.database.sslcert"},
    {"postgres", "debezium.database.sslkey"},
    {"postgres", "debezium.database.sslpassword"},
    {"mysql", "server-id"},
    {"mysql", "scan.startup.mode", kChoice,
     "initial, earliest-offset, latest-offset, specific-offset, timestamp, snapshot"},
    {"mysql", "scan.startup.specific-offset.file"},
    {"mysql", "scan.startup.specific-offset.pos", kNumber, "", 0, UINT32_MAX},
    {"mysql", "scan.startup.specific-offset.gtid-set"},
    {"mysql", "scan.startup.specific-offset.skip-events", kNumber, "", 0, 0},
    {"mysql", "scan.startup.specific-offset.skip-rows", kNumber, "", 0, 0},
    {"mysql", "scan.startup.timestamp-millis", kNumber, "", 0, INT64_MAX},
    {"mysql", "scan.parse.online.schema.changes.enabled", kIgnored},
    {"mysql", "scan.binlog.newly-added-table.enabled", kIgnored},
    {"mysql", "treat-tinyint1-as-boolean.enabled", kFlag},
    {"mysql", "use.legacy.json.format", kFlag},
    {"mysql", "include-comments.enabled", kFlag},
    {"mysql", "jdbc.properties.usessl", kFlag},
    {"mysql", "jdbc.properties.requiressl", kFlag},
    {"mysql", "jdbc.properties.verifyservercertificate", kFlag},
    {"mysql", "jdbc.properties.sslmode", kChoice, kMysqlTls},
    {"mysql", "jdbc.properties.sslca"},
    {"mysql", "jdbc.properties.sslcert"},
    {"mysql", "jdbc.properties.sslkey"},
    {"mysql", "debezium.database.ssl.mode", kChoice, kMysqlTls},
    {"mysql", "jdbc.properties.trustcertificatekeystoreurl", kRefused, kNoKeyStores},
    {"mysql", "jdbc.properties.clientcertificatekeystoreurl", kRefused, kNoKeyStores},
    {"mysql", "debezium.database.ssl.", kRefused, kNoKeyStores},
    {kSources, "debezium.binary.handling.mode", kChoice, "bytes"},
    {kSources, "jdbc.properties.", kIgnored},
    {kSources, "debezium.max.", kIgnored},
    {kSources, "debezium.min.", kIgnored},
    {kSources, "debezium.poll.", kIgnored},
    {kSources, "debezium.heartbeat.", kIgnored},
    {kSources, "debezium.connect.", kIgnored},
    {kSources, "debezium.status.", kIgnored},
    {kSources, "debezium.slot.", kIgnored},
    {kSources, "debezium.database.history.", kIgnored},
    {kSources, "debezium.snapshot.locking.mode", kIgnored},
    {kSources, "debezium.snapshot.fetch.size", kIgnored},
    {kSources, "debezium.publication.autocreate.mode", kIgnored},

    {kSinks, "include.schema.changes"},
    {kSinks, "exclude.schema.changes"},
    {"fluss", "bootstrap.servers"},
    {"fluss", "bucket.key"},
    {"fluss", "bucket.num"},
    {"fluss", "properties.table."},
    {"fluss", "properties.client.security."},
    {"fluss", "properties.client.", kIgnored},
    {"kafka", "properties.bootstrap.servers", kNeeded},
    {"kafka", "properties.security.protocol", kChoice, "PLAINTEXT, SSL, SASL_PLAINTEXT, SASL_SSL"},
    {"kafka", "properties.sasl.mechanism", kChoice, "PLAIN, SCRAM-SHA-256, SCRAM-SHA-512"},
    {"kafka", "properties.sasl.jaas.config"},
    {"kafka", "properties.ssl.truststore.type", kChoice, "PEM"},
    {"kafka", "properties.ssl.truststore.location"},
    {"kafka", "properties.ssl.truststore.certificates"},
    {"kafka", "properties.ssl.keystore.type", kChoice, "PEM"},
    {"kafka", "properties.ssl.keystore.location"},
    {"kafka", "properties.ssl.keystore.certificate.chain"},
    {"kafka", "properties.ssl.keystore.key"},
    {"kafka", "properties.ssl.key.password"},
    {"kafka", "properties.ssl.endpoint.identification.algorithm"},
    {"kafka", "properties.ssl.truststore.password", kRefused, kNoKeyStores},
    {"kafka", "properties.ssl.keystore.password", kRefused, kNoKeyStores},
    {"kafka", "properties.compression.type", kChoice, "none, gzip, snappy, lz4, zstd"},
    {"kafka", "properties.client.id"},
    {"kafka", "properties.", kIgnored},
    {"kafka", "topic"},
    {"kafka", "partition.strategy", kChoice, "all-to-zero, hash-by-key"},
    {"kafka", "key.format", kChoice, "json, csv"},
    {"kafka", "value.format", kChoice, "debezium-json, canal-json"},
    {"kafka", "sink.delivery-guarantee", kChoice, "at-least-once, none"},
    {"kafka", "sink.add-tableid-to-header-enabled", kFlag},
    {"kafka", "sink.custom-header"},
    {"kafka", "sink.tableid-to-topic.mapping"},
    {"kafka", "debezium-json.include-schema.enabled", kFlag},
    {"values", "print.enabled", kFlag},
    {"values", "error.on.schema.change", kFlag},
    {"values", "materialized.in.memory", kIgnored},
    {"values", "sink.api", kIgnored},

    {"route transform", "source-table", kNeeded},
    {"route transform", "description"},
    {"route", "sink-table", kNeeded},
    {"route", "replace-symbol"},
    {"transform", "projection"},
    {"transform", "filter"},
    {"transform", "primary-keys"},
    {"transform", "partition-keys"},
    {"transform", "table-options"},
    {"transform", "table-options.delimiter"},
    {"transform", "converter-after-transform", kChoice, "SOFT_DELETE"},

    {"pipeline", "name"},
    {"pipeline", "parallelism", kNumber, "", 1, 128},
    {"pipeline", "local-time-zone"},
    {"pipeline", "execution.runtime-mode", kChoice, "STREAMING, BATCH"},
    {"pipeline", "route-mode", kChoice, "ALL_MATCH, FIRST_MATCH"},
    {"pipeline", "schema.change.behavior", kChoice,
     "exception, evolve, try_evolve, lenient, ignore"},
    {"pipeline", "sink.partitioning.strategy", kChoice, kStrategies},
    {"pipeline", "partitioning.strategy", kChoice, kStrategies},
    {"pipeline", "partitioning.columns"},
    {"pipeline", "sink.partitioning.columns"},
    {"pipeline", "schema-operator.rpc-timeout", kIgnored},
    {"pipeline", "schema.operator.uid", kIgnored},
    {"pipeline", "operator.uid.prefix", kIgnored},
    {"pipeline", "transform.decimal.precision.mode", kIgnored},
    {"pipeline", "flink-conf.", kIgnored},
    {"pipeline", "execution.checkpointing.", kIgnored},
    {"pipeline", "user-defined-function", kRefused, kNoJava},
    {"pipeline", "model", kRefused, kNoJava},
});

std::string Plain(std::string word) {
  boost::to_lower(word, std::locale::classic());
  std::ranges::replace(word, '-', '_');
  return word;
}

Result<std::string> Normalize(const Key& key, const std::string& given) {
  const std::string text = boost::trim_copy(given);
  switch (key.form) {
    case kFlag:
      return TRY(ParseBoolean(text)) ? "1" : "0";
    case kNumber:
      return fmt::to_string(TRY(ParseInteger(text, key.least, key.most)));
    case kTime:
      return fmt::to_string(TRY(ParseDuration(text)).count());
    case kChoice:
      if (std::ranges::contains(SplitList(key.words), Plain(text), Plain)) return Plain(text);
      return Fail(Errc::kInvalidConfig, "{:.60?} is not valid; the valid values are {}", text,
                  key.words);
    case kRefused:
      return Fail(Errc::kInvalidConfig, "{}", key.words);
    default:
      return given;
  }
}

}  // namespace

std::unexpected<Error> UnknownKey(int line, const std::string& key,
                                  std::span<const std::string_view> known) {
  if (key.size() > 200 || key.find_first_of(":= ") != std::string::npos)
    return Fail(Errc::kInvalidConfig,
                "line {}: expected 'key: value', with a space after the colon", line);
  return Fail(Errc::kInvalidConfig, "line {}: unknown key {:?}; did you mean '{}'?", line, key,
              NearestName(key, known));
}

Status Options::Check(std::string_view kind, std::vector<std::string>& notices) {
  auto keys = kKeys | std::views::filter([&](const Key& key) { return key.kinds.contains(kind); });
  for (auto& [name, entry] : std::exchange(entries, {})) {
    const std::string lower = boost::to_lower_copy(name, std::locale::classic());
    const auto key = std::ranges::find_if(keys, [&](const Key& known) {
      return known.name.ends_with('.') ? lower.starts_with(known.name) : lower == known.name;
    });
    if (key == keys.end())
      return UnknownKey(entry.line, name,
                        keys | std::views::transform(&Key::name) | std::ranges::to<std::vector>());
    if (key->form == kIgnored) {
      notices.push_back(
          fmt::format("line {}: {:?} is ignored, as Freshet has no need of it", entry.line, name));
      continue;
    }
    if (!entries.emplace(lower, entry).second)
      return Fail(Errc::kInvalidConfig, "line {}: '{}' is set twice", entry.line, lower);
    entries[lower].text = TRY(At(lower, Normalize(*key, entry.text)));
  }
  for (const Key& key : keys) {
    if (key.form == kNeeded && Text(std::string(key.name)).empty())
      return Fail(Errc::kInvalidConfig, "line {}: {} needs '{}'", line, kind, key.name);
  }
  return {};
}

std::string Options::Text(const std::string& key, std::string_view otherwise) const {
  return Has(key) ? entries.at(key).text : std::string(otherwise);
}

int64_t Options::Number(const std::string& key, int64_t otherwise) const {
  return Has(key) ? std::stoll(Text(key)) : otherwise;
}

bool Options::Flag(const std::string& key, bool otherwise) const {
  return Has(key) ? Text(key) == "1" : otherwise;
}

Properties Options::Under(std::string_view prefix) const {
  Properties found;
  for (const auto& [name, entry] : entries) {
    if (name.starts_with(prefix)) found[name.substr(prefix.size())] = entry.text;
  }
  return found;
}

std::unexpected<Error> Options::Refuse(const std::string& key, std::string_view why) const {
  return Fail(Errc::kInvalidConfig, "line {}: {}: {}", Has(key) ? entries.at(key).line : line, key,
              why);
}

}  // namespace freshet::cdc
