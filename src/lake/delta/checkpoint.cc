#include "lake/delta/checkpoint.h"

#include <arrow/array.h>
#include <arrow/io/memory.h>
#include <arrow/json/from_string.h>
#include <arrow/record_batch.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/writer.h>

#include <ranges>

#include "lake/arrow_status.h"

namespace freshet::delta {
namespace {

constexpr size_t kStepRows = 4096;

std::shared_ptr<arrow::DataType> ActionType() {
  using arrow::field;
  using arrow::struct_;
  const auto& text = arrow::utf8();
  const auto texts = arrow::list(field("element", text));
  const auto map = arrow::map(text, text);
  const auto& number = arrow::int64();
  return struct_({
      field("txn", struct_({field("appId", text), field("version", number),
                            field("lastUpdated", number)})),
      field("add",
            struct_({field("path", text), field("partitionValues", map), field("size", number),
                     field("modificationTime", number), field("dataChange", arrow::boolean()),
                     field("stats", text), field("tags", map)})),
      field("remove", struct_({field("path", text), field("deletionTimestamp", number),
                               field("dataChange", arrow::boolean())})),
      field("metaData",
            struct_({field("id", text), field("name", text), field("description", text),
                     field("format", struct_({field("provider", text), field("options", map)})),
                     field("schemaString", text), field("partitionColumns", texts),
                     field("configuration", map), field("createdTime", number)})),
      field("protocol", struct_({field("minReaderVersion", arrow::int32()),
                                 field("minWriterVersion", arrow::int32()),
                                 field("readerFeatures", texts), field("writerFeatures", texts)})),
  });
}

// As Arrow reads JSON: only the type's members, and a map as a list of pairs.
Json ForArrow(const arrow::DataType& type, const Json& value) {
  if (value.is_null()) return value;
  if (type.id() == arrow::Type::MAP) {
    Json pairs = Json::array();
    for (const auto& entry : value.items())
      pairs.push_back(Json::array({entry.key(), entry.value()}));
    return pairs;
  }
  if (type.id() != arrow::Type::STRUCT) return value;
  Json members = Json::array();
  for (const auto& field : type.fields())
    members.push_back(ForArrow(*field->type(), Member(value, field->name())));
  return members;
}

// Null for the types that no action of ours has.
Json FromArrow(const arrow::Array& array, int64_t row) {
  if (array.IsNull(row)) return {};
  Json json;
  switch (array.type_id()) {
    case arrow::Type::BOOL:
      return static_cast<const arrow::BooleanArray&>(array).Value(row);
    case arrow::Type::INT32:
      return static_cast<const arrow::Int32Array&>(array).Value(row);
    case arrow::Type::INT64:
      return static_cast<const arrow::Int64Array&>(array).Value(row);
    case arrow::Type::STRING:
      return static_cast<const arrow::StringArray&>(array).GetView(row);
    case arrow::Type::STRUCT:
      json = Json::object();
      for (const auto& [field, member] : std::views::zip(
               array.type()->fields(), static_cast<const arrow::StructArray&>(array).fields())) {
        if (!member->IsNull(row)) json[field->name()] = FromArrow(*member, row);
      }
      return json;
    case arrow::Type::LIST:
    case arrow::Type::MAP: {
      const bool map = array.type_id() == arrow::Type::MAP;
      const auto items = static_cast<const arrow::ListArray&>(array).value_slice(row);
      json = map ? Json::object() : Json::array();
      for (int64_t i = 0; i < items->length(); ++i) {
        const Json item = FromArrow(*items, i);
        (map ? json[item.at("key").get<std::string>()] : json.emplace_back()) =
            map ? Member(item, "value") : item;
      }
      return json;
    }
    default:
      return json;
  }
}

}  // namespace

Result<std::string> WriteCheckpoint(const std::vector<Json>& actions) {
  const auto type = ActionType();
  const auto out =
      TRY(Checked(arrow::io::BufferOutputStream::Create(4096, arrow::system_memory_pool())));
  const auto properties = parquet::WriterProperties::Builder()
                              .memory_pool(arrow::system_memory_pool())
                              ->compression(arrow::Compression::SNAPPY)
                              ->enable_page_checksum()
                              ->build();
  const auto writer = TRY(Checked(parquet::arrow::FileWriter::Open(
      arrow::Schema(type->fields()), arrow::system_memory_pool(), out, properties)));
  for (const auto& step : actions | std::views::chunk(kStepRows)) {
    Json rows = Json::array();
    for (const Json& action : step) rows.push_back(ForArrow(*type, action));
    const auto array = TRY(Checked(arrow::json::ArrayFromJSONString(type, rows.dump())));
    TRY(Checked(
        writer->WriteRecordBatch(*TRY(Checked(arrow::RecordBatch::FromStructArray(array))))));
  }
  TRY(Checked(writer->Close()));
  return TRY(Checked(out->Finish()))->ToString();
}

Status ReadCheckpoint(const std::string& bytes,
                      const std::function<Status(const Json& action)>& visit) {
  parquet::ReaderProperties pages(arrow::system_memory_pool());
  pages.set_page_checksum_verification(true);
  parquet::arrow::FileReaderBuilder builder;
  TRY(Checked(builder.Open(
      std::make_shared<arrow::io::BufferReader>(std::make_shared<arrow::Buffer>(bytes)), pages)));
  const auto reader = TRY(Checked(builder.memory_pool(arrow::system_memory_pool())->Build()));
  reader->set_batch_size(kStepRows);
  const auto batches = TRY(Checked(reader->GetRecordBatchReader()));
  while (const auto batch = TRY(Checked(batches->Next()))) {
    const auto actions = TRY(Checked(batch->ToStructArray()));
    for (int64_t row = 0; row < actions->length(); ++row) TRY(visit(FromArrow(*actions, row)));
  }
  return {};
}

}  // namespace freshet::delta
