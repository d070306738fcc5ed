#pragma once

#include "format/avro/schema.h"
#include "stream/source.h"

namespace freshet::stream {

// A client of Confluent's schema registry. Not thread-safe. One that does not answer is kBusy.
class Registry {
 public:
  struct Version {
    int32_t id = 0;
    AvroSchemaPtr schema;
  };

  // That of a store.
  static Result<std::unique_ptr<Registry>> Open(const Context& context, const std::string& store);
  static Result<std::unique_ptr<Registry>> Open(const Context& context, const Peer& registry);

  // Whether it answers, and takes the login.
  Status Probe();
  // It asks once for each id that the registry has, and each time for one that it lacks. One that
  // is unknown, or no Avro, is kMalformed.
  Result<AvroSchemaPtr> Find(int32_t id);
  Result<std::optional<Version>> Latest(const std::string& subject);
  // The subject's newest hundred, newest first, without those that cannot be read as Avro.
  Result<std::vector<AvroSchemaPtr>> Versions(const std::string& subject);
  Result<Version> Register(const std::string& subject, const std::string& schema);

 private:
  Registry(const Context& context, std::string name)
      : name_(std::move(name)), stop_(context.stop), patient_(context.patient) {}
  // None if there is nothing at that path.
  Result<std::optional<std::string>> Call(const std::string& path, const std::string& body = "");
  [[nodiscard]] Result<AvroSchemaPtr> SchemaIn(const std::string& reply,
                                               const std::string& what) const;
  [[nodiscard]] Result<int32_t> IdIn(const std::string& reply) const;

  const std::string name_;
  const std::stop_token stop_;
  const bool patient_;
  std::vector<std::string> urls_;
  std::vector<std::string> headers_;
  bool any_down_ = false;  // Whether a server has failed to answer the last call.
  std::map<int32_t, Result<AvroSchemaPtr>> known_;
  std::chrono::steady_clock::time_point next_wait_;  // For an id that the registry lacks.
};

}  // namespace freshet::stream
