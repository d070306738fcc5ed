#include "loadgen/events.h"

#include <arrow/api.h>
#include <arrow/io/memory.h>
#include <arrow/ipc/api.h>
#include <arrow/util/compression.h>

#include <bit>
#include <boost/container_hash/hash.hpp>

#include "base/bytes.h"
#include "format/row.h"

namespace freshet::loadgen {
namespace {

using enum TypeKind;

constexpr int64_t kFirstTime = 1'800'000'000'000;
constexpr size_t kTimeColumn = 1;
constexpr int kZstdLevel = 3;

const std::vector<Field>& Columns() {
  static const std::vector<Field> columns = {
      {"id", {kBigInt, false}, 0}, {"at", {kBigInt}, 1},      {"user_id", {kBigInt}, 2},
      {"kind", {kString}, 3},      {"country", {kString}, 4}, {"device", {kString}, 5},
      {"path", {kString}, 6},      {"amount", {kDouble}, 7},  {"quantity", {kInt}, 8},
      {"visit", {kString}, 9},
  };
  return columns;
}

// One event's fields. They borrow from it.
class Event {
 public:
  explicit Event(EventId event) : state_(boost::hash_value(std::pair(event.id, event.version))) {
    static constexpr std::array kKinds = {"view", "click", "search", "purchase", "share"};
    static constexpr std::array kCountries = {"US", "DE", "IN", "BR", "JP", "FR", "NG", "GB"};
    static constexpr std::array kDevices = {"android", "iphone", "desktop", "tablet"};
    static constexpr std::array kShelves = {"garden", "kitchen", "books", "outdoors", "music"};
    const char* shelf = Pick(kShelves);
    path_ = fmt::format("/shop/{}/products/{}", shelf, Draw(100'000));
    visit_ = fmt::format("{:016x}", Draw(UINT64_MAX));
    values = {
        Value::Number(event.id),
        Value::Number(kFirstTime + event.id + event.version),
        Value::Number(static_cast<int64_t>(Draw(1'000'000))),
        Value::Bytes(Pick(kKinds)),
        Value::Bytes(Pick(kCountries)),
        Value::Bytes(Pick(kDevices)),
        Value::Bytes(path_),
        Value::Number(std::bit_cast<int64_t>(static_cast<double>(Draw(50'000)) / 100)),
        Value::Number(static_cast<int64_t>(Draw(10))),
        Value::Bytes(visit_),
    };
  }
  Event(const Event&) = delete;
  Event& operator=(const Event&) = delete;

  std::array<Value, 10> values;

 private:
  uint64_t Draw(uint64_t bound) {
    boost::hash_combine(state_, bound);
    return state_ % bound;
  }
  const char* Pick(const auto& choices) { return choices[Draw(choices.size())]; }

  size_t state_;
  std::string path_;
  std::string visit_;
};

std::shared_ptr<arrow::Schema> ArrowSchema() {
  const std::map<TypeKind, std::shared_ptr<arrow::DataType>> types = {{kBigInt, arrow::int64()},
                                                                      {kInt, arrow::int32()},
                                                                      {kDouble, arrow::float64()},
                                                                      {kString, arrow::utf8()}};
  arrow::FieldVector fields;
  for (const Field& column : Columns()) {
    fields.push_back(arrow::field(column.name, types.at(column.type.kind), column.type.nullable));
  }
  return arrow::schema(fields);
}

arrow::Status AppendValue(arrow::RecordBatchBuilder& builder, int column, const Value& value) {
  switch (Columns()[column].type.kind) {
    case kBigInt:
      return builder.GetFieldAs<arrow::Int64Builder>(column)->Append(value.number);
    case kInt:
      return builder.GetFieldAs<arrow::Int32Builder>(column)->Append(
          static_cast<int32_t>(value.number));
    case kDouble:
      return builder.GetFieldAs<arrow::DoubleBuilder>(column)->Append(
          std::bit_cast<double>(value.number));
    default:
      return builder.GetFieldAs<arrow::StringBuilder>(column)->Append(value.bytes);
  }
}

}  // namespace

TableDescriptor EventTable(bool keyed, int32_t buckets) {
  TableDescriptor table;
  table.schema.columns = Columns();
  table.schema.highest_field_id = Columns().back().id;
  table.bucket_count = buckets;
  if (keyed) table.schema.primary_key = table.bucket_key = {"id"};
  return table;
}

std::string RowOf(EventId event) {
  std::string row;
  EncodeRow(RowFormat::kCompacted, Columns(), Event(event).values, row);
  return row;
}

Result<int64_t> VersionOf(std::string_view row) {
  std::vector<Value> values(Columns().size());
  TRY(DecodeRow(RowFormat::kCompacted, Columns(), row, values));
  return values[kTimeColumn].number - kFirstTime - values[0].number;
}

std::string KvBatchOf(const Keys& keys, std::span<const EventId> events, WriterSequence from) {
  std::string checked;
  Put<SchemaId>(checked, 1);
  Put<uint8_t>(checked, 0);
  Put<int64_t>(checked, from.writer);
  Put<int32_t>(checked, from.sequence);
  Put<uint32_t>(checked, events.size());
  for (const EventId event : events) {
    std::string record;
    PutSized(record, keys.Encode(event.id));
    record += RowOf(event);
    Put<uint32_t>(checked, record.size());
    checked += record;
  }
  std::string batch;
  Put<uint32_t>(batch, sizeof(uint8_t) + sizeof(uint32_t) + checked.size());
  Put<uint8_t>(batch, 0);
  Put<uint32_t>(batch, Crc32c(checked));
  return batch + checked;
}

LogBatch::LogBatch(int64_t first_id, int32_t rows) {
  const auto builder =
      arrow::RecordBatchBuilder::Make(ArrowSchema(), arrow::default_memory_pool()).ValueOrDie();
  for (int64_t id = first_id; id < first_id + rows; ++id) {
    const Event event({.id = id});
    for (int column = 0; column < builder->num_fields(); ++column) {
      const arrow::Status status = AppendValue(*builder, column, event.values[column]);
      if (!status.ok()) status.Abort();
    }
  }
  columns_ = builder->Flush().ValueOrDie();
  auto options = arrow::ipc::IpcWriteOptions::Defaults();
  options.use_threads = false;
  options.codec = arrow::util::Codec::Create(arrow::Compression::ZSTD, kZstdLevel).ValueOrDie();
  records_ = arrow::ipc::SerializeRecordBatch(*columns_, options).ValueOrDie()->ToString();
}

void LogBatch::CopyTo(std::string& out, WriterSequence from) const {
  out.resize(BatchHeader::kMinSize);
  out += records_;
  const auto rows = static_cast<int32_t>(columns_->num_rows());
  BatchHeader{.from = from,
              .last_offset_delta = rows - 1,
              .record_count = rows,
              .schema_id = 1,
              .append_only = true}
      .Seal(out);
}

bool LogBatch::ProjectsTo(std::string_view records) const {
  const auto expected = columns_->SelectColumns({std::from_range, kProjectedColumns}).ValueOrDie();
  arrow::io::BufferReader input(arrow::Buffer::FromString(std::string(records)));
  auto options = arrow::ipc::IpcReadOptions::Defaults();
  options.use_threads = false;
  const auto read = arrow::ipc::ReadRecordBatch(expected->schema(), nullptr, options, &input);
  return read.ok() && (*read)->Equals(*expected);
}

}  // namespace freshet::loadgen
