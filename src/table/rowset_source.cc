#include "table/rowset_source.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "format/row.h"
#include "rowset/rowset_writer.h"
#include "rowset/sort_key.h"
#include "table/log_rows.h"

namespace freshet {
namespace {

constexpr size_t kMaxSetAsideListed = 100;
constexpr size_t kMaxLogBytes = 64 << 20;

}  // namespace

std::vector<size_t> SortKeyOf(const TableInfo& table) {
  std::vector<size_t> key;
  for (const std::string& name : StoredKeyNames(table.descriptor))
    key.push_back(RowShape::kFirstColumn + *table.descriptor.schema.Find(name));
  return key;
}

Status WriteFromLog(Bucket& bucket, OffsetRange offsets, size_t buffer_bytes, Rowset& rowset) {
  const std::shared_ptr<const Table> table = bucket.table();
  const RowShape shape(table->format.columns());
  RowsetMeta& meta = rowset.meta;
  RowsetWriter writer(rowset, shape, buffer_bytes);
  LogDecoder log(bucket, *table, shape);
  log.on_set_aside = [&](OffsetRange batch, const Error& why) {
    if (meta.set_aside.size() == kMaxSetAsideListed) {
      meta.set_aside.back().end = batch.end;
      return;
    }
    meta.set_aside.push_back(batch);
    spdlog::error(
        "offsets {} to {} of bucket {} of table {} cannot be decoded, and are set aside: {}",
        batch.begin, batch.end + -1, bucket.id().index, table->info->path, why.message);
  };

  ArrowWriter unsorted(shape.layout, table->format.kv_format, SIZE_MAX);
  OffsetSet superseded;
  size_t log_bytes = 0;
  const Annotations annotations = bucket.keyed() ? Annotations::kRead : Annotations::kSkip;
  const Offset end = TRY(log.Read(offsets, annotations, [&](const LogRows& rows) -> Result<bool> {
    meta.newest = rows.header.timestamp;
    log_bytes += rows.header.size;
    if (bucket.keyed()) {
      for (const Offset offset : rows.annotation.superseded) superseded.Add(offset);
      rows.CopyLive({}, true, unsorted);
    } else {
      TRY(writer.Add(rows.view, 0, rows.count()));
    }
    return log_bytes < kMaxLogBytes && unsorted.bytes() < 2 * buffer_bytes;
  }));
  meta.version = {offsets.begin, end};

  const ArrowView rows = unsorted.View();
  const OffsetFilter dead(superseded, meta.version, static_cast<int64_t>(unsorted.rows()));
  std::vector<uint32_t> live;
  for (uint32_t row = 0; row < unsorted.rows(); ++row) {
    if (!dead.Has(OffsetAt(rows, row))) live.push_back(row);
  }
  SortByKey(rows, SortKeyOf(*table->info), live);
  TRY(writer.Add(rows, live));
  return writer.Finish(superseded.Within({Offset{}, offsets.begin}));
}

Status WriteFromIndex(const Table& table, RowCursor& rows, size_t buffer_bytes, Rowset& rowset) {
  constexpr size_t kStepBytes = 1 << 20;
  const RowShape shape(table.format.columns());
  RowsetWriter writer(rowset, shape, buffer_bytes);
  std::vector<Value> values;
  for (bool more = true; more;) {
    ArrowWriter step(shape.layout, table.format.kv_format, SIZE_MAX);
    const auto add = [&](const KeyStore::Row& row) -> Status {
      values.assign(shape.fields.size(), {});
      values[RowShape::kOffset] = Value::Number(std::to_underlying(row.offset));
      values[RowShape::kDeleteSign] = Value::Number(0);
      TRY(table.Decode(SchemaOfValue(row.value), RowOfValue(row.value),
                       std::span(values).subspan(RowShape::kFirstColumn)));
      return step.Add(values).transform([](Fidelity) {});
    };
    Status added;
    more = TRY(rows.Visit(
        [&](const KeyStore::Row& row) { return step.bytes() < kStepBytes && (added = add(row)); }));
    TRY(added);
    TRY(writer.Add(step.View(), 0, step.rows()));
  }
  rowset.meta.version = {Offset{}, rows.end()};
  rowset.meta.newest = rowset.meta.created;
  return writer.Finish({});
}

Status WriteFromRowset(const Table& table, const Rowset& source, Offset from, size_t buffer_bytes,
                       Rowset& rowset) {
  // The copy would lose a column that this node has yet to hear of.
  const auto is_newer = [&](int32_t id) {
    return id > table.info->descriptor.schema.highest_field_id;
  };
  if (std::ranges::any_of(source.meta.columns, is_newer))
    return Fail(Errc::kBusy, "table {} is being altered", table.info->path);
  const RowShape stored(table.format.columns());
  rowset.meta.version = {from, source.meta.version.end};
  rowset.meta.newest = source.meta.newest;
  rowset.meta.set_aside = source.meta.set_aside;
  RowsetWriter writer(rowset, stored, buffer_bytes);
  OffsetSet earlier;
  std::vector<uint32_t> chosen;
  const auto reader = TRY(source.Read(stored));
  while (const ArrowView* rows = TRY(reader->Next())) {
    chosen.clear();
    for (uint32_t row = 0; row < rows->nodes.front().length; ++row) {
      const Offset offset = OffsetAt(*rows, row);
      offset < from ? earlier.Add(offset) : chosen.push_back(row);
    }
    TRY(writer.Add(*rows, chosen));
  }
  // The source lists none of the rows that it has superseded within itself: it only lacks them.
  OffsetSet superseded;
  if (table.info->keyed()) superseded.Add({source.meta.version.begin, from});
  superseded.Remove(earlier);
  superseded.Add(TRY(source.Marks())->superseded);
  return writer.Finish(std::move(superseded));
}

}  // namespace freshet
