#include "cli/rpc_client.h"

#include "base/listener_settings.h"
#include "base/units.h"
#include "fluss.pb.h"

namespace freshet {
namespace {

using Message = google::protobuf::MessageLite;

constexpr std::chrono::seconds kConnectTime(10);
constexpr std::chrono::milliseconds kStopCheckInterval(100);

}  // namespace

class RpcClient::Connection {
 public:
  Connection(Address address, std::unique_ptr<ClientSocket> socket)
      : address_(std::move(address)), socket_(std::move(socket)) {}

  [[nodiscard]] const Address& address() const { return address_; }

  Status Call(ApiKey key, const Message& request, Message& response, const Patience& patience) {
    deadline_ = std::chrono::steady_clock::now() + patience.time;
    stop_ = patience.stop;
    std::string frame;
    RequestHeader{.frame_size = RequestHeader::kSize + request.ByteSizeLong(), .key = key}.Write(
        frame);
    const auto silent = [&](const Error& error) {
      return Fail(Errc::kIo, "no reply from {}: {}", address_, error.message).error();
    };
    TRY(Write(frame + request.SerializeAsString()).transform_error(silent));
    const ReplyHeader header =
        TRY(ReplyHeader::Parse(TRY(Read(ReplyHeader::kSize).transform_error(silent))));
    pb::ErrorResponse error;
    const bool failed = header.kind == ReplyHeader::Kind::kError;
    if (!(failed ? error : response)
             .ParseFromString(
                 TRY(Read(header.frame_size - ReplyHeader::kSize).transform_error(silent))))
      return Fail(Errc::kUnsupported, "{} does not answer as a Freshet server does", address_);
    if (failed) return Fail(Errc::kUnsupported, "{} refused: {}", address_, error.error_message());
    return {};
  }

 private:
  Status Await(short event) {
    while (!stop_.stop_requested()) {
      const auto until = std::min(deadline_, std::chrono::steady_clock::now() + kStopCheckInterval);
      if (Status ready = socket_->Await(event, until); ready || until == deadline_) return ready;
    }
    return Fail(Errc::kTimedOut, "it did not answer in time");
  }

  Status Write(std::string_view bytes) {
    while (!bytes.empty()) {
      const size_t count = TRY(socket_->Send(bytes, false));
      if (count == 0) TRY(Await(POLLOUT));
      bytes.remove_prefix(count);
    }
    return {};
  }

  Result<std::string> Read(size_t size) {
    std::string bytes(size, '\0');
    for (std::span<char> rest = bytes; !rest.empty();) {
      const size_t count = TRY(socket_->Receive(rest));
      if (count == 0) TRY(Await(POLLIN));
      rest = rest.subspan(count);
    }
    return bytes;
  }

  Address address_;
  std::unique_ptr<ClientSocket> socket_;
  ClientSocket::Deadline deadline_;
  std::stop_token stop_;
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
  std::unique_lock lock(mutex_);
  std::unique_ptr<Connection> connection;
  if (!idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  lock.unlock();
  if (!connection) connection = TRY(Connect(patience));
  const Status status = connection->Call(key, request, response, patience);
  lock.lock();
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
