#pragma once

#include <boost/algorithm/string/predicate.hpp>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "catalog/access_control.h"
#include "stream/progress.h"

// What stream SQL defines, and how each is stored.
namespace freshet::stream {

// The store that stands for the server's own tables.
constexpr std::string_view kOwnStore = "freshet";

// In the meta store, followed by a peer's kind and name.
constexpr std::string_view kPeerKeyPrefix = "stream/peer/";

// A Kafka cluster or a schema registry. Its options may hold secrets.
struct Peer {
  enum class Kind : uint8_t { kStore, kRegistry };

  Kind kind = Kind::kStore;
  std::string name;
  Properties options;
};

enum class Format : uint8_t { kJson, kAvro, kPrimitive };
std::string_view format_as(Format format);

// A stream or a changelog: a topic or a table, with the columns that it has for queries.
struct Relation {
  // A table as it now is, under its own name.
  static Relation Of(const TableInfo& table);

  [[nodiscard]] bool in_topic() const { return !store.empty(); }
  // Whether the catalog has it under the same name.
  [[nodiscard]] bool is_table() const { return !in_topic() && boost::iequals(topic, path.table); }
  [[nodiscard]] bool keyed() const { return !schema.primary_key.empty(); }
  [[nodiscard]] std::string_view kind() const { return keyed() ? "changelog" : "stream"; }
  // Whether both have the same records.
  [[nodiscard]] bool SameEntity(const Relation& other) const {
    return store == other.store && (in_topic() ? topic == other.topic : table == other.table);
  }
  // The members of its key, if its type is known.
  [[nodiscard]] std::vector<Field> KeyFields() const;

  TablePath path;
  Timestamp database_created;  // A database that is made again is another one.
  Schema schema;
  // What its queries do with a bad record, and which column has its times.
  Properties options;

  std::string store;
  std::string topic;  // Or the name of its table.
  Format value_format = Format::kJson;
  Format key_format = Format::kJson;
  std::optional<DataType> key_type;

  TableId table{};
  std::vector<std::string> bucket_key;
  bool made_table = false;
};

// A continuous query. Its relations stay as they were when it was made.
struct QueryDefinition {
  std::string id;
  Identity owner;
  Timestamp created;
  std::string text;    // The whole statement.
  std::string select;  // From its SELECT on.
  Relation source;
  Relation sink;
  bool made_sink = false;
  std::vector<std::string> targets;  // The sink's columns that an INSERT lists.
  Properties options;
  Positions start;
  bool terminated = false;
};

constexpr std::string_view kQueryPrefix = "stream/query/";
// The key of a query's definition, which is also its name as a job and that of its hidden table.
inline std::string JobOf(const std::string& query) { return std::string(kQueryPrefix) + query; }

std::string Encode(const Peer& peer);
std::string Encode(const Relation& relation);
std::string Encode(const QueryDefinition& query);
Status Decode(std::string_view stored, Peer& peer);
Status Decode(std::string_view stored, Relation& relation);
Status Decode(std::string_view stored, QueryDefinition& query);

}  // namespace freshet::stream
