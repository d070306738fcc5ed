#include "cluster/etcd/client.h"

#include <absl/log/globals.h>
#include <grpcpp/grpcpp.h>

#include "base/mutex.h"
#include "base/settings_file.h"
#include "etcd/etcd.grpc.pb.h"

namespace freshet::cluster {
namespace {

namespace api = etcdserverpb;

constexpr Millis kCallTimeout{2000};
constexpr int64_t kPageSize = 2000;
// etcd takes 128 steps, summed over the widest of each level of nesting.
constexpr size_t kWidest = 30;
constexpr size_t kTransactionsAtOnce = 90;
constexpr size_t kMaxRequestBytes = 1'400'000;
constexpr size_t kMaxPemBytes = 1 << 20;

Result<std::shared_ptr<grpc::ChannelCredentials>> CredentialsFor(const EtcdSettings& settings) {
  if (!settings.tls) return grpc::InsecureChannelCredentials();
  grpc::SslCredentialsOptions options;
  for (const auto& [path, pem] : {std::pair(&settings.ca_file, &options.pem_root_certs),
                                  {&settings.certificate_file, &options.pem_cert_chain},
                                  {&settings.key_file, &options.pem_private_key}}) {
    if (!path->empty()) *pem = TRY(ReadSmallFile(*path, kMaxPemBytes));
  }
  if (options.pem_cert_chain.empty() != options.pem_private_key.empty())
    return Fail(Errc::kInvalidConfig, "cluster.etcd.ssl.cert-file and key-file need each other");
  return grpc::SslCredentials(options);
}

class GrpcEtcd final : public Etcd {
 public:
  GrpcEtcd(const Settings& settings, const std::shared_ptr<grpc::ChannelCredentials>& credentials)
      : addresses_(settings.etcd.endpoints),
        prefix_("/freshet/" + settings.cluster_name + "/"),
        after_("/freshet/" + settings.cluster_name + "0") {
    grpc::ChannelArguments arguments;
    arguments.SetMaxReceiveMessageSize(-1);
    arguments.SetInt(GRPC_ARG_ENABLE_HTTP_PROXY, 0);
    arguments.SetInt(GRPC_ARG_INITIAL_RECONNECT_BACKOFF_MS, 100);
    arguments.SetInt(GRPC_ARG_MAX_RECONNECT_BACKOFF_MS, 300);
    // Despite its name, this is how long an attempt to connect may take.
    arguments.SetInt(GRPC_ARG_MIN_RECONNECT_BACKOFF_MS, 2000);
    // etcd hangs up on a client that pings more often than each 5 s.
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIME_MS, 6000);
    arguments.SetInt(GRPC_ARG_KEEPALIVE_TIMEOUT_MS, 2000);
    for (const Address& address : addresses_)
      channels_.push_back(
          grpc::CreateCustomChannel("dns:///" + format_as(address), credentials, arguments));
  }

  Result<Snapshot> Load() override {
    api::RangeRequest request;
    request.set_key(prefix_);
    request.set_end(after_);
    request.set_limit(kPageSize);
    for (Snapshot snapshot;;) {
      const auto reply = TRY(Call<api::KV>(&api::KV::Stub::Range, request));
      if (snapshot.revision == 0) snapshot.revision = reply.header().revision();
      for (const api::Entry& entry : reply.entries())
        snapshot.entries.push_back(Read(entry, false));
      if (!reply.more()) return snapshot;
      request.set_revision(snapshot.revision);
      request.set_key(reply.entries().rbegin()->key() + '\0');
    }
  }

  Result<Entry> Get(const std::string& key) override {
    api::RangeRequest request;
    request.set_key(prefix_ + key);
    const auto reply = TRY(Call<api::KV>(&api::KV::Stub::Range, request));
    return reply.entries().empty() ? Entry{key} : Read(reply.entries(0), false);
  }

