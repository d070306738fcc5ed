#include "server/connection.h"

#include <sys/sendfile.h>
#include <sys/socket.h>

#include <array>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>
#include <deque>

#include "base/bytes.h"
#include "cluster/cluster.h"
#include "cluster/peer/tcp.h"
#include "server/apis.h"
#include "server/calls.h"

namespace freshet {
namespace {

namespace asio = boost::asio;
using asio::ip::tcp;
using namespace std::chrono_literals;
using SteadyClock = std::chrono::steady_clock;

constexpr size_t kReadSize = 1 << 20;
constexpr size_t kSmallFrameBytes = 64 << 10;    // All that a client may send unauthenticated.
constexpr size_t kMaxQueryFrameBytes = 4 << 20;  // Of any request but a write.
constexpr uint64_t kMaxQueuedBytes = 4 << 20;
constexpr int kMaxInFlight = 1024;
constexpr int kReadsPerTurn = 8;
// While memory is short, a client that holds some and does nothing for this long is cut off.
constexpr auto kStallTime = 2s;

bool IsWrite(ApiKey key) { return key == ApiKey::kProduceLog || key == ApiKey::kPutKv; }
bool ReadsRows(ApiKey key) {
  using enum ApiKey;
  return key == kFetchLog || key == kLookup || key == kPrefixLookup || key == kLimitScan ||
         key == kScanKv;
}
bool WouldBlock() { return errno == EAGAIN || errno == EINTR; }

// Requests start in the order in which they arrive. One that must wait for memory holds up those
// behind it, and the socket is not read meanwhile, which is what slows a client down.
class Connection final : public Session, public std::enable_shared_from_this<Connection> {
 public:
  Connection(Accepted& client, Service& service, SlowWorkThreads& threads)
      : executor_(client.socket.get_executor()),
        socket_(std::move(client.socket)),
        pending_(std::move(client.pending)),
        service_(service),
        threads_(threads),
        retry_(executor_),
        watchdog_(executor_),
        received_charge_(service.requests),
        queued_charge_(service.replies) {
    ++service_.connections;
  }
  ~Connection() override {
    pending_->BeforeClose(socket_.native_handle());
    --service_.connections;
  }

  void Start() {
    Post([this] { Watch(); });
  }

  void Post(Task task) override {
    if (pumping == this) {
      task();
      return;
    }
    asio::post(executor_, [self = shared_from_this(), task = std::move(task)]() mutable {
      if (!self->socket_.is_open()) return;
      task();
      self->Pump();
    });
  }

  void Defer(Task task) override {
    Post([this, task = std::move(task)]() mutable { deferred_.push_back(std::move(task)); });
  }

  int64_t StartTimer(Millis delay, Task task) override {
    const int64_t id = next_timer_++;
    asio::steady_timer& timer =
        timers_.try_emplace(id, asio::steady_timer(executor_, delay), std::move(task))
            .first->second.first;
    timer.async_wait([self = shared_from_this(), id](auto /*error*/) {
      if (auto due = self->timers_.extract(id)) {
        self->deferred_.push_back(std::move(due.mapped().second));
        self->Pump();
      }
    });
    return id;
  }

  void CancelTimer(int64_t timer) override { timers_.erase(timer); }

  // The catalog's changes take effect in order with the requests around them.
  void RunBlocking(Task task) override { RunOn(threads_.blocking, std::move(task)); }
  void RunOnMetadata(Task task) override { RunOn(threads_.metadata, std::move(task)); }
  void RunHashing(Task task) override { RunOn(threads_.hashing, std::move(task)); }

  void Send(int32_t request_id, Reply reply) override {
    --in_flight_;
    NoteLogin();
    if (queued_.empty()) last_sent_ = SteadyClock::now();
    for (Reply::Piece& piece : std::move(reply).Finish(request_id)) {
      queued_bytes_ += piece.end - piece.begin;
      queued_charge_.Set(queued_charge_.bytes() + Footprint(piece));
      queued_.push_back(std::move(piece));
    }
  }

  bool lacks_tls = false;

 private:
  enum class Need : uint8_t { kBytes, kMemory, kOwnProgress, kClose };

  struct Closer {
    void operator()(Connection* connection) const { connection->Close(); }
    std::shared_ptr<Connection> keep;
  };

  static int64_t Footprint(const Reply::Piece& piece) {
    return static_cast<int64_t>(sizeof(piece) + piece.bytes.capacity());
  }

