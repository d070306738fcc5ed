#include "cluster/peer/peer_server.h"

#include "cluster/peer/intake.h"

namespace freshet::cluster {
namespace {

constexpr int kMaxUnproven = 64;
constexpr size_t kMaxKeptBuffer = 8 << 20;

// One connection's calls, and what its present peer session holds.
class Conversation {
 public:
  Conversation(const Context& context, Channel& channel) : context_(context), channel_(channel) {}
  Conversation(const Conversation&) = delete;
  Conversation& operator=(const Conversation&) = delete;
  ~Conversation() { LetGo(); }

  // A caller that has been paused must not hold up the others.
  Status AwaitRequest() {
    if (!held_) return {};
    return channel_.Await([&]() -> Status {
      const auto layout = context_.layout.Get();
      const Member* caller = layout->FindMember(channel_.peer());
      if (caller && caller->session == session_) return {};
      return Fail(Errc::kCancelled, "the caller's session has ended");
    });
  }

  Status Answer(const pb::Request::Call& call) {
    if (call.checksum() != Crc32c(call.body()))
      return Fail(Errc::kChecksumMismatch, "a call has changed on the way");
    session_ = call.session();
    if (!std::exchange(engaged_, true)) ++context_.peers.engaged;
    Result<std::string> outcome = context_.peers.Answer(call.method(), call.body(), held_);
    pb::Response response;
    pb::Response::Answer& answer = *response.mutable_answer();
    if (!outcome) answer.set_error(std::to_underlying(outcome.error().code));
    answer.set_body(outcome ? *std::move(outcome) : outcome.error().message);
    answer.set_checksum(Crc32c(answer.body()));
    answer.set_revision(context_.mirror.newest());
    answer.set_holds(held_ != nullptr);
    TRY(channel_.Send(response));
    if (!held_) LetGo();
    return {};
  }

  void LetGo() {
    held_.reset();
    if (std::exchange(engaged_, false)) --context_.peers.engaged;
  }

 private:
  const Context& context_;
  Channel& channel_;
  Peers::Held held_;
  int64_t session_ = 0;
  bool engaged_ = false;
};

}  // namespace

Status PeerServer::Serve(Channel& channel, const std::stop_token& stop) {
  Conversation conversation(context_, channel);
  for (std::string buffer;;) {
    TRY(conversation.AwaitRequest());
    pb::Request request;
    TRY(channel.Receive(request));
    TRY(context_.mirror.Await(request.revision()));
    if (request.settle()) settle_(request.revision());
    if (request.let_go()) {
      conversation.LetGo();
    } else {
      TRY(request.has_call() ? conversation.Answer(request.call())
                             : TakeIn(context_, channel, request, buffer, stop));
    }
    if (buffer.capacity() > kMaxKeptBuffer) std::string().swap(buffer);
  }
}

void PeerServer::Accept(Incoming incoming) {
  const MutexLock lock(mutex_);
  served_.remove_if([](const Served& served) { return served.done.load(); });
  // The oldest stranger makes room, so that slow ones cannot keep the other nodes out.
  if (std::ranges::count_if(served_, &Served::unproven) >= kMaxUnproven) {
    const auto oldest = std::ranges::find_if(served_, &Served::unproven);
    if (oldest != served_.end() && oldest->unproven.exchange(false)) oldest->thread.request_stop();
  }
  Served& served = served_.emplace_back();
  const auto serve = [this, greet = std::move(incoming),
                      &served](const std::stop_token& stop) -> Status {
    Result<std::unique_ptr<Channel>> accepted = greet(context_.credentials, stop);
    served.unproven = false;
    return Serve(*TRY(std::move(accepted)), stop);
  };
  served.thread = std::jthread([serve, &served](const std::stop_token& stop) {
    // The other side reports why it has ended.
    std::ignore = serve(stop);
    served.done = true;
  });
}

}  // namespace freshet::cluster