  Result<int64_t> Commit(std::span<const Transaction> transactions,
                         const Transaction& envelope) override {
    int64_t revision = 0;
    for (const auto some : transactions | std::views::chunk(kTransactionsAtOnce)) {
      api::Transaction request;
      Write(envelope, request);
      for (const Transaction& one : some) Write(one, *request.add_steps()->mutable_nested());
      if (request.ByteSizeLong() > kMaxRequestBytes)
        return Fail(Errc::kTooLarge, "one change of a cluster's metadata may have {} bytes, not {}",
                    kMaxRequestBytes, request.ByteSizeLong());
      const auto reply = TRY(Call<api::KV>(&api::KV::Stub::Txn, request));
      if (!reply.applied()) return Fail(Errc::kConflict, "etcd has changed meanwhile");
      if (std::ranges::any_of(reply.steps(),
                              [](const auto& step) { return step.nested().applied(); }))
        revision = reply.header().revision();
    }
    return revision;
  }

  Status Watch(int64_t after, const std::stop_token& stop,
               const std::function<Status(Snapshot)>& absorb) override {
    grpc::ClientContext context;
    const size_t endpoint = Prepare(context, std::nullopt);
    const std::stop_callback on_stop(stop, [&] { context.TryCancel(); });
    const std::stop_callback on_moving(MovingOn(endpoint), [&] { context.TryCancel(); });
    const auto stub = api::Watch::NewStub(channels_[endpoint]);
    const auto stream = stub->Watch(&context);
    api::WatchRequest request;
    request.mutable_start()->set_key(prefix_);
    request.mutable_start()->set_end(after_);
    request.mutable_start()->set_revision(after + 1);
    stream->Write(request);
    Status status;
    api::WatchReply reply;
    while (status && stream->Read(&reply) && !reply.cancelled() && reply.compacted() == 0) {
      Snapshot changes;
      for (const auto& event : reply.events()) {
        changes.entries.push_back(Read(event.entry(), event.removed()));
        changes.revision = event.entry().modified();
      }
      if (!changes.entries.empty()) status = absorb(std::move(changes));
    }
    context.TryCancel();
    const grpc::Status ended = stream->Finish();
    if (reply.compacted() > 0)
      return Fail(Errc::kOffsetOutOfRange, "etcd has compacted revision {}", after);
    return !status || ended.error_code() == grpc::CANCELLED ? status : Check(endpoint, ended);
  }

  Result<int64_t> Grant(Millis duration) override {
    api::GrantRequest request;
    request.set_seconds(std::chrono::ceil<std::chrono::seconds>(duration).count());
    return TRY(Call<api::Lease>(&api::Lease::Stub::LeaseGrant, request)).id();
  }

  Result<bool> Renew(int64_t lease, Millis timeout) override {
    grpc::ClientContext context;
    const size_t endpoint = Prepare(context, timeout);
    const auto stub = api::Lease::NewStub(channels_[endpoint]);
    const auto stream = stub->LeaseKeepAlive(&context);
    api::LeaseId request;
    request.set_id(lease);
    stream->WriteLast(request, {});
    api::LeaseReply reply;
    const bool answered = stream->Read(&reply);
    if (answered) context.TryCancel();
    const grpc::Status ended = stream->Finish();
    if (answered) return reply.seconds() > 0;
    TRY(Check(endpoint, ended));
    return Fail(Errc::kBusy, "etcd did not renew the lease");
  }

  Status Revoke(int64_t lease) override {
    api::LeaseId request;
    request.set_id(lease);
    TRY(Call<api::Lease>(&api::Lease::Stub::LeaseRevoke, request));
    return {};
  }

  Result<bool> IsFull() override {
    const auto reply =
        TRY(Call<api::Maintenance>(&api::Maintenance::Stub::Status, api::StatusRequest()));
    return std::ranges::any_of(reply.errors(),
                               [](const std::string& error) { return error.contains("NOSPACE"); });
  }

 private:
  [[nodiscard]] Entry Read(const api::Entry& entry, bool removed) const {
    return {entry.key().substr(prefix_.size()),
            removed ? std::nullopt : std::optional(entry.value()), entry.created(),
            entry.modified()};
  }

