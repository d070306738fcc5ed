#include "simulation/network.h"

#include <deque>

namespace freshet::simulation {
namespace {

using namespace std::chrono_literals;

constexpr Time kGreetingTime = 2s;

}  // namespace

struct Network::Connection {
  // An empty one closes the connection.
  struct Packet {
    Time arrival;
    std::string bytes;
    size_t taken = 0;
  };

  std::array<ServerId, 2> servers;
  std::array<std::deque<Packet>, 2> inboxes;
  Time reset = kNever;
};

class Network::End final : public cluster::Channel {
 public:
  End(Network& network, std::shared_ptr<Connection> connection, size_t side,
      const std::stop_token& stop)
      : network_(network),
        connection_(std::move(connection)),
        side_(side),
        on_stop_(stop, [this] { Close(); }) {}
  ~End() override { Close(); }

  [[nodiscard]] ServerId peer() const override { return connection_->servers[1 - side_]; }

  [[nodiscard]] bool IsQuiet(Millis wait) const override { return !AwaitNews(Now() + wait); }

  Status Read(std::span<char> into) override {
    auto& inbox = connection_->inboxes[side_];
    while (!into.empty()) {
      if (!AwaitNews(timeout == kNever ? kNever : Now() + timeout))
        return Fail(Errc::kBusy, "it does not answer");
      if (IsBroken() || inbox.front().bytes.empty())
        return Fail(Errc::kBusy, "the connection was closed");
      Connection::Packet& packet = inbox.front();
      const size_t count = packet.bytes.copy(into.data(), into.size(), packet.taken);
      into = into.subspan(count);
      packet.taken += count;
      if (packet.taken == packet.bytes.size()) inbox.pop_front();
    }
    return {};
  }

  Status Write(std::string_view bytes, bool /*more*/) override {
    if (IsBroken()) return Fail(Errc::kBusy, "the connection was closed");
    Post(bytes);
    return {};
  }

  Time timeout = kNever;

 private:
  [[nodiscard]] bool IsBroken() const { return closed_ || connection_->reset <= Now(); }

  // Returns whether a read need no longer wait.
  [[nodiscard]] bool AwaitNews(Time deadline) const {
    const auto& inbox = connection_->inboxes[side_];
    while (!IsBroken()) {
      const bool coming = !inbox.empty() && network_.IsUp(connection_->servers[side_], peer());
      const Time arrival = coming ? inbox.front().arrival : kNever;
      if (arrival <= Now()) break;
      if (deadline <= Now()) return false;
      Wait(&inbox, std::min({arrival, deadline, connection_->reset}));
    }
    return true;
  }

  void Post(std::string_view bytes) {
    auto& inbox = connection_->inboxes[1 - side_];
    inbox.emplace_back(Now() + Latency() + Time(bytes.size()), std::string(bytes));
    if (inbox.size() == 1) Wake(&inbox);
  }

  void Close() {
    if (!std::exchange(closed_, true)) Post("");
    Wake(&connection_->inboxes[side_]);
  }

  Network& network_;
  const std::shared_ptr<Connection> connection_;
  const size_t side_;
  bool closed_ = false;
  std::stop_callback<std::function<void()>> on_stop_;
};

class Network::Dialer final : public cluster::Transport {
 public:
  Dialer(Network& network, ServerId self) : network_(network), self_(self) {}

  Result<std::unique_ptr<cluster::Channel>> Connect(ServerId to, const Address& /*address*/,
                                                    const cluster::Credentials& credentials,
                                                    const std::stop_token& stop) override {
    SleepFor(Latency());
    if (!network_.AwaitLink(self_, to, Now() + kGreetingTime))
      return Fail(Errc::kBusy, "it does not answer");
    const auto connection = std::make_shared<Connection>(std::array{self_, to});
    network_.connections_.remove_if([](const auto& one) { return one.expired(); });
    network_.connections_.push_back(connection);
    auto own = std::make_unique<End>(network_, connection, 0, stop);
    const auto greet = [&network = network_, connection](
                           const cluster::Credentials&,
                           const std::stop_token& its_stop) -> Result<std::unique_ptr<End>> {
      auto its = std::make_unique<End>(network, connection, 1, its_stop);
      TRY(its->Write("F", false));
      return its;
    };
    if (!network_.listeners_.at(to)(greet)) return Fail(Errc::kBusy, "Connection refused");
    own->timeout = kGreetingTime;
    std::array<char, 1> greeting{};
    TRY(own->Read(greeting));
    own->timeout = credentials.timeout;
    return own;
  }

 private:
  Network& network_;
  const ServerId self_;
};

std::unique_ptr<cluster::Transport> Network::TransportOf(ServerId server) {
  return std::make_unique<Dialer>(*this, server);
}

Time Network::Latency() { return Between(20us, OneIn(100) ? Time(30ms) : Time(500us)); }

bool Network::AwaitLink(ServerId one, ServerId other, Time deadline) {
  while (!IsUp(one, other) && Now() < deadline) Wait(this, deadline);
  return IsUp(one, other);
}

void Network::Mend(ServerId one, ServerId other) {
  cuts_.erase(cuts_.find(std::minmax(one, other)));
  Wake(this);
  for (const std::weak_ptr<Connection>& known : connections_) {
    if (const auto connection = known.lock()) {
      for (const auto& inbox : connection->inboxes) Wake(&inbox);
    }
  }
}

void Network::Reset(ServerId server, Time time) {
  for (const std::weak_ptr<Connection>& known : connections_) {
    const auto connection = known.lock();
    if (!connection || !std::ranges::contains(connection->servers, server)) continue;
    connection->reset = std::min(connection->reset, time);
    for (const auto& inbox : connection->inboxes) Wake(&inbox);
  }
}

}  // namespace freshet::simulation
