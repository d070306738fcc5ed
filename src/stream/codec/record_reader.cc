#include "stream/codec/record_reader.h"

#include <ranges>

#include "format/row.h"

namespace freshet::stream {
namespace {

Status Blame(std::string_view side, Status status) {
  if (!status && IsRecordFault(status.error()))
    status.error().message.insert(0, fmt::format("cannot read its {}: ", side));
  return status;
}

}  // namespace

RecordReader::RecordReader(const Relation& relation, const ReadRequest& request)
    : relation_(relation),
      format_(request.format),
      with_key_(request.with_key),
      key_fields_(relation.KeyFields()) {
  for (const auto& [place, name] : std::views::enumerate(relation.schema.primary_key)) {
    const size_t column = *relation.schema.Find(name);
    size_t member = std::ranges::find(key_fields_, name, &Field::name) - key_fields_.begin();
    if (member == key_fields_.size() && member == relation.schema.primary_key.size())
      member = place;
    if (member < key_fields_.size() &&
        key_fields_[member].type.kind == relation.schema.columns[column].type.kind)
      key_columns_.emplace_back(column, member);
  }
}

Result<std::unique_ptr<RecordReader>> RecordReader::Open(const Context& context,
                                                         const Relation& relation,
                                                         const ReadRequest& request) {
  std::unique_ptr<RecordReader> reader(new RecordReader(relation, request));
  reader->value_decoder_ =
      TRY(OpenDecoder(context, {relation, Side::kValue, relation.schema.columns, request.format}));
  if (request.with_key || relation.keyed())
    reader->key_decoder_ =
        TRY(OpenDecoder(context, {relation, Side::kKey, reader->key_fields_, request.format}));
  return reader;
}

Status RecordReader::Read(Chunk& chunk, size_t record) {
  Status status = Fill(chunk.records[record], chunk.Row(record), chunk.arena);
  if (status || !IsRecordFault(status.error())) return status;
  std::ranges::fill(chunk.Row(record), Value());
  chunk.faults[record] = std::move(status.error().message);
  return {};
}

Status RecordReader::Fill(Record& record, std::span<Value> row, Arena& arena) {
  const std::span<const Field> columns = relation_.schema.columns;
  if (relation_.keyed())
    record.change = record.tombstone ? ChangeType::kDelete : ChangeType::kUpdateAfter;
  if (record.value)
    TRY(Blame("value", value_decoder_->Decode(*record.value, row.first(columns.size()), arena)));
  const bool lacks_key =
      std::ranges::any_of(key_columns_, [&](const auto& each) { return row[each.first].null; });
  if (record.key && (with_key_ || lacks_key)) TRY(Blame("key", ReadKey(*record.key, row, arena)));
  for (size_t i = 0; i < columns.size() && !record.tombstone; ++i) {
    const TypeKind kind = columns[i].type.kind;
    if (row[i].null
            ? columns[i].type.nullable
            : kind == TypeKind::kBigInt || (kind == TypeKind::kString && IsAscii(row[i].bytes)))
      continue;
    TRY(Blame("value", CheckValues(format_, columns.subspan(i, 1), row.subspan(i, 1))));
  }
  return {};
}

Status RecordReader::ReadKey(std::string_view bytes, std::span<Value> row, Arena& arena) {
  key_.assign(key_fields_.size(), {});
  TRY(key_decoder_->Decode(bytes, key_, arena));
  TRY(CheckValues(format_, key_fields_, key_));
  for (const auto& [column, member] : key_columns_) {
    if (row[column].null) row[column] = key_[member];
  }
  if (!with_key_) return {};
  Value& whole = row[relation_.schema.columns.size()] = key_[0];
  if (relation_.key_type->kind == TypeKind::kRow) {
    std::string members;
    EncodeRow(format_, key_fields_, key_, members);
    whole = Value::Bytes(arena.Keep(members));
  }
  return {};
}

}  // namespace freshet::stream
