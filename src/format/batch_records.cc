#include "format/batch_records.h"

#include <algorithm>
#include <ranges>

#include "base/bytes.h"
#include "format/arrow_check.h"
#include "format/arrow_reader.h"
#include "format/arrow_rows.h"
#include "format/row.h"
#include "format/statistics.h"

namespace freshet {
namespace {

Result<ChangeType> ToChangeType(char byte) {
  const auto change = static_cast<ChangeType>(byte);
  if (change <= ChangeType::kDelete) return change;
  return Fail(Errc::kMalformed, "a record has the unknown change type {}",
              std::to_underlying(change));
}

Status ForEachRowRecord(const BatchHeader& header, std::string_view records, const auto& visit) {
  ByteReader in(records);
  for (int32_t i = 0; i < header.record_count; ++i) {
    const std::string_view record = in.Take(in.Get<uint32_t>());
    if (record.empty()) return Fail(Errc::kMalformed, "record {} reaches outside the batch", i);
    TRY(visit(TRY(ToChangeType(record[0])), record.substr(1)));
  }
  if (in.done()) return {};
  return Fail(Errc::kMalformed, "the batch holds more than its {} records", header.record_count);
}

}  // namespace

Result<std::vector<WholeBatch>> SplitBatches(std::string_view bytes) {
  std::vector<WholeBatch> batches;
  while (bytes.size() >= BatchHeader::kMinSize) {
    const Result<BatchHeader> header = BatchHeader::Parse(bytes);
    if (header ? header->size > bytes.size() : bytes.size() < BatchHeader::kMaxSize) break;
    batches.push_back({TRY(header), bytes.substr(0, header->size)});
    bytes.remove_prefix(header->size);
  }
  return batches;
}

Result<ArrowRecords> SplitArrowRecords(const BatchHeader& header, std::string_view records) {
  ByteReader in(records);
  const std::string_view change_types = in.Take(header.change_types_size());
  if (!in.ok()) return Fail(Errc::kMalformed, "the change types reach outside the batch");
  for (const char byte : change_types) TRY(ToChangeType(byte));
  return ArrowRecords{change_types, in.rest()};
}

Result<BatchHeader> CheckBatch(const TableFormat& format, std::string_view bytes) {
  const BatchHeader header = TRY(BatchHeader::Parse(bytes));
  if (header.size > bytes.size()) {
    return Fail(Errc::kMalformed, "the batch claims {} bytes, but {} were sent", header.size,
                bytes.size());
  }
  const std::string_view batch = bytes.substr(0, header.size);
  TRY(header.CheckCrc(batch));
  TRY(format.CheckSchemaId(header.schema_id));
  if (header.last_offset_delta != std::max(header.record_count - 1, 0)) {
    return Fail(Errc::kMalformed, "the batch has {} records, but its last offset delta is {}",
                header.record_count, header.last_offset_delta);
  }
  if (header.statistics_size > 0) {
    TRY(ParseStatistics(format.columns(),
                        batch.substr(header.header_size, header.statistics_size)));
  }

  const std::string_view records = batch.substr(header.records_position());
  if (format.log_format != LogFormat::kArrow) {
    std::vector<Value> values(format.columns().size());
    TRY(ForEachRowRecord(header, records, [&](ChangeType, std::string_view row) -> Status {
      TRY(DecodeRow(format.log_row_format(), format.columns(), row, values));
      return CheckValues(format.log_row_format(), format.columns(), values);
    }));
  } else if (header.record_count > 0 || !records.empty()) {
    thread_local ArrowMessage message;
    const std::string_view body =
        TRY(message.ParseWhole(TRY(SplitArrowRecords(header, records)).message, format.layout));
    TRY(CheckArrowBatch(format.layout, message, body, header.record_count));
  }
  return header;
}

Status ReadRecords(const TableFormat& format, const BatchHeader& header, std::string_view batch,
                   const std::function<Status(ChangeType, std::string_view row)>& visit,
                   OldImages old_images) {
  if (header.record_count == 0) return {};
  const std::string_view records = batch.substr(header.records_position());
  if (format.log_format != LogFormat::kArrow) {
    const RowFormat stored = format.log_row_format();
    return ForEachRowRecord(
        header, records, [&](ChangeType change, std::string_view row) -> Status {
          if (stored == format.kv_format) return visit(change, row);
          return visit(change, TRY(TranscodeRow(stored, format.kv_format, format.columns(), row)));
        });
  }
  const ArrowRecords arrow = TRY(SplitArrowRecords(header, records));
  const auto reader = TRY(ArrowReader::Open(format.layout, arrow.message, header.record_count));
  RowEncoder encoder(reader.view(), format.kv_format);
  ByteBuffer row;
  for (int32_t i = 0; i < header.record_count; ++i) {
    row.Truncate(0);
    const ChangeType change =
        header.append_only ? ChangeType::kAppend : static_cast<ChangeType>(arrow.change_types[i]);
    if (change != ChangeType::kUpdateBefore || old_images == OldImages::kRead)
      encoder.Append(i, row);
    TRY(visit(change, row.view()));
  }
  return {};
}

BatchBuilder::BatchBuilder(const TableFormat& format, size_t max_null_bytes)
    : format_(format), batch_(BatchHeader::kMinSize, '\0') {
  if (format.log_format == LogFormat::kArrow)
    arrow_.emplace(format.layout, format.kv_format, max_null_bytes);
}

Result<Fidelity> BatchBuilder::Add(ChangeType change, std::string_view row,
                                   std::span<const Value> values) {
  if (arrow_) {
    const Fidelity fidelity = TRY(arrow_->Add(values));
    if (change != ChangeType::kAppend) batch_.push_back(static_cast<char>(change));
    ++count_;
    return fidelity;
  }
  std::string transcoded;
  if (format_.kv_format != format_.log_row_format()) {
    transcoded =
        TRY(TranscodeRow(format_.kv_format, format_.log_row_format(), format_.columns(), row));
    row = transcoded;
  }
  Put<uint32_t>(batch_, row.size() + 1);
  Put<ChangeType>(batch_, change);
  batch_.append(row);
  ++count_;
  return Fidelity::kExact;
}

Status BatchBuilder::AddEncoded(std::string_view changes, std::span<const std::string_view> rows,
                                std::vector<uint32_t>& rounded) {
  if (arrow_) {
    batch_.append(changes);
    count_ += static_cast<int32_t>(rows.size());
    return arrow_->AddEncoded(rows, rounded);
  }
  std::vector<Value> values(format_.columns().size());
  for (const auto& [change, row] : std::views::zip(changes, rows)) {
    TRY(DecodeRow(format_.kv_format, format_.columns(), row, values));
    TRY(CheckValues(format_.kv_format, format_.columns(), values));
    TRY(Add(static_cast<ChangeType>(change), row, values));
  }
  return {};
}

void BatchBuilder::AddRows(ChangeType change, const ArrowView& from,
                           std::span<const uint32_t> rows) {
  if (change != ChangeType::kAppend) batch_.append(rows.size(), static_cast<char>(change));
  count_ += static_cast<int32_t>(rows.size());
  arrow_->AddRows(from, rows);
}

void BatchBuilder::Append(const ArrowView& from, size_t begin, size_t end) {
  count_ += static_cast<int32_t>(end - begin);
  arrow_->AddRange(from, begin, end);
}

std::pair<BatchHeader, std::string_view> BatchBuilder::Finish(
    WriterSequence from, std::optional<Compression> compression) {
  const bool append_only = arrow_ && count_ > 0 && batch_.size() == BatchHeader::kMinSize;
  if (arrow_ && count_ > 0) arrow_->Finish(compression.value_or(format_.compression), batch_);
  BatchHeader header{.from = from,
                     .last_offset_delta = std::max(count_ - 1, 0),
                     .record_count = count_,
                     .schema_id = format_.schema_id,
                     .append_only = append_only};
  header.Seal(batch_);
  return {header, batch_};
}

}  // namespace freshet
