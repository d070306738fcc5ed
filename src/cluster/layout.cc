#include "cluster/layout.h"

#include <ranges>
#include "base/json.h"

namespace freshet {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Address, host, port)

// As [table, index], [table, index, partition] or [table, index, partition or null, generation].
void to_json(nlohmann::json& json, const BucketId& id) {
  json = {id.table, id.index};
  if (id.partition) json[2] = *id.partition;
  if (id.generation != GenerationId{}) json[3] = id.generation;
}

void from_json(const nlohmann::json& json, BucketId& id) {
  id = {json.at(0), std::nullopt, json.at(1)};
  if (json.size() > 2 && !json.at(2).is_null()) id.partition = json.at(2).get<PartitionId>();
  if (json.size() > 3) id.generation = json.at(3);
}

namespace cluster {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Server, disk, rack, tag)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Member, listeners, peer, leaving)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Placement, bucket, replicas, in_sync, wanted, leader, session,
                                   epoch, lossless_since, joining, departed)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Move, bucket, from, to)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Rebalance, id, state, moves)

namespace {

constexpr std::string_view kLayoutPrefix = "layout/";
constexpr auto kRebalanceKey = "layout/rebalance";

Etcd::Transaction ReplaceRecord(const std::string& key, const auto& record) {
  const std::string text = Dump(Json(record));
  return {{{.key = key, .revision = record.revision}}, {{key, text}}};
}

template <typename Record>
Record ParseRecord(const Etcd::Entry& entry) {
  Json json = Json::parse(*entry.value);
  if constexpr (std::is_same_v<Record, Placement>) {
    for (const char* optional : {"joining", "departed"}) json.emplace(optional, Json::array());
  }
  Record record = json;
  if constexpr (std::is_same_v<Record, Member>) {
    record.session = entry.created;
  } else {
    record.revision = entry.modified;
  }
  return record;
}

Status ApplyEntry(const Etcd::Entry& entry, Layout& layout) try {
  const auto last_number = [&] { return std::stoi(entry.key.substr(entry.key.rfind('/') + 1)); };
  if (entry.key.starts_with(kBucketPrefix)) {
    const StorageId id{std::stoll(entry.key.substr(kBucketPrefix.size())), last_number()};
    layout.placements.erase(id);
    if (entry.value)
      layout.placements[id] = std::make_shared<Placement>(ParseRecord<Placement>(entry));
  } else if (entry.key.starts_with(kMemberPrefix)) {
    layout.members.erase(last_number());
    if (entry.value) layout.members[last_number()] = ParseRecord<Member>(entry);
  } else if (entry.key.starts_with(kServerPrefix)) {
    layout.servers.erase(last_number());
    if (entry.value) layout.servers[last_number()] = ParseRecord<Server>(entry);
  } else if (entry.key == kRebalanceKey) {
    layout.rebalance =
        entry.value ? std::make_shared<Rebalance>(ParseRecord<Rebalance>(entry)) : nullptr;
  }
  return {};
} catch (const std::exception& error) {
  return Fail(Errc::kDamaged, "etcd's key {} is damaged: {}", entry.key, error.what());
}

}  // namespace

int32_t Placement::majority() const {
  // During a move the old and the new replicas are both there, and need no more than either would.
  return static_cast<int32_t>(std::min(replicas.size() - joining.size(), outcome().size()) / 2 + 1);
}

void Placement::SetReplicas(Servers next) {
  for (const ServerId id : next) {
    if (!std::ranges::contains(replicas, id)) joining.push_back(id);
  }
  replicas = std::move(next);
  for (Servers* some : {&in_sync, &joining, &departed})
    std::erase_if(*some, [&](ServerId id) { return !std::ranges::contains(replicas, id); });
}

void Placement::SetInSync(Servers next) {
  for (const ServerId id : in_sync) {
    if (!std::ranges::contains(next, id)) departed.insert(departed.begin(), id);
  }
  in_sync = std::move(next);
  for (Servers* some : {&joining, &departed})
    std::erase_if(*some, [&](ServerId id) { return std::ranges::contains(in_sync, id); });
}

Result<Layout> ParseLayout(const EtcdEntries& entries) {
  Layout layout;
  for (const Etcd::Entry& entry : entries | std::views::values) TRY(ApplyEntry(entry, layout));
  return layout;
}

const Member* Layout::FindMember(ServerId id) const {
  const auto found = members.find(id);
  return found == members.end() ? nullptr : &found->second;
}

const Placement* Layout::FindPlacement(StorageId id) const {
  const auto found = placements.find(id);
  return found == placements.end() ? nullptr : found->second.get();
}

ServerId Layout::LeaderOf(const Placement& placement) const {
  const Member* member = FindMember(placement.leader);
  return member && member->session == placement.session ? placement.leader : kNobody;
}

bool Layout::IsAvailable(ServerId id) const {
  const Member* member = FindMember(id);
  const auto server = servers.find(id);
  return member != nullptr && !member->leaving && server != servers.end() &&
         server->second.tag == Tag::kNone;
}

int32_t Layout::CountStaying() const {
  const auto stays = [](const Server& server) { return server.tag != Tag::kPermanentOffline; };
  return static_cast<int32_t>(std::ranges::count_if(servers | std::views::values, stays));
}

ServerId Layout::coordinator() const {
  const auto oldest =
      std::ranges::min_element(members, {}, [](const auto& one) { return one.second.session; });
  return oldest == members.end() ? kNobody : oldest->first;
}

bool Layout::IsDone(const Move& move) const {
  const Placement* placement = FindPlacement(move.bucket.storage());
  return placement == nullptr || (placement->wanted.empty() && placement->replicas == move.to);
}

std::string KeyOfMember(ServerId id) { return fmt::format("{}{}", kMemberPrefix, id); }
std::string KeyOfBucket(StorageId id) {
  return fmt::format("{}{}/{}", kBucketPrefix, id.owner, id.bucket);
}

Etcd::Transaction Replace(ServerId id, const Server& server) {
  return ReplaceRecord(fmt::format("{}{}", kServerPrefix, id), server);
}

Etcd::Transaction Replace(const Placement& placement) {
  return ReplaceRecord(KeyOfBucket(placement.bucket.storage()), placement);
}

Etcd::Transaction Replace(const Rebalance& rebalance) {
  return ReplaceRecord(kRebalanceKey, rebalance);
}

Etcd::Transaction Replace(ServerId id, const Member& member, int64_t lease) {
  return {
      {StillMember(id, member.session)}, {{KeyOfMember(id), nlohmann::json(member).dump()}}, lease};
}

Etcd::Condition StillMember(ServerId id, int64_t session) {
  return {KeyOfMember(id), Etcd::Condition::Field::kCreated, session};
}

Status CurrentLayout::Follow(Mirror& mirror) {
  following_ =
      TRY(mirror.Follow(std::string(kLayoutPrefix), std::bind_front(&CurrentLayout::Absorb, this)));
  return {};
}

Status CurrentLayout::Absorb(std::span<const Etcd::Entry> entries) {
  auto next = std::make_shared<Layout>(*Get());
  for (const Etcd::Entry& entry : entries) TRY(ApplyEntry(entry, *next));
  const MutexLock lock(mutex_);
  layout_ = std::move(next);
  return {};
}

}  // namespace cluster
}  // namespace freshet
