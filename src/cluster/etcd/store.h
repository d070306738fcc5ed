#pragma once

#include "base/mutex.h"
#include "catalog/shared_store.h"
#include "cluster/etcd/mirror.h"
#include "cluster/layout.h"

namespace freshet::cluster {

// The shared store in etcd. A commit holds only if there has been none since its plan was made.
class EtcdStore final : public SharedStore {
 public:
  static constexpr std::string_view kPrefix = "shared/";

  // The references outlive it. `spread` waits until the other nodes have what this one has.
  EtcdStore(Mirror& mirror, const CurrentLayout& layout, std::function<void()> spread)
      : mirror_(mirror), layout_(layout), spread_(std::move(spread)) {}

  Result<Following> Follow(std::string prefix, Follower follower) override;
  Status Update(const std::function<Status(Changes&)>& plan, Reach reach) override;
  [[nodiscard]] int32_t CountServers() const override;

 private:
  enum class Outcome : uint8_t { kCommitted, kNothingToDo, kOvertaken };

  Result<Outcome> Attempt(const std::function<Status(Changes&)>& plan);

  Mirror& mirror_;
  const CurrentLayout& layout_;
  const std::function<void()> spread_;
  Mutex updating_;
};

}  // namespace freshet::cluster
