#include "catalog/access_control.h"

#include <algorithm>
#include <array>

#include "catalog/stored_value.h"

namespace freshet {
namespace {

constexpr uint32_t kGrantVersion = 1;
constexpr std::string_view kPrefix = "grant/";
constexpr size_t kMaxGrants = 1'000'000;
constexpr size_t kMaxGrantSize = 2000;

std::string Encode(const Grant& grant) {
  std::string value = NewValue(kGrantVersion);
  Put<Resource::Kind>(value, grant.resource.kind);
  Put<Operation>(value, grant.operation);
  for (const std::string* text :
       {&grant.resource.name, &grant.principal_name, &grant.principal_type, &grant.host}) {
    PutSized(value, *text);
  }
  return value;
}

bool Covers(const Grant& grant, const Identity& who, Operation operation) {
  const bool anyone = grant.principal_name == "*" && grant.principal_type == "*";
  return (anyone || (grant.principal_type == "User" && grant.principal_name == who.user)) &&
         (grant.host == "*" || grant.host == who.host) &&
         // Whoever may do anything to it may also see it.
         (grant.operation == operation || grant.operation == Operation::kAll ||
          operation == Operation::kDescribe);
}

}  // namespace

Status AccessControl::Load() {
  following_ =
      TRY(store_.Follow(std::string(kPrefix), std::bind_front(&AccessControl::Absorb, this)));
  return {};
}

Status AccessControl::Absorb(std::span<const MetaStore::Change> changes) {
  const WriteLock lock(mutex_);
  for (const auto& [key, value] : changes) {
    TRY(ReadValue("an ACL", kGrantVersion, key.substr(kPrefix.size()), [&](ByteReader& in) {
      mutex_.AssumeHeld();
      Grant grant{.resource = {static_cast<Resource::Kind>(in.Get<uint8_t>())},
                  .operation = static_cast<Operation>(in.Get<uint8_t>())};
      for (std::string* text :
           {&grant.resource.name, &grant.principal_name, &grant.principal_type, &grant.host}) {
        *text = in.Sized();
      }
      if (value) {
        grants_.insert(std::move(grant));
      } else {
        grants_.erase(grant);
      }
    }));
  }
  return {};
}

bool AccessControl::Unrestricted(const Identity& who) const {
  return !settings_.authorize || who.trusted || settings_.super_users.contains(who.user);
}

bool AccessControl::IsGranted(const Identity& who, Operation operation,
                              const Resource& resource) const {
  const ReadLock lock(mutex_);
  for (const Resource& scope :
       {resource, Resource{resource.kind, "*"}, resource.Enclosing(), Resource::Cluster()}) {
    for (auto grant = grants_.lower_bound({scope});
         grant != grants_.end() && grant->resource == scope; ++grant) {
      if (Covers(*grant, who, operation)) return true;
    }
  }
  return false;
}

Status AccessControl::Check(const Identity& who, Operation operation, const Resource& resource,
                            std::string_view given_name) const {
  if (Unrestricted(who) || IsGranted(who, operation, resource)) return {};
  static constexpr std::array kOperations = {"ALL",  "READ",  "WRITE",   "CREATE",
                                             "DROP", "ALTER", "DESCRIBE"};
  static constexpr std::array kKinds = {"cluster", "database", "table"};
  const char* kind =
      kKinds[std::to_underlying(resource.kind) - std::to_underlying(Resource::Kind::kCluster)];
  // The name may have been found by an id, or by way of a rollup or a stream.
  const bool visible =
      resource == Resource::Cluster() || IsGranted(who, Operation::kDescribe, resource);
  const std::string_view name = visible ? std::string_view(resource.name) : given_name;
  return Fail(Errc::kUnauthorized, "user {} has no {} permission on {}", who.user,
              kOperations[std::to_underlying(operation) - std::to_underlying(Operation::kAll)],
              name.empty() ? fmt::format("that {}", kind) : fmt::format("{} {}", kind, name));
}

Status AccessControl::CheckEnabled() const {
  if (settings_.authorize) return {};
  return Fail(Errc::kSecurityDisabled, "there are no ACLs, as authorizer.enabled is not set");
}

Result<std::vector<Grant>> AccessControl::List(const Identity& who) const {
  TRY(CheckEnabled());
  std::vector<Grant> grants;
  {
    const ReadLock lock(mutex_);
    grants.assign_range(grants_);
  }
  std::erase_if(grants, [&](const Grant& grant) {
    return !Check(who, Operation::kDescribe, grant.resource);
  });
  return grants;
}

Status AccessControl::Change(const Identity& who, std::span<const Grant> grants, bool add) {
  TRY(CheckEnabled());
  for (const Grant& grant : grants) TRY(Check(who, Operation::kAll, grant.resource.Enclosing()));
  return store_.Update([&](SharedStore::Changes& changes) -> Status {
    const ReadLock lock(mutex_);
    for (const Grant& grant : grants) {
      const std::string value = Encode(grant);
      if (add && (value.size() > kMaxGrantSize || grants_.size() + changes.size() >= kMaxGrants)) {
        return Fail(Errc::kTooLarge, "there may be {} ACLs, of {} bytes each", kMaxGrants,
                    kMaxGrantSize);
      }
      changes.push_back({std::string(kPrefix) + value, add ? std::optional(value) : std::nullopt});
    }
    return {};
  });
}

}  // namespace freshet
