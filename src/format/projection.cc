#include "format/projection.h"

#include "base/bytes.h"
#include "format/arrow_writer.h"
#include "format/schema_mapping.h"

namespace freshet {

Result<Projection> Projection::Make(const TableFormat& format, std::span<const int32_t> columns) {
  if (format.log_format != LogFormat::kArrow) {
    return Fail(Errc::kInvalidProjection,
                "only a table whose log format is ARROW can be projected");
  }
  if (columns.empty()) return Fail(Errc::kInvalidProjection, "the projection has no columns");
  Projection projection;
  projection.fields_ = format.columns();
  projection.columns_.assign_range(columns);
  int32_t previous = -1;
  for (const int32_t column : columns) {
    if (column <= previous || std::cmp_greater_equal(column, format.columns().size())) {
      return Fail(Errc::kInvalidProjection,
                  "projected columns must be ascending positions from 0 to {}, but {} is not",
                  format.columns().size() - 1, column);
    }
    previous = column;
  }
  return projection;
}

void Projection::FindRuns(const ArrowLayout& stored) {
  const SchemaMapping mapping(stored.columns, fields_);
  runs_.clear();
  for (const size_t column : columns_) {
    if (const std::optional<size_t> source = mapping.SourceOf(column)) {
      const size_t node = stored.column_nodes[*source];
      if (runs_.empty() || !runs_.back().missing.empty() || runs_.back().end_node != node)
        runs_.push_back({node});
      runs_.back().end_node = stored.nodes[node].end;
    } else {
      if (runs_.empty() || runs_.back().missing.empty()) runs_.emplace_back();
      runs_.back().missing.push_back(fields_[column]);
    }
  }
}

Status Projection::Append(const BatchHeader& header, const ArrowLayout& stored, BatchSource& batch,
                          std::string& out) {
  const size_t start = out.size();
  Extend(out, BatchHeader::kMinSize);
  if (header.record_count > 0) {
    if (Status status = AppendRecords(header, stored, batch, out); !status) {
      out.resize(start);
      return status;
    }
  }
  BatchHeader projected = header;
  projected.size = out.size() - start;
  projected.Write(&out[start]);
  return {};
}

Status Projection::AppendRecords(const BatchHeader& header, const ArrowLayout& stored,
                                 BatchSource& batch, std::string& out) {
  const size_t change_types = header.change_types_size();
  const std::string_view front =
      TRY(batch.Read(header.records_position(), change_types + ArrowMessage::kPrefixSize));
  out.append(front.substr(0, change_types));
  const size_t metadata_size = TRY(ArrowMessage::MetadataSize(front.substr(change_types)));
  const size_t message = header.records_position() + change_types;
  const std::string_view metadata = TRY(batch.Read(message, metadata_size));
  const size_t body = message + metadata_size;
  TRY(stored_.Parse(metadata, header.size - body, stored));

  projected_.rows = stored_.rows;
  projected_.codec = stored_.codec;
  projected_.body_size = 0;
  projected_.nodes.clear();
  projected_.buffers.clear();
  pieces_.clear();
  if (std::exchange(schema_, header.schema_id) != header.schema_id) FindRuns(stored);
  for (const Run& run : runs_)
    pieces_.push_back(run.missing.empty() ? Select(stored, run) : TRY(SelectNulls(run)));

  projected_.Write(out);
  for (const Piece& piece : pieces_) {
    out.append(TRY(batch.Read(body + piece.offset, piece.size)));
    out.append(RoundUp(piece.size, ArrowMessage::kAlignment) - piece.size, '\0');
    out.append(piece.nulls);
  }
  return {};
}

Result<Projection::Piece> Projection::SelectNulls(const Run& run) {
  constexpr size_t kMaxNullBytes = 64 << 20;
  const ArrowLayout layout(run.missing);
  ArrowWriter writer(layout, RowFormat::kCompacted, kMaxNullBytes);
  const std::vector<Value> row(run.missing.size());
  for (int64_t i = 0; i < stored_.rows; ++i) TRY(writer.Add(row));
  std::string written;
  writer.Finish({stored_.codec}, written);

  ArrowMessage message;
  const std::string_view body = TRY(message.ParseWhole(written, layout));
  projected_.nodes.append_range(message.nodes);
  for (const auto [offset, length] : message.buffers) {
    projected_.buffers.push_back({projected_.body_size + offset, length});
  }
  projected_.body_size += message.body_size;
  return Piece{.nulls = std::string(body)};
}

Projection::Piece Projection::Select(const ArrowLayout& stored, const Run& run) {
  for (size_t i = run.first_node; i < run.end_node; ++i) {
    projected_.nodes.push_back(stored_.nodes[i]);
  }
  Piece piece;
  for (size_t i = stored.FirstBuffer(run.first_node); i < stored.FirstBuffer(run.end_node); ++i) {
    const ArrowMessage::Buffer& buffer = stored_.buffers[i];
    auto within = static_cast<int64_t>(RoundUp(piece.size, ArrowMessage::kAlignment));
    if (buffer.length > 0) {
      if (piece.size == 0) piece.offset = buffer.offset;
      within = buffer.offset - piece.offset;
      piece.size = within + buffer.length;
    }
    projected_.buffers.push_back({projected_.body_size + within, buffer.length});
  }
  projected_.body_size += static_cast<int64_t>(RoundUp(piece.size, ArrowMessage::kAlignment));
  return piece;
}

}  // namespace freshet