  void Write(const Transaction& transaction, api::Transaction& request) const {
    for (const auto& [key, field, revision] : transaction.conditions) {
      auto& comparison = *request.add_conditions();
      comparison.set_key(prefix_ + key);
      if (field == Condition::Field::kCreated) {
        comparison.set_field(api::Transaction::Comparison::CREATED);
        comparison.set_created(revision);
      } else {
        comparison.set_field(api::Transaction::Comparison::MODIFIED);
        const bool since = field == Condition::Field::kModifiedSince;
        if (since) comparison.set_result(api::Transaction::Comparison::GREATER);
        comparison.set_modified(since ? revision - 1 : revision);
      }
    }
    Write(transaction.changes, transaction.lease, request);
  }

  void Write(std::span<const MetaStore::Change> changes, int64_t lease,
             api::Transaction& request) const {
    if (changes.size() > kWidest) {
      const auto share = static_cast<ptrdiff_t>((changes.size() + kWidest - 1) / kWidest);
      for (const auto some : changes | std::views::chunk(share))
        Write(some, lease, *request.add_steps()->mutable_nested());
      return;
    }
    for (const auto& [key, value] : changes) {
      auto& step = *request.add_steps();
      if (value) {
        step.mutable_put()->set_key(prefix_ + key);
        step.mutable_put()->set_value(*value);
        step.mutable_put()->set_lease(lease);
      } else {
        step.mutable_removal()->set_key(prefix_ + key);
      }
    }
  }

  // Returns the endpoint to call.
  size_t Prepare(grpc::ClientContext& context, std::optional<Millis> timeout) {
    // A member that is cut off from the others then fails a call, and does not leave it waiting.
    context.AddMetadata("hasleader", "true");
    if (timeout) context.set_deadline(std::chrono::system_clock::now() + *timeout);
    const MutexLock lock(mutex_);
    return current_;
  }

  // It is stopped once calls no longer go to that endpoint.
  std::stop_token MovingOn(size_t endpoint) {
    const MutexLock lock(mutex_);
    if (endpoint == current_) return moving_on_.get_token();
    std::stop_source past;
    past.request_stop();
    return past.get_token();
  }

  Status Check(size_t endpoint, const grpc::Status& status) {
    if (status.ok()) return {};
    const grpc::StatusCode code = status.error_code();
    // Too many requests have the same code.
    if (code == grpc::RESOURCE_EXHAUSTED && status.error_message().contains("space exceeded"))
      return Fail(Errc::kDiskFull, "{}", kEtcdIsFull);
    const bool lasting = code == grpc::INVALID_ARGUMENT || code == grpc::PERMISSION_DENIED ||
                         code == grpc::UNAUTHENTICATED || code == grpc::UNIMPLEMENTED;
    if (const MutexLock lock(mutex_); endpoint == current_ && !lasting) {
      current_ = (current_ + 1) % channels_.size();
      std::exchange(moving_on_, {}).request_stop();
    }
    return Fail(lasting ? Errc::kUnsupported : Errc::kBusy, "etcd at {}: {}", addresses_[endpoint],
                status.error_message());
  }

  template <typename Service, typename Request, typename Reply>
  Result<Reply> Call(grpc::Status (Service::Stub::*method)(grpc::ClientContext*, const Request&,
                                                           Reply*),
                     const Request& request) {
    grpc::ClientContext context;
    const size_t endpoint = Prepare(context, kCallTimeout);
    Reply reply;
    TRY(Check(endpoint, std::invoke(method, Service::NewStub(channels_[endpoint]), &context,
                                    request, &reply)));
    return reply;
  }

  const std::vector<Address> addresses_;
  const std::string prefix_;
  const std::string after_;
  std::vector<std::shared_ptr<grpc::Channel>> channels_;

  Mutex mutex_;
  size_t current_ GUARDED_BY(mutex_) = 0;
  std::stop_source moving_on_ GUARDED_BY(mutex_);
};

}  // namespace

Result<std::unique_ptr<Etcd>> Etcd::Open(const Settings& settings) {
  // gRPC would log each failed attempt to connect, which the callers report once.
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kFatal);
  return std::make_unique<GrpcEtcd>(settings, TRY(CredentialsFor(settings.etcd)));
}

}  // namespace freshet::cluster

#if !defined(NDEBUG) || defined(ABSL_HAVE_THREAD_SANITIZER)
// Abseil's header expects this of its library, whose release build has it only inline, and empty.
void absl::Mutex::Dtor() {}
#endif
