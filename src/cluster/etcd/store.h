#pragma once

#include "catalog/shared_store.h"
#include "cluster/etcd/mirror.h"
#include "cluster/layout.h"

namespace freshet::cluster {

// The shared store in etcd. A commit holds only if there has been none since its plan was made.
class EtcdStore final : public SharedStore {
 public:
  static constexpr std::string_view kPrefix = "shared/";

  // The arguments outlive it.
  EtcdStore(Mirror& mirror, const CurrentLayout& layout) : mirror_(mirror), layout_(layout) {}

  // `spread` waits until the other nodes have what this one has. Once this returns, an earlier one
  // is no longer called.
  void SetSpreader(std::function<void()> spread);

  Result<Following> Follow(std::string prefix, Follower follower) override;
  Status Update(const std::function<Status(Changes&)>& plan, Reach reach) override;
  [[nodiscard]] int32_t CountServers() const override;

 private:
  enum class Outcome : uint8_t { kCommitted, kNothingToDo, kOvertaken };

  Result<Outcome> Attempt(const std::function<Status(Changes&)>& plan);

  Mirror& mirror_;
  const CurrentLayout& layout_;
  std::mutex updating_;
  std::shared_mutex spreading_;
  std::function<void()> spread_;
};

}  // namespace freshet::cluster
