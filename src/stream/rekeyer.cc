#include "stream/rekeyer.h"

#include <openssl/sha.h>

#include <ranges>

#include "format/row.h"

namespace freshet::stream {
namespace {

// The first letters of the state's keys, which an id follows. A member's values are apart from its
// links, so that a change of the list never reads or writes a large row.
constexpr char kMemberEntry = 'm';
constexpr char kValuesEntry = 'v';
constexpr char kKeyEntry = 'k';
constexpr char kSuspectEntry = 's';

std::string EncodeValues(std::span<const Field> fields, std::span<const Value> values) {
  std::string bytes;
  EncodeRow(RowFormat::kCompacted, fields, values, bytes);
  return bytes;
}

Result<std::vector<Value>> DecodeValues(std::span<const Field> fields, std::string_view bytes) {
  std::vector<Value> values(fields.size());
  if (DecodeRow(RowFormat::kCompacted, fields, bytes, values)) return values;
  return Fail(Errc::kDamaged, "the query's state is damaged");
}

std::string Shorten(std::string bytes) {
  if (bytes.size() < SHA256_DIGEST_LENGTH) return bytes;
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return {digest.begin(), digest.end()};
}

}  // namespace

Rekeyer::Rekeyer(const Plan& plan, StateTable& state, Writer& writer, Counts& counts)
    : plan_(plan),
      state_(state),
      writer_(writer),
      counts_(counts),
      key_fields_(plan.KeyFields()),
      identity_(plan.identity.size()) {
  for (const auto& value : plan.values) columns_.push_back(value ? value->field : Field());
  for (const size_t input : plan.identity) identity_fields_.push_back(plan.inputs.fields[input]);
}

std::string Rekeyer::IdOfRow(std::span<const Value> inputs) {
  for (auto&& [value, input] : std::views::zip(identity_, plan_.identity)) value = inputs[input];
  if (std::ranges::any_of(identity_, &Value::null)) return "";
  return Shorten(EncodeValues(identity_fields_, identity_));
}

std::string Rekeyer::EncodeKey(std::span<const Value> key) const {
  return EncodeValues(key_fields_, key);
}

std::string Rekeyer::IdOfKey(std::span<const Value> key) const { return Shorten(EncodeKey(key)); }

Result<Rekeyer::Member> Rekeyer::GetMember(const std::string& row) {
  ByteReader in(TRY(state_.Get(kMemberEntry + row)));
  if (in.rest().empty()) return Member();
  return Member{std::string(in.Sized()), std::string(in.Sized()), std::string(in.Sized())};
}

void Rekeyer::PutMember(const std::string& row, const Member& member) {
  std::string bytes;
  for (const std::string* id : {&member.key, &member.newer, &member.older}) PutSized(bytes, *id);
  state_.Put(kMemberEntry + row, std::move(bytes));
}

Result<Rekeyer::Key> Rekeyer::GetKey(const std::string& id) {
  ByteReader in(TRY(state_.Get(kKeyEntry + id)));
  if (in.rest().empty()) return Key();
  return Key{std::string(in.Sized()), std::string(in.rest())};
}

void Rekeyer::PutKey(const std::string& id, const Key& key) {
  std::string bytes;
  if (!key.newest.empty()) {
    PutSized(bytes, key.newest);
    bytes += key.values;
  }
  state_.Put(kKeyEntry + id, std::move(bytes));
}

Status Rekeyer::Prefetch(std::span<const Upcoming> changes) {
  std::vector<std::string> entries;
  const auto want = [&](char kind, const std::string& id) {
    if (!id.empty()) entries.push_back(kind + id);
  };
  for (const Upcoming& change : changes) {
    want(kMemberEntry, change.row);
    want(kKeyEntry, change.key);
  }
  TRY(state_.Load(entries));
  entries.clear();
  for (const Upcoming& change : changes) {
    const Member member = TRY(GetMember(change.row));
    want(kKeyEntry, member.key);
    want(kMemberEntry, member.newer);
    want(kMemberEntry, member.older);
    if (!change.key.empty()) want(kMemberEntry, TRY(GetKey(change.key)).newest);
  }
  return state_.Load(entries);
}

Result<bool> Rekeyer::IsMember(const std::string& row) {
  return !TRY(state_.Get(kMemberEntry + row)).empty();
}

Status Rekeyer::Relink(const std::string& row, std::string Member::* link, const std::string& to) {
  if (row.empty()) return {};
  Member member = TRY(GetMember(row));
  member.*link = to;
  PutMember(row, member);
  return {};
}

Status Rekeyer::Unlink(const Member& member) {
  TRY(Relink(member.newer, &Member::older, member.older));
  return Relink(member.older, &Member::newer, member.newer);
}

Status Rekeyer::Write(const Record& origin, const Key& key) {
  const std::vector<Value> key_values = TRY(DecodeValues(key_fields_, key.values));
  std::vector<Value> row(columns_.size());
  if (key.newest.empty()) {
    for (const auto& [column, value] : std::views::zip(plan_.key_columns, key_values))
      row[column] = value;
  } else {
    row = TRY(DecodeValues(columns_, TRY(state_.Get(kValuesEntry + key.newest))));
  }
  const bool remove = key.newest.empty();
  const Status added =
      writer_.Add({.origin = origin, .row = row, .key = key_values, .remove = remove});
  // A partition that has expired takes no deletes, which must not hold up the row's new key.
  if (!added && (!remove || added.error().code != Errc::kInvalidPartition)) return added;
  ++(added ? counts_.written : counts_.skipped);
  return {};
}

Status Rekeyer::Leave(const Record& origin, const std::string& row, std::string_view kept_key) {
  Member member = TRY(GetMember(row));
  if (member.key.empty() || member.key == kept_key) return {};
  std::vector<std::string> leaving{row};
  if (member.newer.empty()) {
    Key key = TRY(GetKey(member.key));
    for (;; member.older = TRY(GetMember(member.older)).older) {
      key.newest = member.older;
      const Status written = Write(origin, key);
      if (written) break;
      if (key.newest.empty() || !IsRecordFault(written.error())) return written;
      // The sink cannot take this one: it is from before the query, or its partition has expired.
      leaving.push_back(member.older);
    }
    PutKey(member.key, key);
    counts_.skipped += std::ssize(leaving) - 1;
  }
  for (const std::string& gone : leaving) {
    state_.Put(kMemberEntry + gone, "");
    state_.Put(kValuesEntry + gone, "");
  }
  return Unlink(member);
}

Status Rekeyer::Join(const Record& origin, const std::string& row, std::span<const Value> key,
                     std::span<const Value> values) {
  TRY(writer_.Add({.origin = origin, .row = values, .key = key}));
  ++counts_.written;
  state_.Put(kValuesEntry + row, EncodeValues(columns_, values));
  std::string key_values = EncodeKey(key);
  const std::string id = Shorten(key_values);
  const std::string newest = TRY(GetKey(id)).newest;
  if (newest == row) return {};
  TRY(Unlink(TRY(GetMember(row))));
  TRY(Relink(newest, &Member::newer, row));
  PutMember(row, {.key = id, .older = newest});
  PutKey(id, {row, std::move(key_values)});
  return {};
}

Status Rekeyer::DeleteIfUnused(const Record& origin, std::span<const Value> key) {
  if (!TRY(GetKey(IdOfKey(key))).newest.empty()) return {};
  return Write(origin, {.values = EncodeKey(key)});
}

void Rekeyer::Suspect(std::span<const Value> key) {
  state_.Put(kSuspectEntry + IdOfKey(key), EncodeKey(key));
}

Status Rekeyer::Repair(const Record& origin, std::string_view entry) {
  if (!entry.starts_with(kSuspectEntry)) return {};
  const std::string note(entry);
  Key key = TRY(GetKey(note.substr(1)));
  key.values = TRY(state_.Get(note));
  // A key may be visited twice after a failover.
  if (key.values.empty()) return {};
  state_.Put(note, "");
  return Write(origin, key);
}

}  // namespace freshet::stream
