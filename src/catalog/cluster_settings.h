#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/live_settings.h"
#include "base/mutex.h"
#include "catalog/shared_store.h"
#include "format/types.h"

namespace freshet {

// The settings that clients have changed while the server runs. They are durable, and take
// precedence over those that it starts with. Thread-safe.
class ClusterSettings {
 public:
  struct Change {
    // These have Fluss's numbers. The last two add and remove users.
    enum class Kind : uint8_t { kSet, kDelete, kAppend, kSubtract };

    Kind kind{};
    std::string name;
    std::string value;
  };
  struct Shown {
    std::string name;
    std::string value;  // A secret is hidden.
    bool changed = false;
  };

  // The arguments outlive it.
  ClusterSettings(SharedStore& store, LiveSettings& live) : store_(store), live_(live) {}
  Status Load();

  [[nodiscard]] std::vector<Shown> Describe() const;
  // Makes all of the changes or none. A bad one is kInvalidClusterSetting.
  Status Alter(std::span<const Change> changes);

 private:
  Status Absorb(std::span<const MetaStore::Change> changes);

  SharedStore& store_;
  LiveSettings& live_;
  mutable Mutex mutex_;
  Properties changed_ GUARDED_BY(mutex_);
  SharedStore::Following following_;
};

}  // namespace freshet
