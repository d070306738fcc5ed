#include "keys/key_index.h"

#include <algorithm>
#include <array>
#include <ranges>
#include <utility>

namespace freshet {
namespace {

using enum KeyEntry::State;

// How many entries ahead a walk over a list prefetches.
constexpr ptrdiff_t kAhead = 8;

// Points a set's element at another entry with the same key, which leaves its hash and order alone.
void Repoint(KeyEntry* const& element, KeyEntry* entry) { const_cast<KeyEntry*&>(element) = entry; }

void InsertOrRepoint(auto& set, KeyEntry* entry) { Repoint(*set.insert(entry).first, entry); }

}  // namespace

KeyIndex::KeyIndex(KeyStore& store, RowMemory& memory, StorageId id,
                   std::optional<KeyStore::State> stored)
    : store_(store),
      memory_(memory),
      id_(id),
      committed_(stored ? stored->end : Offset{}),
      stored_end_(committed_),
      row_count_(stored ? stored->rows : 0),
      complete_(!stored),
      all_charge_(memory.all),
      unstored_charge_(memory.unstored) {}

Result<size_t> KeyIndex::Load(std::span<const std::string_view> keys) {
  if (!memory_.all.HasRoomFor(0)) Evict(4 * keys.size());
  std::vector<std::string_view> missing;
  std::vector<size_t> positions;
  for (size_t i = 0; i < keys.size(); ++i) {
    if (const auto found = rows_.find(keys[i]); found != rows_.end()) {
      (*found)->Prefetch();
    } else if (!complete_) {
      missing.push_back(keys[i]);
      positions.push_back(i);
    }
  }
  if (missing.empty()) return keys.size();

  Entries found;
  const size_t read = TRY(store_.Get(id_, missing, found));
  for (KeyEntry::Ptr& entry : found) {
    if (!Insert(entry.get()).second) continue;
    clean_bytes_ += entry->footprint();
    Enlist(clean_, std::move(entry), kClean);
  }
  Account();
  return read == missing.size() ? keys.size() : positions[read];
}

const KeyEntry* KeyIndex::Committed(std::string_view key) {
  const auto found = rows_.find(key);
  if (found == rows_.end() || (*found)->deleted()) return nullptr;
  (*found)->used_ = true;
  return *found;
}

const KeyEntry* KeyIndex::Latest(std::string_view key) {
  const auto found = latest_pending_.find(key);
  if (found != latest_pending_.end()) return (*found)->deleted() ? nullptr : *found;
  const KeyEntry* entry = Committed(key);
  // The write that follows will take it from its list.
  if (entry && entry->state_ == kClean) __builtin_prefetch(&clean_[entry->slot_]);
  return entry;
}

Status KeyIndex::Scan(std::string_view prefix, const KeyStore::Visitor& visit) {
  if (!ordered_) {
    ordered_.emplace();
    for (const Entries* list : {&frozen_, &dirty_}) {
      for (const KeyEntry::Ptr& entry : *list) InsertOrRepoint(*ordered_, entry.get());
    }
    Account();
  }
  auto next = ordered_->lower_bound(prefix);
  bool going = true;
  // Visits the rows in memory up to `last`, and returns whether one of them had that key.
  const auto visit_unstored = [&](std::optional<std::string_view> last) {
    bool replaced = false;
    for (; going && next != ordered_->end(); ++next) {
      const KeyEntry& entry = **next;
      if (last ? entry.key() > *last : !entry.key().starts_with(prefix)) break;
      replaced = entry.key() == last;
      if (!entry.deleted()) going = visit(entry.key(), entry.value());
    }
    return replaced;
  };
  TRY(store_.Scan(id_, prefix, [&](std::string_view key, std::string_view value) {
    if (!visit_unstored(key) && going) going = visit(key, value);
    return going;
  }));
  visit_unstored(std::nullopt);
  return {};
}

Result<std::unique_ptr<RowCursor>> KeyIndex::Capture() {
  Entries copies;
  for (const Entries* list : {&frozen_, &dirty_}) {
    for (const KeyEntry::Ptr& entry : *list) {
      if (entry->state_ != kStale)
        copies.push_back(KeyEntry::Make(entry->key(), entry->value(), entry->offset(), kClean));
    }
  }
  auto stored = TRY(store_.Read(id_));
  return std::make_unique<RowCursor>(std::move(stored), std::move(copies), committed_, memory_.all);
}

void KeyIndex::Put(std::string_view key, std::string_view value, Offset offset, bool replaces) {
  Replay(key, value, offset, replaces);
  InsertOrRepoint(latest_pending_, pending_.back().get());
}

void KeyIndex::Replay(std::string_view key, std::string_view value, Offset offset, bool replaces) {
  KeyEntry* entry = pending_.emplace_back(KeyEntry::Make(key, value, offset, kPending)).get();
  entry->row_change_ = static_cast<int8_t>((value.empty() ? 0 : 1) - (replaces ? 1 : 0));
  unstored_bytes_ += entry->footprint();
  if (pending_.size() % kLoadSize == 1) Account();
}

void KeyIndex::Truncate(Offset offset) {
  if (pending_.empty() || pending_.back()->offset() < offset) return;
  latest_pending_.clear();
  for (; !pending_.empty() && pending_.back()->offset() >= offset; pending_.pop_back()) {
    unstored_bytes_ -= pending_.back()->footprint();
  }
  for (const KeyEntry::Ptr& entry : pending_) InsertOrRepoint(latest_pending_, entry.get());
  Account();
}

void KeyIndex::Commit(Offset offset) {
  committed_ = std::max(committed_, offset);
  const bool all = pending_.empty() || pending_.back()->offset() < offset;
  const bool replayed = latest_pending_.empty();
  const bool cached = all && !replayed && pending_.size() <= 8 * kLoadSize;
  if (all && !replayed) latest_pending_ = Lookup(std::min(pending_.size(), 8 * kLoadSize));
  for (size_t i = 0; !pending_.empty() && pending_.front()->offset() < offset;
       pending_.pop_front()) {
    if (!cached && i++ % kLoadSize == 0) PrefetchReplaced();
    if (!all && !replayed) {
      const auto latest = latest_pending_.find(pending_.front().get());
      if (*latest == pending_.front().get()) latest_pending_.erase(latest);
    }
    Apply(std::move(pending_.front()));
  }
  Account();
}

// No Load() has come before, or later writes have since pushed its rows out of the processor's
// cache. In loops of their own, the misses overlap.
void KeyIndex::PrefetchReplaced() {
  std::array<const KeyEntry*, kLoadSize> replaced{};
  for (const auto& [entry, old] : std::views::zip(pending_, replaced)) {
    if (entry->offset() >= committed_) break;
    if (const auto found = rows_.find(entry.get()); found != rows_.end())
      (old = *found)->Prefetch();
  }
  for (const KeyEntry* old : replaced) {
    if (old && old->state_ == kClean) __builtin_prefetch(&clean_[old->slot_]);
    if (old && old->state_ == kDirty) __builtin_prefetch(&dirty_[old->slot_]);
  }
}

std::pair<KeyIndex::Lookup::iterator, bool> KeyIndex::Insert(KeyEntry* entry) {
  if (rows_.size() >= rows_.max_load()) Rehash();
  return rows_.insert(entry);
}

// The set's own would wait for each entry's key in turn.
void KeyIndex::Rehash() {
  Lookup fitting;
  fitting.reserve(rows_.size() + rows_.size() / 32 + 1);
  auto ahead = std::ranges::next(rows_.begin(), 3 * kAhead, rows_.end());
  for (KeyEntry* entry : rows_) {
    if (ahead != rows_.end()) __builtin_prefetch(*ahead++);
    fitting.insert(entry);
  }
  rows_ = std::move(fitting);
}

void KeyIndex::Apply(KeyEntry::Ptr entry) {
  row_count_ += entry->row_change_;
  const auto [element, added] = Insert(entry.get());
  KeyEntry* const old = added ? nullptr : *element;
  const bool owned = old != nullptr && old->state_ != kFrozen;
  KeyEntry::Ptr replaced;
  if (owned && old->state_ == kDirty) {
    unstored_bytes_ -= old->footprint();
    replaced = std::move(dirty_[old->slot_]);
  } else if (owned) {
    replaced = TakeClean(*old);
  } else if (old) {
    old->state_ = kStale;
  }
  const bool listed = owned && old->state_ == kDirty;
  const uint32_t slot = listed ? old->slot_ : 0;
  // Freeing the new entry costs the allocator no cache miss, where freeing the old one would.
  if (owned && old->footprint() == entry->footprint()) {
    old->Assign(*entry);
    entry.swap(replaced);
  }
  Repoint(*element, entry.get());
  if (ordered_) InsertOrRepoint(*ordered_, entry.get());
  entry->used_ = !added;
  if (listed) {
    entry->state_ = kDirty;
    entry->slot_ = slot;
    dirty_[slot] = std::move(entry);
  } else {
    Enlist(dirty_, std::move(entry), kDirty);
  }
}

void KeyIndex::Enlist(Entries& list, KeyEntry::Ptr entry, KeyEntry::State state) {
  entry->state_ = state;
  entry->slot_ = static_cast<uint32_t>(list.size());
  list.push_back(std::move(entry));
}

KeyEntry::Ptr KeyIndex::TakeClean(const KeyEntry& entry) {
  if (clean_.size() > kAhead) clean_.end()[-kAhead]->Prefetch();
  clean_bytes_ -= entry.footprint();
  const uint32_t slot = entry.slot_;
  clean_.back()->slot_ = slot;
  clean_[slot].swap(clean_.back());
  KeyEntry::Ptr taken = std::move(clean_.back());
  clean_.pop_back();
  return taken;
}

KeyStore::Delta KeyIndex::Freeze() {
  frozen_ = std::exchange(dirty_, {});
  for (const KeyEntry::Ptr& entry : frozen_) entry->state_ = kFrozen;
  frozen_end_ = committed_;
  return {id_, {frozen_end_, row_count_}, frozen_};
}

void KeyIndex::Thaw(bool stored) {
  ordered_.reset();
  if (stored) stored_end_ = frozen_end_;
  Entries thawed = std::exchange(frozen_, {});
  for (size_t i = 0; i < thawed.size(); ++i) {
    if (i + kAhead < thawed.size()) __builtin_prefetch(thawed[i + kAhead].get());
    KeyEntry::Ptr entry = std::move(thawed[i]);
    const bool current = entry->state_ == kFrozen;
    if (current && !stored) {
      Enlist(dirty_, std::move(entry), kDirty);
      continue;
    }
    unstored_bytes_ -= entry->footprint();
    if (!current) continue;
    if (entry->deleted()) {
      rows_.erase(entry.get());
    } else {
      clean_bytes_ += entry->footprint();
      Enlist(clean_, std::move(entry), kClean);
    }
  }
  Account();
}

size_t KeyIndex::Evict(size_t count) {
  size_t seen = 0;
  for (; seen < count && !clean_.empty(); ++seen, ++hand_) {
    if (hand_ >= clean_.size()) hand_ = 0;
    if (hand_ + kAhead < clean_.size()) __builtin_prefetch(clean_[hand_ + kAhead].get());
    KeyEntry& entry = *clean_[hand_];
    if (std::exchange(entry.used_, false)) continue;
    complete_ = false;
    rows_.erase(&entry);
    TakeClean(entry);
  }
  if (rows_.size() < rows_.bucket_count() / 4) {
    Rehash();
    clean_.shrink_to_fit();
  }
  Account();
  return seen;
}

void KeyIndex::Account() {
  constexpr int64_t kOrderedNodeBytes = 48;
  const int64_t unstored =
      unstored_bytes_ + (ordered_ ? std::ssize(*ordered_) * kOrderedNodeBytes : 0);
  unstored_charge_.Set(unstored);
  all_charge_.Set(unstored + clean_bytes_);
}

}  // namespace freshet
