#pragma once

#include "stream/plan.h"
#include "stream/sink.h"
#include "stream/state_table.h"

namespace freshet::stream {

// Keeps a keyed sink right when its key is not the source's, so that several source rows can have
// one sink key, for good or only while changes are read out of order. Not thread-safe.
//
// The source rows that have a key are its members. The state links them in a list, newest first,
// and the sink holds the newest. When that one leaves, the sink gets the next, or else a delete.
// Each call writes to the sink before it changes the state, so a refused write changes nothing.
class Rekeyer {
 public:
  // A change that is about to be passed. `key` is empty if the row has no sink key.
  struct Upcoming {
    std::string row;
    std::string key;
  };

  // The references outlive it. It counts its writes in `counts`.
  Rekeyer(const Plan& plan, StateTable& state, Writer& writer, Counts& counts);

  // The short names under which the state knows a source row and a sink key. A source row whose key
  // has a null gets an empty one.
  [[nodiscard]] std::string IdOfRow(std::span<const Value> inputs);
  [[nodiscard]] std::string IdOfKey(std::span<const Value> key) const;

  // Reads what those changes need of the state, in two requests.
  Status Prefetch(std::span<const Upcoming> changes);
  Result<bool> IsMember(const std::string& row);
  // Takes the source row from the key that it has, unless that is `kept_key`.
  Status Leave(const Record& origin, const std::string& row, std::string_view kept_key = {});
  // Makes the source row the newest member of the key. It is a member of no other.
  Status Join(const Record& origin, const std::string& row, std::span<const Value> key,
              std::span<const Value> values);
  Status DeleteIfUnused(const Record& origin, std::span<const Value> key);

  // Notes in the state that the sink may be wrong about a key.
  void Suspect(std::span<const Value> key);
  // Given a key of the state that is such a note, it writes what the sink should have, and removes
  // the note. It passes over other keys.
  Status Repair(const Record& origin, std::string_view entry);

 private:
  struct Member {
    std::string key;  // Empty if the row is not a member.
    std::string newer;
    std::string older;
  };
  struct Key {
    std::string newest;  // Empty if the key has no members.
    std::string values;
  };

  [[nodiscard]] std::string EncodeKey(std::span<const Value> key) const;
  Result<Member> GetMember(const std::string& row);
  void PutMember(const std::string& row, const Member& member);
  Result<Key> GetKey(const std::string& id);
  void PutKey(const std::string& id, const Key& key);
  Status Relink(const std::string& row, std::string Member::* link, const std::string& to);
  Status Unlink(const Member& member);
  // Gives the sink the key's newest member, or a delete.
  Status Write(const Record& origin, const Key& key);

  const Plan& plan_;
  StateTable& state_;
  Writer& writer_;
  Counts& counts_;
  const std::vector<Field> key_fields_;
  std::vector<Field> columns_;
  std::vector<Field> identity_fields_;
  std::vector<Value> identity_;
};

}  // namespace freshet::stream
