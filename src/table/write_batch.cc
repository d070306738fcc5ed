#include "table/write_batch.h"

#include "format/arrow_reader.h"
#include "format/arrow_rows.h"

namespace freshet {
namespace {

// Both encodings start with their size and then a version. Those of Fluss's KV batches are from 0.
constexpr uint8_t kFirstColumnsVersion = 128;
constexpr uint32_t kColumnsVersion = 1;

}  // namespace

void PutChangeKey(std::string& out, std::string_view key,
                  std::optional<std::string_view> exact_row) {
  PutVarint(out, key.size() * 2 + (exact_row ? 1 : 0));
  out.append(key);
  if (exact_row) PutSized(out, *exact_row);
}

KvRecord TakeChangeKey(ByteReader& keys) {
  const uint64_t size_and_flag = keys.Varint();
  const std::string_view key = keys.Take(size_and_flag / 2);
  return {key, size_and_flag % 2 == 1 ? keys.Sized() : std::string_view()};
}

std::string WriteBatch::EncodeColumns(std::string_view changelog, std::string_view keys,
                                      Deletes deletes) {
  std::string encoded;
  encoded.reserve(changelog.size() + keys.size() + 16);
  Put<uint32_t>(encoded, changelog.size());
  Put<uint8_t>(encoded, kFirstColumnsVersion + kColumnsVersion - 1);
  Put<Deletes>(encoded, deletes);
  encoded.append(changelog).append(keys);
  return encoded;
}

WriteBatch::WriteBatch(KvBatchReader rows, std::string_view deletes)
    : schema_id_(rows.schema_id), from_(rows.from) {
  keys_.reserve(rows.count);
  rows_.reserve(rows.count);
  removes_.reserve(rows.count);
  for (ByteReader signs(deletes); !rows.done();) {
    const auto [key, row] = rows.Next();
    const bool signed_off = !deletes.empty() && signs.Get<char>() != 0;
    Add({key, row, row.empty() || signed_off});
  }
}

void WriteBatch::Add(const Write& write) {
  keys_.push_back(write.key);
  rows_.push_back(write.row);
  removes_.push_back(write.removes ? 1 : 0);
  bytes_ += write.key.size() + write.row.size();
}

Result<WriteBatch> WriteBatch::Open(const Table& table, std::string_view encoded,
                                    std::string_view deletes) {
  ByteReader in(encoded);
  const auto changelog_size = in.Get<uint32_t>();
  const auto version = in.Get<uint8_t>();
  if (version < kFirstColumnsVersion) return WriteBatch(TRY(KvBatchReader::Open(encoded)), deletes);
  TRY(CheckFormatVersion("a batch of writes", version - kFirstColumnsVersion + 1, kColumnsVersion));
  const bool bare = in.Get<Deletes>() == Deletes::kBare;
  const std::string_view changelog = in.Take(changelog_size);
  const BatchHeader header = TRY(BatchHeader::Parse(changelog));
  // A delete or a partial update has nulls in the columns that it leaves out, whatever their types.
  std::vector<Field> columns(std::from_range, TRY(table.ColumnsOf(header.schema_id)));
  for (Field& column : columns) column.type.nullable = true;
  const ArrowLayout layout(columns);
  const ArrowRecords records =
      TRY(SplitArrowRecords(header, changelog.substr(header.records_position())));
  const auto reader = TRY(ArrowReader::Open(layout, records.message, header.record_count));

  WriteBatch batch;
  batch.schema_id_ = header.schema_id;
  batch.columns_ = {{header, changelog}, records.change_types, in.rest()};
  const size_t count = records.change_types.size();
  RowEncoder encoder(reader.view(), table.format.kv_format);
  ByteBuffer& rows = batch.encoded_rows_;
  rows.Reserve(reader.view().Size(0, count));
  std::vector<size_t> ends(count);
  for (size_t i = 0; i < count; ++i) {
    encoder.Append(i, rows);
    ends[i] = rows.size();
  }
  batch.keys_.reserve(count);
  batch.rows_.reserve(count);
  for (size_t i = 0, begin = 0; i < count; begin = ends[i++]) {
    auto [key, row] = TakeChangeKey(in);
    if (row.empty()) row = rows.view().substr(begin, ends[i] - begin);
    const bool removes = records.change_types[i] == static_cast<char>(ChangeType::kDelete);
    batch.Add({key, removes && bare ? std::string_view() : row, removes});
  }
  if (in.done()) return batch;
  return Fail(Errc::kDamaged, "a batch of {} writes does not have as many keys", count);
}

}  // namespace freshet
