#include "cli/rpc_client.h"

#include "base/listener_settings.h"
#include "base/units.h"
#include "fluss.pb.h"

namespace freshet {
namespace {

using Message = google::protobuf::MessageLite;

constexpr std::chrono::seconds kConnectTime(10);
// The start of a round may have to copy a whole bucket.
constexpr std::chrono::minutes kReplyTime(10);

}  // namespace

class RpcClient::Connection {
 public:
  Connection(Address address, std::unique_ptr<ClientSocket> socket)
      : address_(std::move(address)), socket_(std::move(socket)) {}

  [[nodiscard]] const Address& address() const { return address_; }

  Status Call(ApiKey key, const Message& request, Message& response) {
    deadline_ = std::chrono::steady_clock::now() + kReplyTime;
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
  Status Write(std::string_view bytes) {
    while (!bytes.empty()) {
      const size_t count = TRY(socket_->Send(bytes, false));
      if (count == 0) TRY(socket_->Await(POLLOUT, deadline_));
      bytes.remove_prefix(count);
    }
    return {};
  }

  Result<std::string> Read(size_t size) {
    std::string bytes(size, '\0');
    for (std::span<char> rest = bytes; !rest.empty();) {
      const size_t count = TRY(socket_->Receive(rest));
      if (count == 0) TRY(socket_->Await(POLLIN, deadline_));
      rest = rest.subspan(count);
    }
    return bytes;
  }

  Address address_;
  std::unique_ptr<ClientSocket> socket_;
  ClientSocket::Deadline deadline_;
};

RpcClient::RpcClient(Options options) : options_(std::move(options)) {}
RpcClient::~RpcClient() = default;

Result<std::unique_ptr<RpcClient::Connection>> RpcClient::Connect() const {
  Status status = Fail(Errc::kInvalidConfig, "no address is given");
  for (const Address& address : options_.addresses) {
    auto socket = ClientSocket::Connect(address.host, address.port, options_.tls,
                                        std::chrono::steady_clock::now() + kConnectTime);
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
    status = connection->Call(ApiKey::kApiVersions, hello, versions);
    if (!status) continue;
    if (options_.user.empty()) return connection;
    pb::AuthenticateRequest login;
    login.set_mechanism("PLAIN");
    login.set_token('\0' + options_.user + '\0' + options_.password);
    pb::AuthenticateResponse welcome;
    TRY(connection->Call(ApiKey::kAuthenticate, login, welcome));
    return connection;
  }
  return std::unexpected(status.error());
}

Result<std::string> RpcClient::FindHttpListener() {
  const auto connection = TRY(Connect());
  pb::DescribeSettingsResponse described;
  TRY(connection->Call(ApiKey::kDescribeSettings, pb::Empty(), described));
  Properties settings{{"http.ssl.enabled", "false"}};
  for (const auto& setting : described.settings()) settings[setting.name()] = setting.value();
  if (!settings.contains("http.listener"))
    return Fail(Errc::kUnsupported, "{} is not a Freshet server", connection->address());
  const Address http{connection->address().host, TRY(ParseAddress(settings["http.listener"])).port};
  return fmt::format("{}://{}", TRY(ParseBoolean(settings["http.ssl.enabled"])) ? "https" : "http",
                     http);
}

Result<TierMessage> RpcClient::Call(ApiKey key, const TierMessage& request) {
  std::unique_lock lock(mutex_);
  std::unique_ptr<Connection> connection;
  if (!idle_.empty()) {
    connection = std::move(idle_.back());
    idle_.pop_back();
  }
  lock.unlock();
  if (!connection) connection = TRY(Connect());
  pb::TierMessage sent;
  sent.set_json(request.json);
  pb::TierMessage received;
  const Status status = connection->Call(key, sent, received);
  lock.lock();
  // The others are likely to be as dead as this one.
  if (!status) idle_.clear();
  TRY(status);
  idle_.push_back(std::move(connection));
  return TierMessage{std::move(*received.mutable_json()), std::move(*received.mutable_data())};
}

}  // namespace freshet