  // From its login, or its first request where it needs none, a client cannot be evicted.
  void NoteLogin() {
    if (authenticated && !lacks_tls && !admitted_) admitted_ = pending_->Admit();
  }

  // Later requests wait for the task. An evicted connection's is skipped, as nobody gets its reply.
  void RunOn(asio::thread_pool& pool, Task task) {
    blocked_ = true;
    asio::post(pool, [self = shared_from_this(), task = std::move(task)]() mutable {
      if (!self->pending_->evicted()) task();
      self->Post([raw = self.get()] { raw->blocked_ = false; });
    });
  }

  // Does all that can be done now, and arranges to be called when there is more.
  void Pump() {
    if (!socket_.is_open()) return;
    pumping = this;
    const Need need = Work();
    pumping = nullptr;
    if (need == Need::kClose) {
      Close();
      return;
    }
    if (!queued_.empty()) Await(tcp::socket::wait_write, awaiting_write_);
    if (need == Need::kBytes) Await(tcp::socket::wait_read, awaiting_read_);
    const bool short_of_memory = need == Need::kMemory || !deferred_.empty();
    if (short_of_memory && queued_.empty() && !std::exchange(retrying_, true)) {
      retry_.expires_after(2ms);
      retry_.async_wait([self = shared_from_this()](auto /*error*/) {
        self->retrying_ = false;
        self->Pump();
      });
    }
  }

  Need Work() {
    for (int reads = 0;;) {
      RunDeferred();
      std::string_view rest = received_;
      Need need = Process(rest);
      Keep(rest);
      if (need == Need::kBytes && !awaiting_read_ && reads < kReadsPerTurn) {
        const auto [next, drained] = Receive();
        need = next;
        reads = drained ? kReadsPerTurn : reads + 1;
      }
      RunDeferred();
      const bool was_full = !HasRoomForReply();
      const bool held_back = !queued_.empty() && (need == Need::kMemory || !deferred_.empty());
      if (need == Need::kClose || !Flush()) return Need::kClose;
      if ((was_full && HasRoomForReply()) || (held_back && queued_.empty())) continue;
      if (need == Need::kOwnProgress && MayStart()) continue;
      if (need != Need::kBytes || awaiting_read_ || reads == kReadsPerTurn) return need;
    }
  }

  void Await(tcp::socket::wait_type event, bool& awaiting) {
    if (std::exchange(awaiting, true)) return;
    socket_.async_wait(event, [self = shared_from_this(), &awaiting](auto /*error*/) {
      awaiting = false;
      self->Pump();
    });
  }

  [[nodiscard]] bool HasRoomForReply() const { return queued_bytes_ < kMaxQueuedBytes; }
  [[nodiscard]] bool MayStart() const {
    return HasRoomForReply() && !blocked_ && in_flight_ < kMaxInFlight && !service_.stopping;
  }

  // While memory is short, a client must take the replies that it has before it gets more, and rows
  // wait until some is free. So clients that do not read hold up no one's writes.
  [[nodiscard]] bool HasMemoryFor(ApiKey key) const {
    const MemoryPool& pool = service_.replies;
    if (pool.HasRoomFor(pool.limit() / 2)) return true;
    return queued_.empty() && (!ReadsRows(key) || pool.HasRoomFor(0));
  }

  void RunDeferred() {
    while (!deferred_.empty() && HasRoomForReply() && HasMemoryFor(ApiKey::kFetchLog)) {
      Task task = std::move(deferred_.front());
      deferred_.pop_front();
      task();
    }
  }

  // Starts the whole requests at the front of `bytes`, and says what the next one needs.
  Need Process(std::string_view& bytes) {
    while (true) {
      const size_t skipped = std::min(to_skip_, bytes.size());
      bytes.remove_prefix(skipped);
      to_skip_ -= skipped;
      if (!MayStart()) return Need::kOwnProgress;
      if (bytes.size() < RequestHeader::kSize) return Need::kBytes;
      const Result<RequestHeader> header = RequestHeader::Parse(bytes);
      if (!header) return Need::kClose;
      if (const Status fits = Admit(*header); !fits) {
        ++in_flight_;
        Send(header->id, Reply(fits.error()));
        to_skip_ = header->frame_size;
        continue;
      }
      if (bytes.size() < header->frame_size) return Need::kBytes;
      if (header->key == ApiKey::kPeer && service_.cluster) return HandToCluster();
      if (!HasMemoryFor(header->key)) return Need::kMemory;
      const std::string_view body =
          bytes.substr(RequestHeader::kSize, header->frame_size - RequestHeader::kSize);
      if (header->key == ApiKey::kPutKv && calls::UpsertsMustWait(service_.node, body))
        return Need::kMemory;
      NoteLogin();
      ++in_flight_;
      Dispatch({&service_, shared_from_this(), *header}, body);
      bytes.remove_prefix(header->frame_size);
    }
  }

