#include "stream/directory.h"

#include <boost/algorithm/string/predicate.hpp>
#include <ranges>

#include "sql/session.h"

namespace freshet::stream {
namespace {

constexpr std::string_view kPeers = "stream/peer/";
constexpr std::string_view kRelations = "stream/relation/";

std::string KeyOf(Peer::Kind kind, const std::string& name) {
  return fmt::format("{}{}/{}", kPeers, std::to_underlying(kind), name);
}
std::string KeyOf(const TablePath& path) { return fmt::format("{}{}", kRelations, path); }

template <typename Entry>
std::optional<Entry> FindLoosely(const std::map<std::string, Entry>& entries,
                                 const std::string& key) {
  if (entries.contains(key)) return entries.at(key);
  auto alike = entries | std::views::filter([&](const auto& entry) {
                 return entry.first.size() == key.size() && boost::iequals(entry.first, key);
               });
  return std::ranges::distance(alike) == 1 ? std::optional(alike.front().second) : std::nullopt;
}

}  // namespace

Status Directory::Load() {
  MetaStore& store = *node_.storage().meta;
  for (const auto& [key, value] : TRY(store.Scan(kPeers))) TRY(Decode(value, peers_[key]));
  std::vector<MetaStore::Change> gone;
  for (const auto& [key, value] : TRY(store.Scan(kRelations))) {
    TRY(Decode(value, relations_[key]));
    if (!Current(relations_[key])) gone.push_back({key});
  }
  for (const MetaStore::Change& change : gone) relations_.erase(change.key);
  // A full disk must not stop a start.
  if (!gone.empty()) std::ignore = store.Commit(gone);
  return {};
}

Result<Peer> Directory::FindPeer(Peer::Kind kind, const std::string& name) const {
  const std::scoped_lock lock(mutex_);
  if (std::optional<Peer> peer = FindLoosely(peers_, KeyOf(kind, name))) return *std::move(peer);
  return Fail(Errc::kTableMissing, "the {} {:.200?} does not exist", kind, name);
}

std::optional<Relation> Directory::Current(Relation relation) const {
  if (relation.in_topic()) {
    const Result<DatabaseInfo> database = node_.catalog().GetDatabase(relation.path.database);
    if (!database || database->created != relation.database_created) return std::nullopt;
  } else {
    const auto table = node_.catalog().GetTable(relation.table);
    if (!table) return std::nullopt;
    relation.schema = (*table)->descriptor.schema;
  }
  return relation;
}

std::optional<Relation> Directory::FindRelation(const TablePath& path) const {
  const std::string key = KeyOf({SpellDatabase(node_, path.database), path.table});
  const bool is_table = node_.catalog().GetTable(path).has_value();
  std::unique_lock lock(mutex_);
  // A table's own name comes before another that is spelled nearly so.
  if (is_table && !relations_.contains(key)) return std::nullopt;
  std::optional<Relation> relation = FindLoosely(relations_, key);
  lock.unlock();
  return relation ? Current(*std::move(relation)) : std::nullopt;
}

std::vector<Peer> Directory::Peers(Peer::Kind kind) const {
  const std::scoped_lock lock(mutex_);
  return {std::from_range, peers_ | std::views::values | std::views::filter([&](const Peer& peer) {
                             return peer.kind == kind;
                           })};
}

std::vector<Relation> Directory::Relations() const {
  std::vector<Relation> all;
  const std::scoped_lock lock(mutex_);
  for (const Relation& stored : relations_ | std::views::values) {
    if (std::optional<Relation> relation = Current(stored)) all.push_back(*std::move(relation));
  }
  return all;
}

Status Directory::Put(const Peer& peer) {
  TRY(node_.storage().meta->Commit({{KeyOf(peer.kind, peer.name), Encode(peer)}}));
  const std::scoped_lock lock(mutex_);
  peers_[KeyOf(peer.kind, peer.name)] = peer;
  return {};
}

Status Directory::Remove(const Peer& peer) {
  TRY(node_.storage().meta->Commit({{KeyOf(peer.kind, peer.name)}}));
  const std::scoped_lock lock(mutex_);
  peers_.erase(KeyOf(peer.kind, peer.name));
  return {};
}

Status Directory::Put(const Relation& relation, std::vector<MetaStore::Change> with) {
  with.emplace_back(KeyOf(relation.path), Encode(relation));
  TRY(node_.storage().meta->Commit(with));
  const std::scoped_lock lock(mutex_);
  relations_[KeyOf(relation.path)] = relation;
  return {};
}

Status Directory::Remove(const Relation& relation) {
  TRY(node_.storage().meta->Commit({{KeyOf(relation.path)}}));
  const std::scoped_lock lock(mutex_);
  relations_.erase(KeyOf(relation.path));
  return {};
}

}  // namespace freshet::stream
