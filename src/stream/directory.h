#pragma once

#include "base/mutex.h"
#include "job/backend.h"
#include "stream/definitions.h"

namespace freshet::stream {

// The stores, registries and relations that exist. Thread-safe. A change is durable before it is
// visible.
class Directory {
 public:
  // The node outlives it.
  explicit Directory(const Backend& backend) : backend_(backend) {}
  Status Load();

  // These take a name in another letter case where only one fits.
  [[nodiscard]] Result<Peer> FindPeer(Peer::Kind kind, const std::string& name) const;
  // A relation is gone once its table or its database is.
  [[nodiscard]] std::optional<Relation> FindRelation(const TablePath& path) const;

  // Fails with kTableExists if a relation has it.
  [[nodiscard]] Status CheckNameIsFree(const TablePath& path) const;

  [[nodiscard]] std::vector<Peer> Peers(Peer::Kind kind) const;
  [[nodiscard]] std::vector<Relation> Relations() const;

  // Both Add() fail with kTableExists if the name is taken, perhaps just now through another node.
  Status Add(const Peer& peer);
  // Fails with kConflict if the peer is no longer as it was read.
  Status Replace(const Peer& read, const Peer& peer);
  Status Remove(const Peer& peer);
  // `with` is stored in the same commit.
  Status Add(const Relation& relation, std::vector<MetaStore::Change> with = {});
  // It leaves another relation that has got the name meanwhile.
  Status Remove(const Relation& relation);

 private:
  template <typename Entry>
  Result<SharedStore::Following> Follow(std::string_view prefix,
                                        std::map<std::string, Entry> Directory::* entries);
  [[nodiscard]] std::optional<Relation> Current(Relation relation) const;

  const Backend backend_;
  mutable Mutex mutex_;
  // By their keys in the store.
  std::map<std::string, Peer> peers_ GUARDED_BY(mutex_);
  std::map<std::string, Relation> relations_ GUARDED_BY(mutex_);
  std::vector<SharedStore::Following> following_;
};

inline std::string_view format_as(Peer::Kind kind) {
  return kind == Peer::Kind::kStore ? "store" : "schema registry";
}

}  // namespace freshet::stream
