#pragma once

#include <google/protobuf/message_lite.h>

#include <shared_mutex>

#include "cluster/context.h"

namespace freshet::cluster {

// Requests to any node, this one included, and the methods that answer them here. Thread-safe.
//
// A node that cannot be reached fails a request with kNotLeader, as one does that no longer has the
// role. The request may then have been carried out or not.
class Calls final : public Peers {
 public:
  // What a method keeps for the next request of the same peer session.
  using Held = std::shared_ptr<void>;
  using Method =
      std::function<Result<std::string>(std::string_view, Held&, const std::stop_token&)>;
  // Fails once an answer is no longer worth waiting for. It may be null.
  using GoOn = std::function<Status()>;
  struct Patience {
    Millis time{30'000};  // From the first failure.
    GoOn go_on;
  };

  // Requests to one node, one after the other. What they hold there goes with it, or once this
  // node's session ends. Not thread-safe.
  class PeerSession {
   public:
    PeerSession(Calls& calls, ServerId server) : calls_(calls), server_(server) {}
    PeerSession(const PeerSession&) = delete;
    PeerSession& operator=(const PeerSession&) = delete;
    ~PeerSession();

    Result<std::string> AskBytes(std::string_view method, std::string request, const GoOn& go_on);
    template <typename Response>
    Result<Response> Ask(std::string_view method, const google::protobuf::MessageLite& request,
                         const GoOn& go_on = nullptr) {
      return Parse<Response>(TRY(AskBytes(method, request.SerializeAsString(), go_on)));
    }

   private:
    Calls& calls_;
    const ServerId server_;
    Held held_;  // If that is this node.
    std::unique_ptr<Channel> channel_;
    int64_t session_ = 0;
    bool holds_ = false;
    bool broken_ = false;
  };

  explicit Calls(const Context& context) : context(context) {}

  [[nodiscard]] int32_t OwnerOf(std::string_view job) const override;
  [[nodiscard]] bool Owns(std::string_view job) const override;
  [[nodiscard]] bool IsMember(int32_t server) const override;
  Serving Serve(const std::string& service, Handler handler) override;
  Result<std::string> Ask(int32_t server, std::string_view service, std::string_view request,
                          const std::stop_token& stop) override;
  std::map<int32_t, std::string> AskOthers(std::string_view service,
                                           std::string_view request) override;

  Serving Offer(const std::string& name, Method method);
  // For `Status method(const Request&, Response&, Held&)`.
  template <typename Request, typename Response>
  Serving Offer(const std::string& name, const auto& method) {
    return Offer(name, Method([method](std::string_view bytes, Held& held,
                                       const std::stop_token&) -> Result<std::string> {
                   Response response;
                   TRY(method(TRY(Parse<Request>(bytes)), response, held));
                   return response.SerializeAsString();
                 }));
  }
  Result<std::string> Answer(const std::string& name, std::string_view request, Held& held);

  // Tries until it fails for another reason than a leader or replicas that are missing. Those end
  // as kBusy.
  Status Persist(const std::function<Status()>& attempt, const Patience& patience);
  Status Persist(const std::function<Status()>& attempt) { return Persist(attempt, Patience()); }
  // Fails as the catalog does for a bucket that has been dropped.
  [[nodiscard]] Result<ServerId> LeaderOf(const BucketId& bucket) const;
  // Fails with kNotLeader if a bucket of the table has lost its leader.
  [[nodiscard]] Status CheckLed(TableId table) const;
  template <typename Response>
  Result<Response> AskLeader(const BucketId& bucket, std::string_view method,
                             const google::protobuf::MessageLite& request,
                             const Patience& patience) {
    Response response;
    TRY(Persist(
        [&]() -> Status {
          response = TRY(PeerSession(*this, TRY(LeaderOf(bucket)))
                             .Ask<Response>(method, request, patience.go_on));
          return {};
        },
        patience));
    return response;
  }
  // Persists until `ask` has succeeded for each bucket that is not dropped. It is given one
  // leader's at a time, on several threads.
  using LeaderAsker = std::function<Status(ServerId, const std::vector<BucketId>&)>;
  Status AtLeaders(std::span<const BucketId> buckets, const LeaderAsker& ask,
                   const Patience& patience);

  // This node's replica, if it has one.
  [[nodiscard]] Result<std::shared_ptr<Bucket>> FindReplica(const BucketId& id) const;
  // The same, if it leads.
  [[nodiscard]] Result<std::shared_ptr<Bucket>> FindLed(const BucketId& id) const;

  // For a node that is stopping: from now on it persists only for a moment.
  void Hurry() { hurried_ = true; }
  // Waits a while for other nodes to let go of what they hold here, and then fails all calls.
  void Stop();
  [[nodiscard]] std::stop_token stop() const { return stop_.get_token(); }

  template <typename Message>
  static Result<Message> Parse(std::string_view bytes) {
    if (Message message; message.ParseFromString(bytes)) return message;
    return Fail(Errc::kMalformed, "a message between nodes is malformed");
  }

  const Context& context;
  // The peer sessions of other nodes that are being answered, or hold something.
  std::atomic<int> engaged = 0;

 private:
  struct Offered {
    Method method;
    std::stop_source stop;
    std::shared_mutex running;
  };

  std::stop_source stop_;
  std::atomic<bool> hurried_ = false;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Offered>, std::less<>> methods_;
  // By the server, with the session that each was made in.
  std::map<ServerId, std::vector<std::pair<int64_t, std::unique_ptr<Channel>>>> idle_;
};

}  // namespace freshet::cluster
