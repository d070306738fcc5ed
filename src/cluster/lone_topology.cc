#include "cluster/topology.h"
#include "table/internal_buckets.h"

namespace freshet {
namespace {

class NoConnection final : public PeerConnection {
 public:
  Result<std::string> Ask(std::string_view /*method*/, std::string /*request*/,
                          const GoOn& /*go_on*/) override {
    return Fail(Errc::kNotLeader, "this server is in no cluster");
  }
};

class LoneTopology final : public Topology {
 public:
  explicit LoneTopology(ServerId self) : self_(self) {}

  [[nodiscard]] ServerId self() const override { return self_; }
  [[nodiscard]] Servers Members() const override { return {self_}; }
  [[nodiscard]] bool IsAnyDown() const override { return false; }
  [[nodiscard]] Status CheckMember() const override { return {}; }
  [[nodiscard]] ServerId OwnerOf(std::string_view /*job*/) const override { return self_; }

  [[nodiscard]] Replicas ReplicasOf(StorageId /*bucket*/) const override {
    return {.leader = self_, .in_sync = {self_}, .here = true};
  }
  [[nodiscard]] std::vector<BucketId> Leaderless(TableId /*table*/) const override { return {}; }
  [[nodiscard]] std::vector<BucketId> CommitLogs() const override { return {CommitLogBucket(0)}; }

  std::unique_ptr<PeerConnection> Connect(ServerId /*server*/, std::stop_token /*stop*/) override {
    return std::make_unique<NoConnection>();
  }

 private:
  const ServerId self_;
};

}  // namespace

std::unique_ptr<Topology> MakeLoneTopology(ServerId self) {
  return std::make_unique<LoneTopology>(self);
}

}  // namespace freshet
