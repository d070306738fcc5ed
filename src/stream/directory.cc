#include "stream/directory.h"

#include <boost/algorithm/string/predicate.hpp>
#include <ranges>

#include "sql/session.h"

namespace freshet::stream {
namespace {

constexpr std::string_view kRelations = "stream/relation/";

std::string KeyOf(Peer::Kind kind, const std::string& name) {
  return fmt::format("{}{}/{}", kPeerKeyPrefix, std::to_underlying(kind), name);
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

template <typename Entry>
Result<SharedStore::Following> Directory::Follow(
    std::string_view prefix, std::map<std::string, Entry> Directory::* entries) {
  return backend_.storage.shared->Follow(std::string(prefix),
                                         [this, entries](auto changes) -> Status {
                                           const MutexLock lock(mutex_);
                                           for (const auto& [key, value] : changes) {
                                             (this->*entries).erase(key);
                                             if (value) TRY(Decode(*value, (this->*entries)[key]));
                                           }
                                           return {};
                                         });
}

Status Directory::Load() {
  following_.push_back(TRY(Follow(kPeerKeyPrefix, &Directory::peers_)));
  following_.push_back(TRY(Follow(kRelations, &Directory::relations_)));
  // A full disk must not stop a start.
  std::ignore = backend_.storage.shared->Update([&](SharedStore::Changes& gone) {
    const MutexLock lock(mutex_);
    for (const auto& [key, relation] : relations_) {
      if (!Current(relation)) gone.push_back({key});
    }
    return Status();
  });
  return {};
}

Result<Peer> Directory::FindPeer(Peer::Kind kind, const std::string& name) const {
  const MutexLock lock(mutex_);
  if (std::optional<Peer> peer = FindLoosely(peers_, KeyOf(kind, name))) return *std::move(peer);
  return Fail(Errc::kTableMissing, "the {} {:.200?} does not exist", kind, name);
}

std::optional<Relation> Directory::Current(Relation relation) const {
  if (relation.in_topic()) {
    const Result<DatabaseInfo> database = backend_.catalog.GetDatabase(relation.path.database);
    if (!database || database->created != relation.database_created) return std::nullopt;
  } else {
    const auto table = backend_.catalog.GetTable(relation.table);
    if (!table) return std::nullopt;
    relation.schema = (*table)->descriptor.schema;
  }
  return relation;
}

std::optional<Relation> Directory::FindRelation(const TablePath& path) const {
  const std::string key = KeyOf({SpellDatabase(backend_, path.database), path.table});
  const bool is_table = backend_.catalog.GetTable(path).has_value();
  MutexLock lock(mutex_);
  // A table's own name comes before another that is spelled nearly so.
  if (is_table && !relations_.contains(key)) return std::nullopt;
  std::optional<Relation> relation = FindLoosely(relations_, key);
  lock.Unlock();
  return relation ? Current(*std::move(relation)) : std::nullopt;
}

Status Directory::CheckNameIsFree(const TablePath& path) const {
  const std::optional<Relation> other = FindRelation(path);
  if (!other) return {};
  return Fail(Errc::kTableExists, "the {} {} exists already", other->kind(), other->path);
}

std::vector<Peer> Directory::Peers(Peer::Kind kind) const {
  const MutexLock lock(mutex_);
  return {std::from_range, peers_ | std::views::values | std::views::filter([&](const Peer& peer) {
                             return peer.kind == kind;
                           })};
}

std::vector<Relation> Directory::Relations() const {
  std::vector<Relation> all;
  const MutexLock lock(mutex_);
  for (const Relation& stored : relations_ | std::views::values) {
    if (std::optional<Relation> relation = Current(stored)) all.push_back(*std::move(relation));
  }
  return all;
}

Status Directory::Add(const Peer& peer) {
  return backend_.storage.shared->Update([&](SharedStore::Changes& changes) -> Status {
    if (FindPeer(peer.kind, peer.name))
      return Fail(Errc::kTableExists, "the {} {} exists already", peer.kind, peer.name);
    changes = {{KeyOf(peer.kind, peer.name), Encode(peer)}};
    return {};
  });
}

Status Directory::Replace(const Peer& read, const Peer& peer) {
  return backend_.storage.shared->Update([&](SharedStore::Changes& changes) -> Status {
    if (Encode(TRY(FindPeer(read.kind, read.name))) != Encode(read))
      return Fail(Errc::kConflict, "the {} {} has just been changed through another node",
                  read.kind, read.name);
    changes = {{KeyOf(peer.kind, peer.name), Encode(peer)}};
    return {};
  });
}

Status Directory::Remove(const Peer& peer) {
  return backend_.storage.shared->Commit({{KeyOf(peer.kind, peer.name)}});
}

Status Directory::Add(const Relation& relation, std::vector<MetaStore::Change> with) {
  with.emplace_back(KeyOf(relation.path), Encode(relation));
  return backend_.storage.shared->Update([&](SharedStore::Changes& changes) -> Status {
    TRY(CheckNameIsFree(relation.path));
    if (!Current(relation))
      return Fail(Errc::kConflict, "the table or database of {} has just been dropped",
                  relation.path);
    changes = with;
    return {};
  });
}

Status Directory::Remove(const Relation& relation) {
  return backend_.storage.shared->Update([&](SharedStore::Changes& changes) {
    const std::optional<Relation> stored = FindRelation(relation.path);
    if (!stored || stored->SameEntity(relation)) changes = {{KeyOf(relation.path)}};
    return Status();
  });
}

}  // namespace freshet::stream