  // The other side sends nothing more until the cluster has answered, and then proves who it is.
  Need HandToCluster() {
    boost::system::error_code error;
    if (socket_.non_blocking(false, error)) return Need::kClose;
    pending_->BeforeClose(socket_.native_handle());
    const int descriptor = socket_.release(error);
    if (!error) service_.cluster->AcceptPeer(cluster::IncomingOverTcp(descriptor));
    return Need::kClose;
  }

  [[nodiscard]] Status Admit(const RequestHeader& header) const {
    // Other nodes bring their own encryption.
    if (lacks_tls && (header.key != ApiKey::kPeer || !service_.cluster))
      return Fail(Errc::kUnauthenticated, "the listener {} needs TLS", listener);
    if (!authenticated && header.frame_size > kSmallFrameBytes) {
      return Fail(Errc::kUnauthenticated, "this listener needs SASL/PLAIN authentication first");
    }
    const uint64_t configured = service_.settings().max_request_bytes;
    const uint64_t limit =
        IsWrite(header.key) ? configured : std::min(configured, kMaxQueryFrameBytes);
    if (header.frame_size <= limit) return {};
    return Fail(Errc::kTooLarge, "the request has {} bytes; the limit is {}{}", header.frame_size,
                limit, limit == configured ? " (netty.server.max-request-size)" : "");
  }

  // Makes `rest` all that has been received and not yet started.
  void Keep(std::string_view rest) {
    if (rest.data() != received_.data() || rest.size() != received_.size()) {
      std::string(rest).swap(received_);
      if (std::exchange(overdrawn_, false)) service_.overdraft_taken = false;
    }
    received_charge_.Set(std::ssize(received_));
  }

  // Reads once and starts what it can. Also returns whether the socket had no more.
  std::pair<Need, bool> Receive() {
    // Whole frames are served from a buffer that the thread's connections share. Only the end of a
    // frame that has begun goes to the connection's own.
    thread_local std::vector<char> shared(kReadSize);
    std::span<char> into = shared;
    const size_t before = received_.size();
    if (before > 0) {
      const size_t whole = before < RequestHeader::kSize
                               ? RequestHeader::kSize
                               : RequestHeader::Parse(received_)->frame_size;
      if (whole > kSmallFrameBytes && !service_.requests.HasRoomFor(kReadSize) && !overdrawn_) {
        overdrawn_ = !service_.overdraft_taken.exchange(true);
        if (!overdrawn_) return {Need::kMemory, true};
      }
      received_.reserve(whole);
      const size_t wanted = std::min(whole - before, kReadSize);
      into = {Extend(received_, wanted), wanted};
    } else if (!authenticated || !service_.requests.HasRoomFor(kReadSize)) {
      into = into.first(kSmallFrameBytes);
    }
    const ssize_t count = recv(socket_.native_handle(), into.data(), into.size(), 0);
    if (count == 0 || (count < 0 && !WouldBlock())) return {Need::kClose, true};
    const size_t size = std::max<ssize_t>(count, 0);
    if (size > 0) last_received_ = SteadyClock::now();
    if (before > 0) received_.resize(before + size);

    std::string_view rest = before > 0 ? received_ : std::string_view(into.data(), size);
    const Need need = Process(rest);
    Keep(rest);
    return {need, size < into.size()};
  }

  // Sends until the socket is full. False if it has failed.
  bool Flush() {
    while (!queued_.empty()) {
      const ssize_t count = queued_.front().file ? SendFile() : SendMemory();
      if (count <= 0) return count < 0 && WouldBlock();
      last_sent_ = SteadyClock::now();
      queued_bytes_ -= count;
      for (uint64_t left = count; left > 0;) {
        Reply::Piece& piece = queued_.front();
        const uint64_t sent = std::min(left, piece.end - piece.begin);
        left -= sent;
        piece.begin += sent;
        if (piece.begin < piece.end) break;
        queued_charge_.Set(queued_charge_.bytes() - Footprint(piece));
        queued_.pop_front();
      }
    }
    return true;
  }

  ssize_t SendFile() {
    const Reply::Piece& piece = queued_.front();
    auto position = static_cast<off_t>(piece.begin);
    return sendfile(socket_.native_handle(), piece.file->descriptor(), &position,
                    piece.end - piece.begin);
  }

