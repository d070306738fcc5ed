#pragma once

#include <array>
#include <functional>
#include <memory>
#include <span>

#include "catalog/meta_store.h"

namespace freshet {

// The metadata that all of a cluster's nodes have. Whoever needs some of it keeps a copy in memory,
// which it changes only as a follower. Thread-safe.
class SharedStore {
 public:
  using Changes = std::vector<MetaStore::Change>;
  // Gets the outcome of one or more commits, in no order. It must not wait for anything.
  using Follower = std::function<Status(std::span<const MetaStore::Change>)>;
  // Once it is gone, its follower is no longer called.
  using Following = std::shared_ptr<const void>;
  // Whose followers have a change by the time that Update() returns.
  enum class Reach : uint8_t { kAllNodes, kThisNode };

  // What a single node keeps under these in its own store becomes the cluster's.
  static constexpr std::array kPrefixes{"catalog/", "crash/",    "grant/",    "job-status/",
                                        "ledger/",  "load-job/", "pipeline/", "restored/",
                                        "rollup/",  "settings",  "stream/",   "tiering/"};

  static bool IsShared(std::string_view key);

  virtual ~SharedStore() = default;

  // Gives `follower` what there is under `prefix`, and from then on each change.
  virtual Result<Following> Follow(std::string prefix, Follower follower) = 0;
  // What there is under `prefix`, as far as this node has heard.
  Result<MetaStore::Entries> Scan(std::string prefix);
  // Commits the changes that `plan` makes from the followers' copies, as MetaStore::Commit() does,
  // with no other commit in between. `plan` may be called again.
  virtual Status Update(const std::function<Status(Changes&)>& plan,
                        Reach reach = Reach::kAllNodes) = 0;
  // The same for changes that rest on nothing.
  Status Commit(const Changes& given, Reach reach = Reach::kAllNodes) {
    return Update([&](Changes& changes) { return changes = given, Status(); }, reach);
  }
  // How many servers can be given replicas.
  [[nodiscard]] virtual int32_t CountServers() const = 0;
};

// That of a node on its own. `store` outlives it.
std::unique_ptr<SharedStore> ShareWithNobody(MetaStore& store);

}  // namespace freshet
