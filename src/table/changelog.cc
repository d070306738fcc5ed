#include "table/changelog.h"

#include <algorithm>
#include <limits>

#include "format/row.h"

namespace freshet {
namespace {

// Clients encode keys, so a key cannot be told from its row. The annotation therefore holds one for
// each record but those of old images, and the row too where the batch has rounded it.
void PutKey(std::string& out, std::string_view key, std::optional<std::string_view> exact_row) {
  PutVarint(out, key.size() * 2 + (exact_row ? 1 : 0));
  out.append(key);
  if (exact_row) PutSized(out, *exact_row);
}

}  // namespace

ChangelogWriter::ChangelogWriter(const TableFormat& format, const TableOptions& options,
                                 const RowMerger& merger, KeyIndex& index, Offset base,
                                 size_t max_bytes, NextId next_id)
    : format_(format),
      options_(options),
      merger_(merger),
      index_(index),
      base_(base),
      next_id_(std::move(next_id)),
      batch_(format, max_bytes),
      old_(format.columns().size()),
      new_(format.columns().size()) {}

Status ChangelogWriter::Write(KvBatchReader& batch) {
  std::vector<KvRecord> records;
  std::vector<std::string_view> keys;
  while (!batch.done() || !records.empty()) {
    while (!batch.done() && records.size() < KeyIndex::kLoadSize) {
      keys.push_back(records.emplace_back(batch.Next()).key);
    }
    const auto ready = static_cast<ptrdiff_t>(TRY(index_.Load(keys)));
    for (const KvRecord& record : std::span(records).first(ready)) {
      TRY(record.row.empty() ? Delete(record.key) : Upsert(record));
    }
    records.erase(records.begin(), records.begin() + ready);
    keys.erase(keys.begin(), keys.begin() + ready);
  }
  return {};
}

Status ChangelogWriter::Upsert(const KvRecord& record) {
  TRY(DecodeRow(format_.kv_format, format_.columns(), record.row, new_));
  const KeyEntry* old = index_.Latest(record.key);
  if (old && merger_.key_only()) return {};
  if (old) TRY(DecodeOld(*old));
  if (merger_.partial()) merger_.Update(old ? std::span(old_) : std::span<Value>(), new_);
  if (const auto column = merger_.auto_increment_column(); column && !old) {
    const int64_t id = TRY(next_id_());
    const Field& field = format_.columns()[*column];
    if (field.type.kind == TypeKind::kInt && id > std::numeric_limits<int32_t>::max()) {
      return Fail(Errc::kMalformed, "the auto-increment column '{}' has run out of INT values",
                  field.name);
    }
    new_[*column] = Value::Number(id);
  }
  TRY(CheckValues(format_.kv_format, format_.columns(), new_));
  return Replace(record.key, old, merger_.partial() ? EncodeNew() : record.row);
}

Status ChangelogWriter::Delete(std::string_view key) {
  if (options_.delete_behavior == DeleteBehavior::kDisable) {
    return Fail(Errc::kDeletesDisabled, "deletes are disabled by table.delete.behavior");
  }
  const KeyEntry* old = index_.Latest(key);
  if (!old || options_.delete_behavior == DeleteBehavior::kIgnore) return {};
  TRY(DecodeOld(*old));
  new_ = old_;
  if (merger_.Clear(new_)) return Replace(key, old, EncodeNew());

  const Offset offset = base_ + batch_.count();
  TRY(batch_.Add(ChangeType::kDelete, RowOfValue(old->value()), old_));
  annotation_.superseded.push_back(old->offset());
  PutKey(annotation_.keys, key, std::nullopt);
  index_.Put(key, {}, offset);
  return {};
}

Status ChangelogWriter::Replace(std::string_view key, const KeyEntry* old, std::string_view row) {
  const bool full = options_.changelog_image == ChangelogImage::kFull;
  if (old) {
    annotation_.superseded.push_back(old->offset());
    if (full) TRY(batch_.Add(ChangeType::kUpdateBefore, RowOfValue(old->value()), old_));
  }
  // With the WAL image Fluss does not look for the old row of a plain upsert, and calls it an
  // update.
  const bool update = old != nullptr || (!full && !merger_.partial());
  const Offset offset = base_ + batch_.count();
  const Fidelity fidelity =
      TRY(batch_.Add(update ? ChangeType::kUpdateAfter : ChangeType::kInsert, row, new_));
  PutKey(annotation_.keys, key, fidelity == Fidelity::kExact ? std::nullopt : std::optional(row));
  value_.clear();
  PutValue(value_, format_.schema_id, row);
  index_.Put(key, value_, offset);
  return {};
}

Status ChangelogWriter::DecodeOld(const KeyEntry& old) {
  return DecodeRow(format_.kv_format, format_.columns(), RowOfValue(old.value()), old_);
}

std::string_view ChangelogWriter::EncodeNew() {
  merged_.clear();
  EncodeRow(format_.kv_format, format_.columns(), new_, merged_);
  return merged_;
}

Status ReplayChangelog(const TableFormat& format, const BatchHeader& header, std::string_view batch,
                       const Annotation& annotation, KeyIndex& index) {
  ByteReader keys(annotation.keys);
  std::string value;
  int64_t count = 0;
  TRY(ReadRecords(format, header, batch, [&](ChangeType change, std::string_view row) -> Status {
    const Offset offset = header.base + count++;
    if (change == ChangeType::kUpdateBefore) return {};
    const uint64_t size_and_flag = keys.Varint();
    const std::string_view key = keys.Take(size_and_flag / 2);
    if (size_and_flag % 2 == 1) row = keys.Sized();
    if (!keys.ok()) return Fail(Errc::kDamaged, "the changelog has no key for offset {}", offset);
    value.clear();
    if (change != ChangeType::kDelete) PutValue(value, header.schema_id, row);
    index.Put(key, value, offset);
    return {};
  }));
  index.Commit(header.end());
  return {};
}

}  // namespace freshet
