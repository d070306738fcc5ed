#pragma once

#include <set>
#include <span>
#include <string>
#include <vector>

#include "base/mutex.h"
#include "base/settings.h"
#include "catalog/entries.h"
#include "catalog/shared_store.h"

namespace freshet {

// These have Fluss's numbers.
enum class Operation : uint8_t { kAll = 2, kRead, kWrite, kCreate, kDrop, kAlter, kDescribe };

struct Resource {
  enum class Kind : uint8_t { kCluster = 2, kDatabase, kTable };

  static Resource Cluster() { return {Kind::kCluster, "fluss-cluster"}; }
  static Resource Database(std::string name) { return {Kind::kDatabase, std::move(name)}; }
  static Resource Table(const TablePath& path) { return {Kind::kTable, format_as(path)}; }

  // A table's database, or else itself.
  [[nodiscard]] Resource Enclosing() const {
    return kind == Kind::kTable ? Database(name.substr(0, name.find('.'))) : *this;
  }

  auto operator<=>(const Resource&) const = default;

  Kind kind = Kind::kCluster;
  std::string name;  // In a grant, "*" stands for all of its kind.
};

// Allows one operation on a resource and all within it. "*" stands for any principal or host.
struct Grant {
  auto operator<=>(const Grant&) const = default;

  Resource resource;
  std::string principal_name;
  std::string principal_type;
  std::string host;
  Operation operation = Operation::kDescribe;
};

// Who is asking.
struct Identity {
  std::string user = "ANONYMOUS";
  std::string host;
  bool trusted = false;  // It came by a listener to which grants do not apply.
};

// The grants, and the one place that decides by them. Whatever is not granted is refused, unless
// authorizer.enabled is off. Thread-safe.
class AccessControl {
 public:
  // The arguments outlive it.
  AccessControl(SharedStore& store, const Settings& settings)
      : store_(store), settings_(settings) {}
  Status Load();

  [[nodiscard]] bool Unrestricted(const Identity& who) const;
  // Fails with kUnauthorized. The error names the resource only if the user may describe it, or
  // else by `given_name`, which is what the user has called it.
  Status Check(const Identity& who, Operation operation, const Resource& resource,
               std::string_view given_name = {}) const;

  // These fail with kSecurityDisabled if the authorizer is off. A change is made whole or not at
  // all.
  Result<std::vector<Grant>> List(const Identity& who) const;
  Status Add(const Identity& who, std::span<const Grant> grants) {
    return Change(who, grants, true);
  }
  Status Remove(const Identity& who, std::span<const Grant> grants) {
    return Change(who, grants, false);
  }

 private:
  Status Absorb(std::span<const MetaStore::Change> changes);
  [[nodiscard]] bool IsGranted(const Identity& who, Operation operation,
                               const Resource& resource) const;
  Status CheckEnabled() const;
  Status Change(const Identity& who, std::span<const Grant> grants, bool add);

  SharedStore& store_;
  const Settings& settings_;
  mutable SharedMutex mutex_;
  std::set<Grant> grants_ GUARDED_BY(mutex_);
  SharedStore::Following following_;
};

}  // namespace freshet
