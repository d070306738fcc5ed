#pragma once

#include "base/mutex.h"
#include "cluster/topology.h"
#include "table/bucket_map.h"
#include "table/replication.h"

namespace freshet {

// Requests to any node, this one included, and the methods that answer them here. Thread-safe.
//
// A node that cannot be reached fails a request with kNotLeader, as one does that no longer has the
// role. The request may then have been carried out or not.
class Peers {
 public:
  // What a method keeps for the next request of the same session.
  using Held = std::shared_ptr<void>;
  using Method =
      std::function<Result<std::string>(std::string_view, Held&, const std::stop_token&)>;
  using Handler = std::function<Result<std::string>(std::string_view, const std::stop_token&)>;
  // Once it is gone, its method is no longer being called.
  using Serving = std::shared_ptr<const void>;
  using GoOn = PeerConnection::GoOn;
  struct Patience {
    Millis time{30'000};  // From the first failure.
    GoOn go_on;
  };

  // Requests to one node, one after the other. What they hold there goes with the session, or once
  // this node's lease ends. Not thread-safe.
  class Session {
   public:
    Session(Peers& peers, ServerId server);

    Result<std::string> AskBytes(std::string_view method, std::string request, const GoOn& go_on);
    // For protobuf's messages.
    template <typename Response>
    Result<Response> Ask(std::string_view method, const auto& request,
                         const GoOn& go_on = nullptr) {
      return Parse<Response>(TRY(AskBytes(method, request.SerializeAsString(), go_on)));
    }

   private:
    Peers& peers_;
    std::unique_ptr<PeerConnection> connection_;  // Null if the node is this one.
    Held held_;
  };

  // The arguments outlive it.
  Peers(Topology& topology, Storage& storage, BucketMap& buckets)
      : topology_(topology), storage_(storage), buckets_(buckets) {}

  [[nodiscard]] const Topology& topology() const { return topology_; }
  [[nodiscard]] ServerId self() const { return topology_.self(); }
  [[nodiscard]] ServerId OwnerOf(std::string_view job) const { return topology_.OwnerOf(job); }
  // Whether this node is to run that job, and holds a lease.
  [[nodiscard]] bool Owns(std::string_view job) const;
  [[nodiscard]] bool IsMember(ServerId server) const;

  // These answer the requests under that name.
  Serving Serve(const std::string& name, Handler handler);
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
  // The same for a member function of `service`.
  template <typename Service, typename Request, typename Response>
  Serving Offer(const std::string& name, Service& service,
                Status (Service::*method)(Request, Response&, Held&)) {
    return Offer<std::remove_cvref_t<Request>, Response>(name, std::bind_front(method, &service));
  }
  Result<std::string> Answer(std::string_view name, std::string_view request, Held& held);

  // It waits while the server is a member.
  Result<std::string> Ask(ServerId server, std::string_view method, std::string_view request,
                          const std::stop_token& stop);
  // The answers of those of the other members that give one within moments.
  std::map<ServerId, std::string> AskOthers(std::string_view method, std::string_view request);

  // Tries until it fails for another reason than a leader or replicas that are missing. Those end
  // as kBusy.
  Status Persist(const std::function<Status()>& attempt, const Patience& patience);
  Status Persist(const std::function<Status()>& attempt) { return Persist(attempt, Patience()); }
  template <typename Response>
  Result<Response> AskLeader(const BucketId& bucket, std::string_view method, const auto& request,
                             const Patience& patience) {
    Response response;
    TRY(Persist(
        [&]() -> Status {
          Session session(*this, TRY(LeaderOf(bucket)));
          response = TRY(session.Ask<Response>(method, request, patience.go_on));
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

  // Fails as the catalog does for a bucket that has been dropped.
  [[nodiscard]] Result<ServerId> LeaderOf(const BucketId& bucket) const;
  // Fails with kNotLeader if a bucket of the table has lost its leader.
  [[nodiscard]] Status CheckLed(TableId table) const;
  // This node's replica, if it has one.
  [[nodiscard]] Result<std::shared_ptr<Bucket>> FindReplica(const BucketId& id) const;
  // The same, if it leads.
  [[nodiscard]] Result<LedBucket> FindLed(const BucketId& id) const;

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

  // The sessions of other nodes that are being answered, or hold something.
  std::atomic<int> engaged = 0;

 private:
  struct Offered {
    Method method;
    std::stop_source stop;
    SharedMutex running;
  };

  Topology& topology_;
  Storage& storage_;
  BucketMap& buckets_;
  std::stop_source stop_;
  std::atomic<bool> hurried_ = false;
  Mutex mutex_;
  std::map<std::string, std::shared_ptr<Offered>, std::less<>> methods_ GUARDED_BY(mutex_);
};

// Whether it passes once a bucket has a leader and enough replicas again.
bool IsFailover(const Error& error);

}  // namespace freshet
