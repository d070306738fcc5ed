#include "table/changelog.h"

#include <algorithm>

#include "format/row.h"

namespace freshet {
namespace {

// Clients encode keys, so a key cannot be told from its row. The annotation therefore holds one for
// each record but those of old images, and the row too where the batch has rounded it.
// The changes to tombstones follow those.
void PutKey(std::string& out, std::string_view key, std::optional<std::string_view> exact_row) {
  PutVarint(out, key.size() * 2 + (exact_row ? 1 : 0));
  out.append(key);
  if (exact_row) PutSized(out, *exact_row);
}

size_t SequenceColumnOf(const Table& table) {
  return *table.info->descriptor.schema.Find(table.info->options.sequence_column);
}

}  // namespace

ChangelogWriter::ChangelogWriter(const Table& table, RowMerger merger, const KeyViews& views,
                                 Offset base, size_t max_bytes, NextId next_id)
    : table_(table),
      format_(table.format),
      merger_(std::move(merger)),
      index_(*views.rows),
      tombstones_(views.tombstones.get()),
      base_(base),
      next_id_(std::move(next_id)),
      batch_(format_, max_bytes),
      old_(format_.columns().size()),
      new_(format_.columns().size()) {}

Status ChangelogWriter::Write(KvBatchReader& batch, std::string_view deletes) {
  TRY(table_.ColumnsOf(batch.schema_id));
  std::vector<KvRecord> records;
  std::vector<std::string_view> keys;
  for (ByteReader signs(deletes); !batch.done() || !records.empty();) {
    while (!batch.done() && records.size() < KeyIndex::kLoadSize) {
      keys.push_back(records.emplace_back(batch.Next()).key);
    }
    size_t loaded = TRY(index_.Load(keys));
    if (tombstones_) loaded = TRY(tombstones_->Load(std::span(keys).first(loaded)));
    const auto ready = static_cast<ptrdiff_t>(loaded);
    for (const KvRecord& record : std::span(records).first(ready)) {
      const bool removes = record.row.empty() || (!deletes.empty() && signs.Get<char>() != 0);
      TRY(removes ? Delete(record, batch.schema_id) : Upsert(record, batch.schema_id));
    }
    records.erase(records.begin(), records.begin() + ready);
    keys.erase(keys.begin(), keys.begin() + ready);
  }
  annotation_.keys += tombstone_changes_;
  return {};
}

Status ChangelogWriter::Upsert(const KvRecord& record, SchemaId schema) {
  TRY(table_.Decode(schema, record.row, new_));
  const KeyEntry* old = index_.Latest(record.key);
  if (old) TRY(table_.Decode(SchemaOfValue(old->value()), RowOfValue(old->value()), old_));
  if (tombstones_) {
    if (IsLate(record.key, old)) return {};
    SetTombstone(record.key, {});
  }
  if (!merger_.plain() && !TRY(merger_.Merge(old ? std::span(old_) : std::span<Value>(), new_)))
    return {};
  if (const auto column = merger_.auto_increment_column(); column && !old)
    new_[*column] = Value::Number(TRY(next_id_()));
  TRY(CheckValues(format_.kv_format, format_.columns(), new_));
  const bool as_sent = merger_.plain() && schema == format_.schema_id;
  return Replace(record.key, old, as_sent ? record.row : Encode(new_, merged_));
}

bool ChangelogWriter::IsLate(std::string_view key, const KeyEntry* old) {
  const std::optional<size_t> column = merger_.sequence_column();
  if (!column) return false;
  Value held = old ? old_[*column] : Value{};
  if (const KeyEntry* tombstone = old ? nullptr : tombstones_->Latest(key)) {
    ByteReader in(tombstone->value());
    held = ReadCompacted(format_.columns()[*column].type, in);
  }
  return IsEarlierSequence(new_[*column], held);
}

void ChangelogWriter::SetTombstone(std::string_view key, const Value& sequence) {
  const bool had = tombstones_->Latest(key) != nullptr;
  if (!had && sequence.null) return;
  std::string value;
  if (!sequence.null)
    WriteCompacted(format_.columns()[SequenceColumnOf(table_)].type, sequence, value);
  // They are committed and taken back with the whole batch, and are not counted.
  tombstones_->Put(key, value, base_, !sequence.null);
  PutSized(tombstone_changes_, key);
  PutSized(tombstone_changes_, value);
}

Status ChangelogWriter::Delete(const KvRecord& record, SchemaId schema) {
  const std::string_view key = record.key;
  if (merger_.delete_behavior() == DeleteBehavior::kDisable) {
    return Fail(Errc::kDeletesDisabled, "deletes are disabled by table.delete.behavior");
  }
  if (merger_.delete_behavior() == DeleteBehavior::kIgnore) return {};
  const KeyEntry* old = index_.Latest(key);
  if (old) TRY(table_.Decode(SchemaOfValue(old->value()), RowOfValue(old->value()), old_));
  if (old && record.row.empty()) {
    new_ = old_;
    if (merger_.Clear(new_)) return Replace(key, old, Encode(new_, merged_));
  }
  if (tombstones_) {
    // A delete without a sequence is never late, and takes that of the row.
    const size_t column = SequenceColumnOf(table_);
    if (!record.row.empty()) TRY(table_.Decode(schema, record.row, new_));
    const bool ordered = !record.row.empty() && !new_[column].null;
    if (ordered && IsLate(key, old)) return {};
    if (ordered || old) SetTombstone(key, ordered ? new_[column] : old_[column]);
  }
  if (!old) return {};

  const Offset offset = base_ + batch_.count();
  TRY(AddOld(ChangeType::kDelete, *old));
  annotation_.superseded.push_back(old->offset());
  PutKey(annotation_.keys, key, std::nullopt);
  index_.Put(key, {}, offset, true);
  return {};
}

Status ChangelogWriter::Replace(std::string_view key, const KeyEntry* old, std::string_view row) {
  const bool full = table_.info->options.changelog_image == ChangelogImage::kFull;
  if (old) {
    annotation_.superseded.push_back(old->offset());
    if (full) TRY(AddOld(ChangeType::kUpdateBefore, *old));
  }
  // With the WAL image Fluss does not look for the old row of a plain upsert, and calls it an
  // update.
  const bool update = old != nullptr || (!full && merger_.plain());
  const Offset offset = base_ + batch_.count();
  const Fidelity fidelity =
      TRY(batch_.Add(update ? ChangeType::kUpdateAfter : ChangeType::kInsert, row, new_));
  PutKey(annotation_.keys, key, fidelity == Fidelity::kExact ? std::nullopt : std::optional(row));
  value_.clear();
  PutValue(value_, format_.schema_id, row);
  index_.Put(key, value_, offset, old != nullptr);
  return {};
}

std::string_view ChangelogWriter::Encode(std::span<const Value> values, std::string& space) const {
  space.clear();
  EncodeRow(format_.kv_format, format_.columns(), values, space);
  return space;
}

Status ChangelogWriter::AddOld(ChangeType change, const KeyEntry& old) {
  const bool current = SchemaOfValue(old.value()) == format_.schema_id;
  TRY(batch_.Add(change, current ? RowOfValue(old.value()) : Encode(old_, widened_), old_));
  return {};
}

Result<std::string_view> ReadChangelog(const Table& table, const BatchHeader& header,
                                       std::string_view batch, const Annotation& annotation,
                                       const std::function<Status(const KeyChange&)>& visit) {
  std::optional<TableFormat> earlier;
  const TableFormat& format = *TRY(table.FormatOf(header.schema_id, earlier));
  ByteReader keys(annotation.keys);
  int64_t count = 0;
  TRY(ReadRecords(
      format, header, batch,
      [&](ChangeType change, std::string_view row) -> Status {
        const Offset offset = header.base + count++;
        if (change == ChangeType::kUpdateBefore) return {};
        const uint64_t size_and_flag = keys.Varint();
        const std::string_view key = keys.Take(size_and_flag / 2);
        if (size_and_flag % 2 == 1) row = keys.Sized();
        if (!keys.ok())
          return Fail(Errc::kDamaged, "the changelog has no key for offset {}", offset);
        return visit({change, offset, key, row});
      },
      OldImages::kSkip));
  return keys.rest();
}

Status ReplayChangelog(const Table& table, const BatchHeader& header, std::string_view batch,
                       const Annotation& annotation, const KeyViews& views) {
  // A batch is committed whole, so it matters only how many of its records replace a row.
  int64_t replacing = std::ssize(annotation.superseded);
  std::string value;
  ByteReader keys(TRY(ReadChangelog(table, header, batch, annotation, [&](const KeyChange& next) {
    value.clear();
    if (next.change != ChangeType::kDelete) PutValue(value, header.schema_id, next.row);
    views.rows->Replay(next.key, value, next.offset, replacing-- > 0);
    return Status();
  })));
  while (views.tombstones && !keys.rest().empty()) {
    const std::string_view key = keys.Sized();
    const std::string_view sequence = keys.Sized();
    views.tombstones->Replay(key, sequence, header.base, !sequence.empty());
  }
  views.ForEach([&](KeyIndex& index) { index.Commit(header.end()); });
  return {};
}

}  // namespace freshet