  ssize_t SendMemory() {
    std::array<iovec, 64> vectors;
    size_t count = 0;
    for (; count < std::min(vectors.size(), queued_.size()) && !queued_[count].file; ++count) {
      Reply::Piece& piece = queued_[count];
      vectors[count] = {&piece.bytes[piece.begin], piece.end - piece.begin};
    }
    const msghdr message{.msg_iov = vectors.data(), .msg_iovlen = count};
    return sendmsg(socket_.native_handle(), &message,
                   MSG_NOSIGNAL | (count < queued_.size() ? MSG_MORE : 0));
  }

  void Watch() {
    watchdog_.expires_after(1s);
    // If the server stops first, the wait is destroyed without running, and that closes too.
    std::unique_ptr<Connection, Closer> closer(this, {shared_from_this()});
    watchdog_.async_wait([closer = std::move(closer)](auto /*error*/) mutable {
      if (closer->socket_.is_open() && !closer->IsAbandoned()) closer.release()->Watch();
    });
  }

  [[nodiscard]] bool IsAbandoned() const {
    const auto now = SteadyClock::now();
    const Millis max_idle = service_.settings().max_idle_time;
    const auto since = [&](SteadyClock::time_point then) {
      return std::chrono::floor<Millis>(now - then);
    };
    if (!queued_.empty()) {
      const bool hoarding = std::cmp_greater(queued_charge_.bytes(), kSmallFrameBytes) &&
                            !service_.replies.HasRoomFor(0);
      return since(last_sent_) > (hoarding ? std::min<Millis>(kStallTime, max_idle) : max_idle);
    }
    if (!awaiting_read_) return false;
    if ((overdrawn_ || received_.size() > kSmallFrameBytes) &&
        !service_.requests.HasRoomFor(kReadSize) && since(last_received_) > kStallTime) {
      return true;
    }
    return in_flight_ == 0 && since(std::max(last_sent_, last_received_)) > max_idle;
  }

  void Close() {
    boost::system::error_code ignored;
    pending_->BeforeClose(socket_.native_handle());
    std::ignore = socket_.close(ignored);
    retry_.cancel();
    watchdog_.cancel();
    // These hold calls, which hold the connection.
    timers_.clear();
    deferred_.clear();
    queued_.clear();
    queued_charge_.Set(0);
    Keep({});
  }

  static inline thread_local const Connection* pumping = nullptr;

  const tcp::socket::executor_type executor_;
  tcp::socket socket_;
  const std::shared_ptr<PendingConnections::Entry> pending_;
  bool admitted_ = false;
  Service& service_;
  SlowWorkThreads& threads_;

  asio::steady_timer retry_;
  asio::steady_timer watchdog_;
  std::map<int64_t, std::pair<asio::steady_timer, Task>> timers_;
  int64_t next_timer_ = 0;
  std::deque<Task> deferred_;
  bool awaiting_read_ = false;
  bool awaiting_write_ = false;
  bool retrying_ = false;
  bool blocked_ = false;
  int in_flight_ = 0;

  std::string received_;
  size_t to_skip_ = 0;  // What is left of a frame that was refused for its size.
  MemoryCharge received_charge_;
  bool overdrawn_ = false;
  SteadyClock::time_point last_received_ = SteadyClock::now();

  std::deque<Reply::Piece> queued_;
  uint64_t queued_bytes_ = 0;
  MemoryCharge queued_charge_;
  SteadyClock::time_point last_sent_ = last_received_;
};

}  // namespace

void ServeConnection(Accepted client, const Listener& listener, Service& service,
                     SlowWorkThreads& threads) {
  boost::system::error_code error;
  auto& [socket, remote, local, lacks_tls, pending] = client;
  if (socket.non_blocking(true, error)) return;

  const auto connection = std::make_shared<Connection>(client, service, threads);
  connection->listener = listener.name;
  connection->lacks_tls = lacks_tls;
  connection->sasl = listener.sasl;
  connection->identity = {.host = remote.address().to_string(), .trusted = listener.trusted};
  connection->authenticated = !listener.sasl;
  connection->advertised = listener.advertised.value_or(Address{listener.bind.host, local.port()});
  // A listener on every interface is reached at the one that the client came by.
  if (asio::ip::make_address(connection->advertised.host, error).is_unspecified() && !error) {
    connection->advertised.host = local.address().to_string();
  }
  connection->Start();
}

}  // namespace freshet
