#include "testing/batches.h"

#include "format/batch_records.h"
#include "format/projection.h"
#include "format/row.h"
#include "testing/matchers.h"

namespace freshet {
namespace {

using enum TypeKind;

constexpr size_t kVersionPosition = 12;
constexpr size_t kKvCrcPosition = 5;
constexpr size_t kKvCrcStart = kKvCrcPosition + sizeof(uint32_t);

DataType Nested(TypeKind kind, std::vector<Field> children) {
  return {.kind = kind, .children = std::move(children)};
}

}  // namespace

TableDescriptor PlainTable(int32_t buckets) {
  TableDescriptor table;
  table.schema.columns = {{"id", {kBigInt, false}, 0}, {"payload", {kBytes}, 1}};
  table.schema.highest_field_id = 1;
  table.bucket_count = buckets;
  return table;
}

TableDescriptor KeyedTable(int32_t buckets) {
  TableDescriptor table = PlainTable(buckets);
  table.schema.primary_key = table.bucket_key = {"id"};
  return table;
}

TableDescriptor Partitioned(TableDescriptor table) {
  table.schema.columns.push_back({"day", {kString, false}, ++table.schema.highest_field_id});
  if (!table.schema.primary_key.empty()) table.schema.primary_key.emplace_back("day");
  table.partition_key = {"day"};
  return table;
}

std::vector<Field> ColumnsOfEveryType() {
  const DataType texts = Nested(kArray, {{"", {kString}}});
  const DataType precise_time = {.kind = kTimestamp, .precision = 9};
  const DataType wide_decimal = {.kind = kDecimal, .precision = 30, .scale = 4};
  const DataType pair = Nested(kRow, {{"number", {kInt}}, {"texts", texts}, {"at", precise_time}});
  const std::vector<DataType> types = {
      {kBoolean},
      {kTinyInt},
      {kSmallInt},
      {kInt},
      {kBigInt},
      {kFloat},
      {kDouble},
      {.kind = kChar, .length = 3},
      {kString},
      {.kind = kBinary, .length = 4},
      {kBytes},
      {.kind = kDecimal, .precision = 10, .scale = 2},
      wide_decimal,
      {kDate},
      {.kind = kTime, .precision = 3},
      {.kind = kTimestamp, .precision = 3},
      {.kind = kTimestamp, .precision = 6},
      {.kind = kTimestampLtz, .precision = 9},
      texts,
      Nested(kArray, {{"", wide_decimal}}),
      Nested(kArray, {{"", pair}}),
      Nested(kMap, {{"", {kString, false}}, {"", precise_time}}),
      pair,
  };
  std::vector<Field> columns;
  columns.reserve(types.size());
  for (const DataType& type : types) {
    const auto id = static_cast<int32_t>(columns.size());
    columns.push_back({fmt::format("c{}", id), type, id});
  }
  return columns;
}

std::vector<TableFormat> EveryFormat(std::span<const Field> columns) {
  std::vector<TableFormat> formats;
  for (const RowFormat rows : {RowFormat::kCompacted, RowFormat::kIndexed}) {
    for (const Codec codec : {Codec::kNone, Codec::kLz4Frame, Codec::kZstd}) {
      formats.push_back({columns, 1, {LogFormat::kArrow, rows, {codec}}});
    }
    for (const LogFormat log : {LogFormat::kCompacted, LogFormat::kIndexed}) {
      formats.push_back({columns, 1, {log, rows}});
    }
  }
  return formats;
}

std::string MakeRow(const TableFormat& format, int64_t id, std::string_view payload) {
  const std::array values = {Value::Number(id), Value::Bytes(payload), Value::Bytes("today")};
  std::string row;
  EncodeRow(format.kv_format, format.columns(), std::span(values).first(format.columns().size()),
            row);
  return row;
}

std::string MakeLogBatch(const TableFormat& format, std::span<const std::string> rows,
                         WriterSequence from) {
  BatchBuilder builder(format, SIZE_MAX);
  std::vector<Value> values(format.columns().size());
  for (const std::string& row : rows) {
    Must(DecodeRow(format.kv_format, format.columns(), row, values));
    Must(builder.Add(ChangeType::kAppend, row, values));
  }
  return std::string(builder.Finish(from).second);
}

std::string MakeKvBatch(std::span<const KvRecord> records, WriterSequence from) {
  std::string batch(kKvCrcStart, '\0');
  Put<SchemaId>(batch, 1);
  Put<uint8_t>(batch, 0);
  Put<int64_t>(batch, from.writer);
  Put<int32_t>(batch, from.sequence);
  Put<uint32_t>(batch, records.size());
  for (const KvRecord& record : records) {
    std::string bytes;
    PutSized(bytes, record.key);
    bytes.append(record.row);
    Put<uint32_t>(batch, bytes.size());
    batch.append(bytes);
  }
  ResealKvBatch(batch);
  return batch;
}

std::string WithStatistics(std::string batch, int64_t min, int64_t max) {
  std::string statistics;
  Put<uint8_t>(statistics, 1);   // The version.
  Put<uint16_t>(statistics, 1);  // The number of columns.
  Put<uint16_t>(statistics, 0);  // The column.
  Put<int32_t>(statistics, 0);   // Its nulls.
  for (const int64_t bound : {min, max}) {
    Put<uint32_t>(statistics, 2 * sizeof(int64_t));
    Put<int64_t>(statistics, 0);  // An aligned row's null bits.
    Put<int64_t>(statistics, bound);
  }
  std::string sized;
  Put<uint32_t>(sized, statistics.size());
  batch.insert(BatchHeader::kMinSize, sized + statistics);
  batch[kVersionPosition] = 1;
  ResealLogBatch(batch);
  return batch;
}

Result<std::string> Project(const TableFormat& format, std::span<const int32_t> columns,
                            std::string_view batch) {
  struct Source final : BatchSource {
    Result<std::string_view> Read(size_t position, size_t size) override {
      if (position + size > bytes.size()) return Fail(Errc::kDamaged, "a read outside the batch");
      return bytes.substr(position, size);
    }
    std::string_view bytes;
  } source;
  source.bytes = batch;
  std::string projected;
  TRY(TRY(Projection::Make(format, columns))
          .Append(TRY(BatchHeader::Parse(batch)), format.layout, source, projected));
  return projected;
}

std::vector<Record> RecordsOf(const TableFormat& format, std::string_view batch) {
  const BatchHeader header = Must(BatchHeader::Parse(batch));
  Must(header.CheckCrc(batch));
  std::vector<Record> records;
  Must(ReadRecords(format, header, batch, [&](ChangeType change, std::string_view row) {
    records.emplace_back(change, std::string(row));
    return Status{};
  }));
  return records;
}

void ResealLogBatch(std::string& batch) {
  if (batch.size() < BatchHeader::kMinSize) return;
  Store(&batch[8], static_cast<uint32_t>(batch.size() - 12));
  const size_t crc_position = batch[kVersionPosition] == 2 ? 25 : 21;
  Store(&batch[crc_position], Crc32c(std::string_view(batch).substr(crc_position + 4)));
}

void ResealKvBatch(std::string& batch) {
  if (batch.size() < kKvCrcStart) return;
  Store(batch.data(), static_cast<uint32_t>(batch.size() - sizeof(uint32_t)));
  Store(&batch[kKvCrcPosition], Crc32c(std::string_view(batch).substr(kKvCrcStart)));
}

}  // namespace freshet
