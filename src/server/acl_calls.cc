#include "server/calls.h"

namespace freshet::calls {
namespace {

constexpr int32_t kAny = 1;
constexpr int32_t kAllow = 2;

template <typename Enum>
bool IsBetween(int32_t number, Enum first, Enum last) {
  return number >= std::to_underlying(first) && number <= std::to_underlying(last);
}

Result<Grant> GrantOf(const pb::Acl& acl) {
  using Kind = Resource::Kind;
  if (acl.permission() != kAllow || !IsBetween(acl.resource_type(), Kind::kCluster, Kind::kTable) ||
      !IsBetween(acl.operation(), Operation::kAll, Operation::kDescribe) ||
      acl.resource_name().empty() || acl.principal_name().empty() || acl.principal_type().empty() ||
      acl.host().empty()) {
    return Fail(Errc::kMalformed,
                "an ACL must ALLOW one operation to a principal and host on a named resource");
  }
  return Grant{{static_cast<Kind>(acl.resource_type()), acl.resource_name()},
               acl.principal_name(),
               acl.principal_type(),
               acl.host(),
               static_cast<Operation>(acl.operation())};
}

void Describe(const Grant& grant, pb::Acl& acl) {
  acl.set_resource_type(std::to_underlying(grant.resource.kind));
  acl.set_resource_name(grant.resource.name);
  acl.set_principal_name(grant.principal_name);
  acl.set_principal_type(grant.principal_type);
  acl.set_host(grant.host);
  acl.set_operation(std::to_underlying(grant.operation));
  acl.set_permission(kAllow);
}

bool Matches(const pb::Acl& filter, const Grant& grant) {
  const auto number = [](int32_t wanted, int32_t actual) {
    return wanted == kAny || wanted == actual;
  };
  return number(filter.resource_type(), std::to_underlying(grant.resource.kind)) &&
         number(filter.operation(), std::to_underlying(grant.operation)) &&
         number(filter.permission(), kAllow) &&
         (!filter.has_resource_name() || filter.resource_name() == grant.resource.name) &&
         (!filter.has_principal_name() || filter.principal_name() == grant.principal_name) &&
         (!filter.has_principal_type() || filter.principal_type() == grant.principal_type) &&
         (!filter.has_host() || filter.host() == grant.host);
}

}  // namespace

Status CreateAcls(const Call& call, const pb::AclList& request, pb::AclResults& response) {
  std::vector<Grant> grants;
  for (const pb::Acl& acl : request.acls()) {
    Describe(grants.emplace_back(TRY(GrantOf(acl))), *response.add_results()->mutable_acl());
  }
  return call.node().access().Add(call.session->identity, grants);
}

Status ListAcls(const Call& call, const pb::AclList& request, pb::AclList& response) {
  if (request.acls_size() != 1) return Fail(Errc::kMalformed, "a listing of ACLs takes one filter");
  for (const Grant& grant : TRY(call.node().access().List(call.session->identity))) {
    if (Matches(request.acls(0), grant)) Describe(grant, *response.add_acls());
  }
  return {};
}

Status DropAcls(const Call& call, const pb::AclList& request, pb::DropAclsResponse& response) {
  std::vector<Grant> left = TRY(call.node().access().List(call.session->identity));
  std::vector<Grant> dropped;
  for (const pb::Acl& filter : request.acls()) {
    pb::AclResults& results = *response.add_filters();
    std::erase_if(left, [&](const Grant& grant) {
      if (!Matches(filter, grant)) return false;
      Describe(dropped.emplace_back(grant), *results.add_results()->mutable_acl());
      return true;
    });
  }
  return call.node().access().Remove(call.session->identity, dropped);
}

}  // namespace freshet::calls
