#include "cli/rpc_client.h"

#include "base/listener_settings.h"
#include "base/units.h"
#include "fluss.pb.h"
#include "wire/rpc_connection.h"

namespace freshet {
namespace {

using Message = google::protobuf::MessageLite;

constexpr std::chrono::seconds kConnectTime(10);

}  // namespace

class RpcClient::Connection {
 public:
  Connection(Address address, std::unique_ptr<ClientSocket> socket)
      : address_(std::move(address)), rpc_(std::move(socket)) {}

  [[nodiscard]] const Address& address() const { return address_; }

  Status Call(ApiKey key, const Message& request, Message& response, const Patience& patience) {
    const auto reply = rpc_.Call(key, 0, request.SerializeAsString(),
                                 std::chrono::steady_clock::now() + patience.time, patience.stop);
    if (!reply) return Fail(Errc::kIo, "no reply from {}: {}", address_, reply.error().message);
    pb::ErrorResponse error;
    if (!(reply->refused ? error : response).ParseFromString(reply->body))
      return Fail(Errc::kUnsupported, "{} does not answer as a Freshet server does", address_);
    if (!reply->refused) return {};
    return Fail(Errc::kUnsupported, "{} refused: {}", address_, error.error_message());
  }

 private:
  Address address_;
  RpcConnection rpc_;
};

RpcClient::RpcClient(Options options) : options_(std::move(options)) {}
RpcClient::~RpcClient() = default;

Result<std::unique_ptr<RpcClient::Connection>> RpcClient::Connect(const Patience& patience) const {
  Status status = Fail(Errc::kInvalidConfig, "no address is given");
  for (const Address& address : options_.addresses) {
    if (patience.stop.stop_requested())
      return Fail(Errc::kIo, "no reply from {}: it did not answer in time", address);
    auto socket = ClientSocket::Connect(
        address.host, address.port, options_.tls,
        std::chrono::steady_clock::now() + std::min(kConnectTime, patience.time));
    if (!socket) {
      const auto& [code, why] = socket.error();
      status =
          Fail(code == Errc::kTimedOut ? Errc::kIo : code, "no reply from {}: {}", address, why);
      continue;
    }
    auto connection = std::make_unique<Connection>(address, *std::move(socket));
    pb::ApiVersionsRequest hello;
    hello.set_client_name(options_.name);
    hello.set_client_version(FRESHET_VERSION);
    pb::ApiVersionsResponse versions;
    status = connection->Call(ApiKey::kApiVersions, hello, versions, patience);
    if (!status) continue;
    if (options_.user.empty()) return connection;
    pb::AuthenticateRequest login;
    login.set_mechanism("PLAIN");
    login.set_token('\0' + options_.user + '\0' + options_.password);
    pb::AuthenticateResponse welcome;
    TRY(connection->Call(ApiKey::kAuthenticate, login, welcome, patience));
    return connection;
  }
  return std::unexpected(status.error());
}

Result<std::string> RpcClient::FindHttpListener() {
  const Patience patience;
  const auto connection = TRY(Connect(patience));
  pb::DescribeSettingsResponse described;
  TRY(connection->Call(ApiKey::kDescribeSettings, pb::Empty(), described, patience));
  Properties settings{{"http.ssl.enabled", "false"}};
  for (const auto& setting : described.settings()) settings[setting.name()] = setting.value();
  if (!settings.contains("http.listener"))
    return Fail(Errc::kUnsupported, "{} is not a Freshet server", connection->address());
  const Address http{connection->address().host, TRY(ParseAddress(settings["http.listener"])).port};
  return fmt::format("{}://{}", TRY(ParseBoolean(settings["http.ssl.enabled"])) ? "https" : "http",
                     http);
}

Status RpcClient::Exchange(ApiKey key, const auto& request, auto& response,
                           const Patience& patience) {
  MutexLock lock(mutex_);
  std::unique_ptr<Connection> connection;
  if (!idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  lock.Unlock();
  if (!connection) connection = TRY(Connect(patience));
  const Status status = connection->Call(key, request, response, patience);
  lock.Relock();
  // The others are likely to be as dead as this one.
  if (!status) idle_.clear();
  TRY(status);
  idle_.push_back(std::move(connection));
  return {};
}

Result<TierMessage> RpcClient::Call(ApiKey key, const TierMessage& request,
                                    const Patience& patience) {
  pb::TierMessage sent;
  sent.set_json(request.json);
  pb::TierMessage received;
  TRY(Exchange(key, sent, received, patience));
  return TierMessage{std::move(*received.mutable_json()), std::move(*received.mutable_data())};
}

Result<RpcClient::Nodes> RpcClient::ListNodes(const Patience& patience) {
  pb::MetadataResponse metadata;
  TRY(Exchange(ApiKey::kGetMetadata, pb::MetadataRequest(), metadata, patience));
  // Each node names itself as the coordinator.
  Nodes nodes{.answering = metadata.coordinator().id()};
  for (const pb::ServerNode& node : metadata.tablet_servers())
    nodes.advertised[node.id()] = {node.host(), static_cast<uint16_t>(node.port())};
  return nodes;
}

}  // namespace freshet
