#include "table/log_rows.h"

#include <numeric>
#include <ranges>

#include "format/arrow_reader.h"
#include "format/arrow_values.h"
#include "format/batch_records.h"
#include "format/row.h"

namespace freshet {
namespace {

// A batch's own columns, in Arrow's layout whichever format the log has.
struct Decoded {
  Status Decode(const TableFormat& format, const BatchHeader& header, std::string_view batch,
                const SchemaMapping& mapping) {
    if (header.record_count == 0) {
      view = {&format.layout, std::vector<ArrowView::Node>(format.layout.nodes.size())};
    } else if (format.log_format == LogFormat::kArrow) {
      std::vector<bool> wanted(format.columns().size());
      for (size_t column = 0; column < wanted.size(); ++column)
        wanted[column] = mapping.DestinationOf(column).has_value();
      const ArrowRecords records =
          TRY(SplitArrowRecords(header, batch.substr(header.records_position())));
      changes = records.change_types;
      view = reader
                 .emplace(TRY(ArrowReader::Open(format.layout, records.message, header.record_count,
                                                wanted)))
                 .view();
      TRY(CheckArrowValues(view));
    } else {
      writer.emplace(format.layout, format.kv_format, SIZE_MAX);
      std::vector<Value> values(format.columns().size());
      TRY(ReadRecords(format, header, batch,
                      [&](ChangeType change, std::string_view row) -> Status {
                        changes.push_back(static_cast<char>(change));
                        TRY(DecodeRow(format.kv_format, format.columns(), row, values));
                        return writer->Add(values).transform([](Fidelity) {});
                      }));
      view = writer->View();
    }
    return {};
  }

  std::optional<ArrowReader> reader;
  std::optional<ArrowWriter> writer;
  std::string changes;
  ArrowView view;
};

}  // namespace

Status CheckMaySkip(const TableInfo& table, const BucketId& bucket, OffsetRange batch,
                    std::string_view why) {
  if (table.options.skip_undecodable) return {};
  return Fail(Errc::kDamaged,
              "offsets {} to {} of bucket {} of table {} were appended with values that cannot be "
              "decoded ({}); to go on without such rows, set the table's '{}' to true",
              batch.begin, batch.end + -1, bucket.index, table.path, why, kSkipUndecodableProperty);
}

void LogRows::CopyLive(const OffsetSet& hidden, bool with_deletes, ArrowWriter& out) const {
  std::vector<uint32_t> chosen;
  const bool none_hidden = hidden.empty();
  for (uint32_t row = 0; row < count(); ++row) {
    const ChangeType change = ChangeOf(row);
    if (change == ChangeType::kUpdateBefore || (change == ChangeType::kDelete && !with_deletes))
      continue;
    if (none_hidden || !hidden.Has(header.base + row)) chosen.push_back(row);
  }
  if (chosen.size() == count()) {
    out.AddRange(view, 0, count());
  } else {
    out.AddRows(view, chosen);
  }
}

Result<Offset> LogDecoder::Read(OffsetRange offsets, Annotations annotations,
                                const Visitor& visit) {
  return bucket_.Visit(offsets, annotations, [&](LoggedBatch& reader) -> Result<bool> {
    if (reader.header().base < offsets.begin) return true;
    return Decode(reader.header(), TRY(reader.ReadChecked()), reader.annotation(), visit);
  });
}

Result<bool> LogDecoder::Decode(const BatchHeader& header, std::string_view batch,
                                const Annotation& annotation, const Visitor& visit) {
  const TableFormat& format = *TRY(table_.FormatOf(header.schema_id, earlier_));
  if (!mapping_ || mapping_->first != header.schema_id)
    mapping_.emplace(header.schema_id, SchemaMapping(format.columns(), shape_.fields));
  const SchemaMapping& mapping = mapping_->second;
  Decoded decoded;
  if (const Status status = decoded.Decode(format, header, batch, mapping); !status) {
    const OffsetRange offsets{header.base, header.end()};
    if (on_set_aside) {
      on_set_aside(offsets, status.error());
    } else {
      TRY(CheckMaySkip(*table_.info, bucket_.id(), offsets, status.error().message));
    }
    return true;
  }
  // Whatever a client has called the records of a log table, each is a row.
  if (!bucket_.keyed()) decoded.changes.clear();

  const LogRows rows{header, annotation, decoded.changes, view_};
  mapping.Map(decoded.view, view_);
  for (const auto& [position, node] :
       std::views::zip(shape_.positions, shape_.layout.column_nodes)) {
    if (position == RowShape::kOffset) {
      row_offsets_.resize(rows.count());
      std::ranges::iota(row_offsets_, std::to_underlying(header.base));
      view_.nodes[node] = {.length = rows.count(),
                           .values = reinterpret_cast<const char*>(row_offsets_.data())};
    } else if (position == RowShape::kDeleteSign) {
      signs_.resize(rows.count());
      for (size_t row = 0; row < rows.count(); ++row)
        signs_[row] = rows.ChangeOf(row) == ChangeType::kDelete ? 1 : 0;
      view_.nodes[node] = {.length = rows.count(), .values = signs_.data()};
    }
  }
  return visit(rows);
}

}  // namespace freshet
