#pragma once

#include "cdc/socket_stopper.h"
#include "cdc/source.h"
#include "sql/lexer.h"

struct st_mysql;

namespace freshet::cdc::mysql {

// A session in UTC and UTF-8, in whose texts a backslash is nothing special. Not thread-safe, but
// for Interrupt().
class Connection {
 public:
  using Row = std::vector<std::optional<std::string>>;
  // A null has no start.
  using Visitor = std::function<Status(std::span<const std::string_view>)>;

  static Result<std::unique_ptr<Connection>> Open(const Spec& spec, const std::stop_token& stop);

  // After a failure of `visit` it is of no further use.
  Status Visit(const std::string& sql, const Visitor& visit);
  Result<std::vector<Row>> Query(const std::string& sql);
  Status Run(const std::string& sql) { return Visit(sql, nullptr); }
  // Of the first row and column. Empty for none and for null.
  Result<std::string> Text(const std::string& sql);
  // Such as 80036.
  [[nodiscard]] int64_t version() const;
  [[nodiscard]] bool is_mariadb() const;

  // For the replication protocol. A packet lasts until the next call.
  Status Command(uint8_t command, std::string_view payload);
  Result<std::string_view> Packet();
  void Interrupt() const { stopper_->Stop(); }

 private:
  [[nodiscard]] std::unexpected<Error> Failure() const;

  std::shared_ptr<st_mysql> handle_;
  std::optional<SocketStopper> stopper_;
};

inline std::string QuotedName(const TableName& name) {
  return Backquoted(name.schema) + "." + Backquoted(name.table);
}

}  // namespace freshet::cdc::mysql
