#include "cluster/enrolment.h"

#include <spdlog/spdlog.h>

#include <nlohmann/json.hpp>
#include <ranges>

#include "base/random.h"
#include "catalog/stored_value.h"
#include "cluster/etcd/history.h"
#include "cluster/etcd/store.h"
#include "table/local_store.h"

namespace freshet::cluster {
namespace {

constexpr uint32_t kEnrolmentVersion = 1;
constexpr auto kLastEpochKey = "last-epoch";
constexpr uint32_t kLastEpochVersion = 1;

// What a data folder knows of itself.
struct Enrolment {
  [[nodiscard]] MetaStore::Change Encode() const {
    std::string value = NewValue(kEnrolmentVersion);
    Put<ServerId>(value, server);
    PutSized(value, disk);
    PutSized(value, founder);
    return {LocalStore::kClusterKey, value};
  }

  ServerId server = 0;
  std::string disk;
  std::string founder;  // The disk that founded its cluster. Empty until etcd has said.
};

class Enroller {
 public:
  Enroller(const Settings& settings, Disk& disk, rocksdb::Env& env, const Clock& clock,
           Mirror& mirror, const CurrentLayout& layout)
      : settings_(settings),
        disk_(disk),
        env_(env),
        clock_(clock),
        mirror_(mirror),
        layout_(layout) {}

  Result<std::string> Run() {
    if (!TRY(OpenFolder())) own_ = {settings_.server_id, RandomHex(64)};
    if (own_.server != settings_.server_id)
      return Fail(Errc::kInvalidConfig, "{} is the data of server {}, but tablet-server.id is {}",
                  settings_.data_dir, own_.server, settings_.server_id);
    if (own_.founder.empty()) TRY(FoundOrJoin());
    const nlohmann::json founding = TRY(ReadFounding());
    if (founding.value("founder", "") != own_.founder)
      return Fail(Errc::kInvalidConfig,
                  "{} belongs to a cluster that this etcd does not have under the name '{}'; check "
                  "cluster.etcd.endpoints and cluster.name, or restore etcd",
                  settings_.data_dir, settings_.cluster_name);
    TRY(RaiseVersion());
    TRY(Register());
    return founding.value("secret", "");
  }

 private:
  // Returns whether it is enrolled.
  Result<bool> OpenFolder() {
    lock_ = TRY(LocalStore::LockFolder(settings_, disk_));
    meta_ = TRY(OpenRocksMetaStore(env_, settings_.data_dir + "/meta"));
    const auto found = TRY(meta_->Scan(LocalStore::kClusterKey));
    if (found.empty()) return false;
    TRY(ReadValue("the folder's place in its cluster", kEnrolmentVersion, found.front().second,
                  [&](ByteReader& in) {
                    own_ = {in.Get<ServerId>(), std::string(in.Sized()), std::string(in.Sized())};
                  }));
    return true;
  }

  // Empty if there is no cluster.
  [[nodiscard]] Result<nlohmann::json> ReadFounding() const {
    return ParseFounding(mirror_.Find(kFoundingKey).value);
  }

  // Long enough for the session of a server that has been killed to end.
  [[nodiscard]] Lease::Time NewDeadline() const {
    return std::chrono::steady_clock::now() + settings_.cluster_lease + std::chrono::seconds(5);
  }

  // Nodes of two versions never run together. Once this is stored, the earlier one cannot start.
  Status RaiseVersion() {
    for (const Lease::Time deadline = NewDeadline();; std::this_thread::sleep_for(Millis(20))) {
      const auto layout = layout_.Get();
      const Etcd::Entry stored = mirror_.Find(kFoundingKey);
      Json founding = TRY(ParseFounding(stored.value));
      if (founding["version"] == kClusterVersion) return {};
      if (!layout->members.empty()) {
        if (std::chrono::steady_clock::now() < deadline) continue;
        return Fail(Errc::kInUse,
                    "server {} runs an earlier version of Freshet; stop all nodes, and then start "
                    "them with this version",
                    layout->members.begin()->first);
      }
      founding["version"] = kClusterVersion;
      const Etcd::Transaction raising{{{.key = kFoundingKey, .revision = stored.modified}},
                                      {{kFoundingKey, founding.dump()}}};
      TRY(mirror_.Commit({&raising, 1}));
    }
  }

  Status FoundOrJoin() {
    const auto store = ShareWithNobody(*meta_);
    const auto catalog = TRY(Catalog::Open(*store, clock_, settings_));
    std::vector<MetaStore::Change> shared;
    for (const char* prefix : SharedStore::kPrefixes) {
      for (auto& [key, value] : TRY(meta_->Scan(prefix)))
        shared.emplace_back(std::move(key), std::move(value));
    }
    if (TRY(ReadFounding()).empty()) TRY(Found(*catalog, shared));
    own_.founder = TRY(ReadFounding()).value("founder", "");
    if (own_.founder != own_.disk &&
        (catalog->WasIssued(1) || !TRY(disk_.List(settings_.data_dir + "/log")).empty())) {
      TRY(meta_->Commit({{LocalStore::kClusterKey}}));
      return Fail(
          Errc::kInvalidConfig,
          "{} has tables of its own, so it can only be the first node of a new cluster; start it "
          "before the others, or give it an empty data.dir",
          settings_.data_dir);
    }
    for (MetaStore::Change& change : shared) change.value.reset();
    shared.push_back(own_.Encode());
    return meta_->Commit(shared);
  }

