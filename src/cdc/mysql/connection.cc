#include "cdc/mysql/connection.h"

#include <mysql.h>
#include <mysqld_error.h>

#include <boost/algorithm/string/replace.hpp>

namespace freshet::cdc::mysql {
namespace {

constexpr auto kSession =
    "SET time_zone = '+00:00', sql_mode = 'NO_BACKSLASH_ESCAPES', sql_quote_show_create = 1, "
    "autocommit = 1, net_write_timeout = 600, wait_timeout = 604800, max_execution_time = 0, "
    "transaction_isolation = 'REPEATABLE-READ', sql_select_limit = 18446744073709551615";

Errc CodeOf(unsigned number, std::string_view text) {
  constexpr unsigned kFirstOfClient = 2000;
  constexpr unsigned kFirstBeyond = 3000;
  constexpr unsigned kTableChanged = 1412;
  constexpr unsigned kTimedOut = 4031;
  switch (number) {
    case ER_NO_SUCH_TABLE:
    case ER_BAD_DB_ERROR:
    case ER_BAD_FIELD_ERROR:
    case kTableChanged:
      return Errc::kConflict;
    case ER_CON_COUNT_ERROR:
    case ER_TOO_MANY_USER_CONNECTIONS:
    case ER_SERVER_SHUTDOWN:
    case ER_QUERY_INTERRUPTED:
    case ER_LOCK_WAIT_TIMEOUT:
    case ER_LOCK_DEADLOCK:
    case ER_NET_READ_ERROR:
    case ER_NET_READ_INTERRUPTED:
    case ER_NET_WRITE_INTERRUPTED:
    case kTimedOut:
      return Errc::kBusy;
    case ER_MASTER_FATAL_ERROR_READING_BINLOG:
      return text.contains("same server_uuid/server_id") ? Errc::kBusy : Errc::kOffsetOutOfRange;
    default:
      return number >= kFirstOfClient && number < kFirstBeyond ? Errc::kBusy : Errc::kInvalidConfig;
  }
}

// As Connector/J reads its properties.
std::string TlsModeOf(const Options& source) {
  std::string mode = source.Flag("jdbc.properties.requiressl", false) ? "required" : "preferred";
  if (source.Flag("jdbc.properties.verifyservercertificate", false)) mode = "verify_ca";
  if (!source.Flag("jdbc.properties.usessl", true)) mode = "disabled";
  return source.Text("jdbc.properties.sslmode", source.Text("debezium.database.ssl.mode", mode));
}

}  // namespace

Result<std::unique_ptr<Connection>> Connection::Open(const Spec& spec,
                                                     const std::stop_token& stop) {
  [[maybe_unused]] static const int kReady = mysql_library_init(0, nullptr, nullptr);
  const Options& source = spec.source;
  auto connection = std::make_unique<Connection>();
  connection->handle_.reset(mysql_init(nullptr), mysql_close);
  MYSQL* handle = connection->handle_.get();
  const auto set = [&](mysql_option option, auto value) { mysql_options(handle, option, &value); };
  set(MYSQL_OPT_PROTOCOL, unsigned{MYSQL_PROTOCOL_TCP});
  set(MYSQL_OPT_CONNECT_TIMEOUT,
      static_cast<unsigned>(source.Number("connect.timeout", 10'000) / 1000 + 1));
  set(MYSQL_OPT_LOCAL_INFILE, 0U);
  set(MYSQL_OPT_MAX_ALLOWED_PACKET, size_t{1} << 30);
  mysql_options(handle, MYSQL_SET_CHARSET_NAME, "utf8mb4");
  const std::string mode = TlsModeOf(source);
  set(MYSQL_OPT_SSL_ENFORCE, static_cast<my_bool>(mode != "disabled"));
  set(MYSQL_OPT_SSL_VERIFY_SERVER_CERT, static_cast<my_bool>(mode.starts_with("verify")));
  for (const auto& [option, key] : {std::pair(MYSQL_OPT_SSL_CA, "jdbc.properties.sslca"),
                                    {MYSQL_OPT_SSL_CERT, "jdbc.properties.sslcert"},
                                    {MYSQL_OPT_SSL_KEY, "jdbc.properties.sslkey"}}) {
    if (source.Has(key) && mode != "disabled")
      mysql_options(handle, option, source.Text(key).c_str());
  }
  if (mysql_real_connect(handle, source.Text("hostname").c_str(), source.Text("username").c_str(),
                         source.Text("password").c_str(), nullptr, source.Number("port", 3306),
                         nullptr, 0) == nullptr)
    return Fail(Errc::kBusy, "MySQL: {}", mysql_error(handle));
  if (mode != "disabled" && mode != "preferred" && !mysql_get_ssl_cipher(handle))
    return Fail(Errc::kInvalidConfig, "MySQL offers no TLS, and the file requires it");
  if (connection->is_mariadb() || connection->version() < 80'000)
    return Fail(Errc::kUnsupported, "it takes MySQL 8.0 or later, not {}",
                mysql_get_server_info(handle));
  connection->stopper_.emplace(mysql_get_socket(handle), stop);
  TRY(connection->Run(kSession));
  return connection;
}

std::unexpected<Error> Connection::Failure() const {
  const char* text = mysql_error(handle_.get());
  return Fail(CodeOf(mysql_errno(handle_.get()), text), "MySQL: {}", text);
}

int64_t Connection::version() const {
  return static_cast<int64_t>(mysql_get_server_version(handle_.get()));
}
bool Connection::is_mariadb() const { return mariadb_connection(handle_.get()) != 0; }

Status Connection::Visit(const std::string& sql, const Visitor& visit) {
  MYSQL* handle = handle_.get();
  if (mysql_real_query(handle, sql.data(), sql.size()) != 0) return Failure();
  const std::unique_ptr<MYSQL_RES, decltype(&mysql_free_result)> result(mysql_use_result(handle),
                                                                        mysql_free_result);
  std::vector<std::string_view> texts(result ? mysql_num_fields(result.get()) : 0);
  while (char* const* row = result ? mysql_fetch_row(result.get()) : nullptr) {
    const unsigned long* lengths = mysql_fetch_lengths(result.get());
    for (size_t i = 0; i < texts.size(); ++i) texts[i] = {row[i], lengths[i]};
    // Otherwise the library would read all the rest.
    if (const Status visited = visit ? visit(texts) : Status(); !visited)
      return Interrupt(), visited;
  }
  return mysql_errno(handle) == 0 ? Status() : Failure();
}

Result<std::vector<Connection::Row>> Connection::Query(const std::string& sql) {
  std::vector<Row> rows;
  TRY(Visit(sql, [&](std::span<const std::string_view> texts) {
    Row& row = rows.emplace_back();
    for (const std::string_view text : texts)
      row.push_back(text.data() == nullptr ? std::nullopt : std::optional<std::string>(text));
    return Status();
  }));
  return rows;
}

Result<std::string> Connection::Text(const std::string& sql) {
  const std::vector<Row> rows = TRY(Query(sql));
  return rows.empty() ? "" : rows[0].at(0).value_or("");
}

Status Connection::Command(uint8_t command, std::string_view payload) {
  MYSQL* handle = handle_.get();
  if (handle->methods->db_command(handle, static_cast<enum_server_command>(command),
                                  payload.begin(), payload.size(), 1, nullptr) != 0)
    return Failure();
  return {};
}

Result<std::string_view> Connection::Packet() {
  const size_t size = mysql_net_read_packet(handle_.get());
  if (size == packet_error) return Failure();
  return std::string_view(reinterpret_cast<const char*>(handle_->net.read_pos), size);
}

}  // namespace freshet::cdc::mysql
