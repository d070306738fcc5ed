#include "table/changelog.h"

#include <algorithm>

#include "format/row.h"

namespace freshet {
namespace {

size_t SequenceColumnOf(const Table& table) {
  return *table.info->descriptor.schema.Find(table.info->options.sequence_column);
}

}  // namespace

ChangelogWriter::ChangelogWriter(const Table& table, const WriteBatch& writes, RowMerger merger,
                                 Offset base, size_t max_bytes, NextId next_id)
    : table_(table),
      format_(table.format),
      writes_(writes),
      merger_(std::move(merger)),
      base_(base),
      max_bytes_(max_bytes),
      next_id_(std::move(next_id)),
      as_sent_(merger_.plain() && writes.schema_id() == format_.schema_id),
      old_(format_.columns().size()),
      new_(format_.columns().size()) {
  keys_.reserve(2 * writes.size());
  rows_.reserve(2 * writes.size());
}

Status ChangelogWriter::MergeSome(const KeyViews& views) {
  index_ = views.rows.get();
  tombstones_ = views.tombstones.get();
  auto keys = writes_.keys().subspan(next_, std::min(writes_.size() - next_, KeyIndex::kLoadSize));
  if (keys.empty()) return {};
  keys = keys.first(TRY(index_->Load(keys)));
  if (tombstones_) keys = keys.first(TRY(tombstones_->Load(keys)));
  for (const size_t end = next_ + keys.size(); next_ < end; ++next_) {
    const WriteBatch::Write write = writes_[next_];
    TRY(write.removes ? Delete(write) : Upsert(write));
  }
  return {};
}

Status ChangelogWriter::Upsert(const WriteBatch::Write& write) {
  const KeyEntry* old = index_->Latest(write.key);
  if (as_sent_ && !tombstones_) return Replace(write.key, old, write.row);
  TRY(table_.Decode(writes_.schema_id(), write.row, new_));
  TRY(DecodeOld(old));
  if (tombstones_) {
    if (IsLate(write.key, old)) return {};
    SetTombstone(write.key, {});
  }
  if (!merger_.plain() && !TRY(merger_.Merge(old ? std::span(old_) : std::span<Value>(), new_)))
    return {};
  if (const auto column = merger_.auto_increment_column(); column && !old)
    new_[*column] = Value::Number(TRY(next_id_()));
  // A later write of the batch may be merged with this row before Finish() checks it.
  TRY(CheckValues(format_.kv_format, format_.columns(), new_));
  return Replace(write.key, old, as_sent_ ? write.row : Keep(new_));
}

Status ChangelogWriter::DecodeOld(const KeyEntry* old) {
  return old ? table_.Decode(SchemaOfValue(old->value()), RowOfValue(old->value()), old_)
             : Status();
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

Status ChangelogWriter::Delete(const WriteBatch::Write& write) {
  const std::string_view key = write.key;
  if (merger_.delete_behavior() == DeleteBehavior::kDisable) {
    return Fail(Errc::kDeletesDisabled, "deletes are disabled by table.delete.behavior");
  }
  if (merger_.delete_behavior() == DeleteBehavior::kIgnore) return {};
  const KeyEntry* old = index_->Latest(key);
  if (!merger_.plain() || tombstones_) TRY(DecodeOld(old));
  if (old && write.row.empty() && !merger_.plain()) {
    new_ = old_;
    if (merger_.Clear(new_)) return Replace(key, old, Keep(new_));
  }
  if (tombstones_) {
    // A delete without a sequence is never late, and takes that of the row.
    const size_t column = SequenceColumnOf(table_);
    if (!write.row.empty()) TRY(table_.Decode(writes_.schema_id(), write.row, new_));
    const bool ordered = !write.row.empty() && !new_[column].null;
    if (ordered && IsLate(key, old)) return {};
    if (ordered || old) SetTombstone(key, ordered ? new_[column] : old_[column]);
  }
  if (!old) return {};

  const Offset offset = base_ + std::ssize(rows_);
  TRY(LogOld(ChangeType::kDelete, key, *old));
  annotation_.superseded.push_back(old->offset());
  index_->Put(key, {}, offset, true);
  return {};
}

Status ChangelogWriter::Replace(std::string_view key, const KeyEntry* old, std::string_view row) {
  const bool full = table_.info->options.changelog_image == ChangelogImage::kFull;
  if (old) {
    annotation_.superseded.push_back(old->offset());
    if (full) TRY(LogOld(ChangeType::kUpdateBefore, key, *old));
  }
  // With the WAL image Fluss does not look for the old row of a plain upsert, and calls it an
  // update.
  const bool update = old != nullptr || (!full && merger_.plain());
  const Offset offset = base_ + std::ssize(rows_);
  TRY(Log(update ? ChangeType::kUpdateAfter : ChangeType::kInsert, key, row));
  space_.clear();
  PutValue(space_, format_.schema_id, row);
  index_->Put(key, space_, offset, old != nullptr);
  return {};
}

std::string_view ChangelogWriter::Keep(std::span<const Value> values) {
  space_.clear();
  EncodeRow(format_.kv_format, format_.columns(), values, space_);
  return kept_rows_.Keep(space_);
}

Status ChangelogWriter::LogOld(ChangeType change, std::string_view key, const KeyEntry& old) {
  if (SchemaOfValue(old.value()) == format_.schema_id)
    return Log(change, key, kept_rows_.Keep(RowOfValue(old.value())));
  TRY(DecodeOld(&old));
  return Log(change, key, Keep(old_));
}

Status ChangelogWriter::Log(ChangeType change, std::string_view key, std::string_view row) {
  changes_.push_back(static_cast<char>(change));
  keys_.push_back(key);
  rows_.push_back(row);
  row_bytes_ += row.size();
  if (row_bytes_ <= max_bytes_) return {};
  return Fail(Errc::kTooLarge,
              "the changes of one batch exceed {} bytes; send smaller batches or raise "
              "server.memory",
              max_bytes_);
}

// The annotation has the key of each record but of old images, and then the changes to tombstones.
Result<WholeBatch> ChangelogWriter::Finish(bool compress_small) {
  const auto& columns = writes_.columns();
  if (columns && as_sent_ && format_.log_format == LogFormat::kArrow &&
      changes_ == columns->change_types &&
      !changes_.contains(static_cast<char>(ChangeType::kDelete))) {
    annotation_.keys.assign(columns->keys).append(tombstone_changes_);
    return columns->changelog;
  }
  std::vector<uint32_t> rounded;
  TRY(batch_.emplace(format_, max_bytes_ / 2).AddEncoded(changes_, rows_, rounded));
  auto next_rounded = rounded.begin();
  for (size_t i = 0; i < rows_.size(); ++i) {
    const bool inexact = next_rounded != rounded.end() && *next_rounded == i;
    if (inexact) ++next_rounded;
    const auto change = static_cast<ChangeType>(changes_[i]);
    if (change == ChangeType::kUpdateBefore) continue;
    PutChangeKey(annotation_.keys, keys_[i],
                 inexact && change != ChangeType::kDelete ? std::optional(rows_[i]) : std::nullopt);
  }
  annotation_.keys += tombstone_changes_;
  const auto [header, bytes] = batch_->Finish(
      writes_.from(), table_.LightCompression(compress_small ? SIZE_MAX : row_bytes_));
  return WholeBatch{header, bytes};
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
        const auto [key, exact_row] = TakeChangeKey(keys);
        if (!keys.ok())
          return Fail(Errc::kDamaged, "the changelog has no key for offset {}", offset);
        return visit({change, offset, key, exact_row.empty() ? row : exact_row});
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