  Status Found(const Catalog& catalog, std::span<const MetaStore::Change> shared) {
    const nlohmann::json founding{
        {"version", kClusterVersion}, {"founder", own_.disk}, {"secret", RandomHex(64)}};
    Etcd::Transaction transaction = Replace(own_.server, Server{own_.disk, settings_.rack});
    transaction.conditions = {{kFoundingKey}};
    transaction.changes.emplace_back(kFoundingKey, founding.dump());
    for (const auto& [key, value] : shared)
      transaction.changes.emplace_back(std::string(EtcdStore::kPrefix) + key, value);
    Placement placement{.replicas = {own_.server}, .in_sync = {own_.server}};
    for (const auto& [key, value] : TRY(meta_->Scan(kLastEpochKey)))
      TRY(ReadValue("the last epoch", kLastEpochVersion, value,
                    [&](ByteReader& in) { placement.epoch = in.Get<int32_t>(); }));
    const auto place = [&](const BucketId& bucket) {
      placement.bucket = bucket;
      transaction.changes.append_range(Replace(placement).changes);
    };
    for (const Catalog::Owner& owner : catalog.AllOwners()) {
      std::ranges::for_each(owner.Buckets(), place);
    }
    place(CommitLogBucket(0));
    place(kMarkerBucket);
    // From here on the folder must not be used alone, as etcd may have its catalog.
    TRY(meta_->Commit({own_.Encode()}));
    const Result<bool> founded = mirror_.Commit({&transaction, 1});
    if (!founded && founded.error().code == Errc::kTooLarge)
      TRY(meta_->Commit({{LocalStore::kClusterKey}}));
    if (TRY(founded)) spdlog::info("founded the cluster '{}'", settings_.cluster_name);
    return mirror_.Await(TRY(mirror_.etcd().Get(kFoundingKey)).modified);
  }

  // A server that comes with another disk has lost its replicas, and must not be elected for them.
  Status Register() {
    for (const Lease::Time deadline = NewDeadline();; std::this_thread::sleep_for(Millis(20))) {
      const auto layout = layout_.Get();
      // After kill -9, that is this server's own last session.
      if (const Member* other = layout->FindMember(own_.server)) {
        if (std::chrono::steady_clock::now() < deadline) continue;
        return Fail(Errc::kInUse, "tablet-server.id {} is in use by the server at {}", own_.server,
                    other->peer);
      }
      Server server =
          layout->servers.contains(own_.server) ? layout->servers.at(own_.server) : Server();
      if (server.disk == own_.disk && server.rack == settings_.rack) return {};
      std::vector<Etcd::Transaction> transactions;
      for (const auto& placement : layout->placements | std::views::values) {
        if (server.disk == own_.disk) break;
        Placement without = *placement;
        std::erase(without.in_sync, own_.server);
        std::erase(without.departed, own_.server);
        if (without != *placement) transactions.push_back(Replace(without));
      }
      if (transactions.empty()) {
        server.disk = own_.disk;
        server.rack = settings_.rack;
        transactions.push_back(Replace(own_.server, server));
      }
      for (Etcd::Transaction& one : transactions)
        one.conditions.push_back(StillMember(own_.server, 0));
      TRY(mirror_.Commit(transactions));
    }
  }

  const Settings& settings_;
  Disk& disk_;
  rocksdb::Env& env_;
  const Clock& clock_;
  Mirror& mirror_;
  const CurrentLayout& layout_;
  std::shared_ptr<File> lock_;
  std::unique_ptr<MetaStore> meta_;
  Enrolment own_;
};

}  // namespace

MetaStore::Change FoundAfterEpoch(int32_t epoch) {
  std::string value = NewValue(kLastEpochVersion);
  Put<int32_t>(value, epoch);
  return {kLastEpochKey, value};
}

Result<bool> IsEnrolled(const Settings& settings, Disk& disk, rocksdb::Env& env) {
  const auto lock = TRY(LocalStore::LockFolder(settings, disk));
  const auto meta = TRY(OpenRocksMetaStore(env, settings.data_dir + "/meta"));
  return !TRY(meta->Scan(LocalStore::kClusterKey)).empty();
}

Result<std::string> Enrol(const Settings& settings, Disk& disk, rocksdb::Env& env,
                          const Clock& clock, Mirror& mirror, const CurrentLayout& layout) {
  return Enroller(settings, disk, env, clock, mirror, layout).Run();
}

}  // namespace freshet::cluster
