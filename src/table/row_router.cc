#include "table/row_router.h"

#include <algorithm>
#include <atomic>
#include <ranges>

#include "catalog/validation.h"
#include "format/arrow_values.h"
#include "format/partition_name.h"
#include "format/row.h"

namespace freshet {
namespace {

constexpr size_t kLogBatchBytes = 2 << 20;
// The bucket's other writers wait while a keyed batch is merged.
constexpr size_t kKeyedBatchBytes = 1 << 20;

int32_t NextTurn() {
  static std::atomic<uint32_t> turns = 0;
  return static_cast<int32_t>(turns++ % INT32_MAX);
}

}  // namespace

Result<RowRouter> RowRouter::Make(std::shared_ptr<const Table> table, std::vector<int32_t> columns,
                                  MergeMode merge, Timestamp now) {
  const TableInfo& info = *table->info;
  const Schema& schema = info.descriptor.schema;
  RowRouter router;
  const bool all = columns.empty();
  if (all) columns.assign_range(std::views::iota(0, static_cast<int32_t>(schema.columns.size())));
  if (all && schema.auto_increment_column)
    std::erase(columns, schema.Find(*schema.auto_increment_column));
  router.written_.assign_range(columns);
  if (columns.size() == schema.columns.size() && !schema.auto_increment_column) columns.clear();
  router.format_ = {table, &table->format};
  if (info.keyed()) {
    const bool arrow_log = table->format.log_format == LogFormat::kArrow;
    router.may_be_logged_ = TRY(RowMerger::Make(info, {columns, merge})).plain() && arrow_log;
    router.change_ = info.options.changelog_image == ChangelogImage::kFull
                         ? ChangeType::kInsert
                         : ChangeType::kUpdateAfter;
    if (!arrow_log) {
      auto in_arrow = std::make_shared<TableFormat>(table->format);
      in_arrow->log_format = LogFormat::kArrow;
      router.format_ = std::move(in_arrow);
    }
    router.stored_key_ = TRY(KeyCodec::ForStoredKey(info.descriptor, info.options));
    router.stores_bucket_key_ = StoredKeyNames(info.descriptor) == info.descriptor.bucket_key;
  }
  router.generation_ = info.GenerationOf("");
  router.bucket_key_ = TRY(info.BucketKeyOf(router.generation_));
  for (const std::string& name : info.descriptor.partition_key)
    router.partition_key_.push_back(*schema.Find(name));
  for (const std::string& name : schema.primary_key)
    router.identifying_.push_back(*schema.Find(name));
  router.routed_ = router.identifying_;
  if (!info.keyed()) {
    router.routed_ = router.partition_key_;
    router.routed_.append_range(router.bucket_key_.positions());
  }
  if (const auto sequence = schema.Find(info.options.sequence_column))
    router.identifying_.push_back(*sequence);
  for (const size_t i : router.written_) {
    if (schema.columns[i].aggregate && merge == MergeMode::kEngine)
      router.aggregators_.emplace_back(i, TRY(Aggregator::For(schema.columns[i])));
  }
  router.target_ = {.table = info.id, .columns = std::move(columns), .merge = merge};
  router.now_ = now;
  router.turn_ = NextTurn();
  router.table_ = std::move(table);
  return router;
}

Status RowRouter::Check(std::span<const Value> row, std::span<const size_t> positions) const {
  const std::span<const Field> columns = table_->format.columns();
  for (const size_t i : positions) {
    const Value& value = row[i];
    const TypeKind kind = columns[i].type.kind;
    if (!value.null &&
        (kind < TypeKind::kChar || (kind == TypeKind::kString && IsAscii(value.bytes))))
      continue;
    TRY(CheckValues(table_->format.kv_format, columns.subspan(i, 1), row.subspan(i, 1)));
    const auto starts_character = [](char byte) { return (byte & 0xC0) != 0x80; };
    if (kind == TypeKind::kChar &&
        std::ranges::count_if(value.bytes, starts_character) > columns[i].type.length)
      return Fail(Errc::kMalformed, "column '{}': the text is too long for {}", columns[i].name,
                  ToString(columns[i].type));
  }
  return {};
}

Result<RowRouter::Partition*> RowRouter::FindPartition(std::span<const Value> row) {
  if (last_partition_ && partition_key_.empty()) return last_partition_;
  const std::span<const Field> columns = table_->format.columns();
  partition_.clear();
  for (const size_t i : partition_key_) {
    if (row[i].null)
      return Fail(Errc::kInvalidPartition, "column '{}': a partition's value cannot be null",
                  columns[i].name);
    if (i != partition_key_.front()) partition_.push_back('$');
    partition_ += PartitionText(columns[i].type, row[i]);
  }
  if (last_partition_ && last_partition_->first == partition_) return last_partition_;
  if (const auto known = partitions_.find(partition_); known != partitions_.end())
    return last_partition_ = &*known;

  const TableInfo& info = *table_->info;
  const AutoPartition& by_time = info.options.auto_partition;
  for (const size_t i : partition_key_) {
    const std::string text = PartitionText(columns[i].type, row[i]);
    Status status = CheckName("partition value", text, Errc::kInvalidPartition);
    if (status && by_time.enabled && i == partition_key_[by_time.Position(info.descriptor)])
      status =
          by_time.CheckValue(text, now_, info.takes_late_rows() || info.keeps_expired_partitions());
    if (!status)
      return Fail(status.error().code, "column '{}': {}", columns[i].name, status.error().message);
  }
  if (!only_partitions.empty() && !std::ranges::contains(only_partitions, partition_))
    return Fail(Errc::kInvalidPartition, "its partition, '{}', is not one of those asked for",
                partition_);
  return last_partition_ = &*partitions_.try_emplace(partition_).first;
}

Result<RowRouter::Destination> RowRouter::Route(std::span<const Value> row) {
  const TableInfo& info = *table_->info;
  const Partition* before = last_partition_;
  Destination to{TRY(FindPartition(row))};
  if (to.partition != before) {
    const Generation generation = info.GenerationOf(to.partition->first);
    if (generation.hash != generation_.hash) bucket_key_ = TRY(info.BucketKeyOf(generation));
    generation_ = generation;
  }
  to.bucket = only_bucket.value_or(turn_) % generation_.bucket_count;
  const auto is_null = [&](size_t i) { return row[i].null; };
  if (!bucket_key_.positions().empty() &&
      !(spread_null_keys && std::ranges::any_of(bucket_key_.positions(), is_null))) {
    key_.clear();
    TRY(bucket_key_.Encode(row, key_));
    to.bucket = bucket_key_.BucketOf(key_, generation_.bucket_count);
  }
  if (!info.keyed()) return to;
  if (!stores_bucket_key_ || generation_.hash != format_->lake) {
    key_.clear();
    TRY(stored_key_.Encode(row, key_));
  }
  if (key_.size() > kMaxKeySize)
    return Fail(Errc::kTooLarge, "its key has {} bytes; the limit is {}", key_.size(), kMaxKeySize);
  return to;
}

RowRouter::Open& RowRouter::OpenPart(const Destination& to) {
  Open& open = to.partition->second[to.bucket];
  if (!open.batch) open.batch.emplace(*format_, SIZE_MAX);
  return open;
}

void RowRouter::Grow(const Destination& to, Open& open, size_t bytes) {
  bytes_ += bytes;
  open.bytes += bytes;
  if (open.bytes >= (table_->info->keyed() ? kKeyedBatchBytes : kLogBatchBytes))
    Seal(to.partition->first, to.bucket, open);
}

Status RowRouter::AddKeyed(std::span<const Value> row, bool remove, Open& open) {
  if (remove && table_->info->options.delete_behavior == DeleteBehavior::kDisable &&
      target_.merge == MergeMode::kEngine)
    return Fail(Errc::kDeletesDisabled, "deletes are disabled by table.delete.behavior");
  // A value that no merge would take makes a bad row. MergeCheck finds the overflows.
  for (const auto& [i, aggregator] : aggregators_) {
    if (!remove) TRY(aggregator.Combine({}, row[i], row_));
  }
  if (remove || !target_.columns.empty()) {
    values_.assign(row.size(), {});
    for (const size_t i : remove ? identifying_ : written_) values_[i] = row[i];
    row = values_;
  }
  if (TRY(open.batch->Add(remove ? ChangeType::kDelete : change_, {}, row)) == Fidelity::kExact) {
    PutChangeKey(open.keys, key_, std::nullopt);
    return {};
  }
  row_.clear();
  EncodeRow(format_->kv_format, format_->columns(), row, row_);
  PutChangeKey(open.keys, key_, row_);
  return {};
}

Status RowRouter::Add(std::span<const Value> row, bool remove) {
  // A delete's sequence may be null.
  TRY(Check(row, remove ? routed_ : written_));
  const Destination to = TRY(Route(row));
  Open& open = OpenPart(to);
  if (table_->info->keyed()) {
    TRY(AddKeyed(row, remove, open));
  } else {
    row_.clear();
    if (format_->log_format != LogFormat::kArrow)
      EncodeRow(format_->kv_format, format_->columns(), row, row_);
    TRY(open.batch->Add(ChangeType::kAppend, row_, row));
  }
  size_t size = row.size() * sizeof(int64_t);
  for (const Value& value : row) size += value.bytes.size();
  Grow(to, open, size);
  return {};
}

bool RowRouter::CheckColumns(const ArrowView& rows) const {
  const ArrowLayout& layout = format_->layout;
  const auto is_given = [&](size_t column) {
    const size_t node = layout.column_nodes[column];
    return rows.nodes[node].length > 0 || layout.nodes[node].type->nullable;
  };
  // Text with more bytes than its CHAR has characters may yet fit, depending on the row's format.
  const auto surely_fits = [&](size_t node) {
    const DataType& type = *layout.nodes[node].type;
    const ArrowView::Node& data = rows.nodes[node];
    return type.kind != TypeKind::kChar ||
           std::ranges::all_of(std::views::iota(0UZ, data.length), [&](size_t row) {
             return std::cmp_less_equal(data.Offset(row + 1) - data.Offset(row), type.length);
           });
  };
  // A stored row holds less of such a time than its changelog would.
  const auto is_fine_time = [](const ArrowLayout::Node& node) {
    return node.type->kind == TypeKind::kTime && node.unit_nanos < kNanosPerMilli;
  };
  return format_->log_format == LogFormat::kArrow && aggregators_.empty() &&
         std::ranges::all_of(written_, is_given) &&
         std::ranges::all_of(std::views::iota(0UZ, layout.nodes.size()), surely_fits) &&
         CheckArrowValues(rows) &&
         !(table_->info->keyed() && std::ranges::any_of(layout.nodes, is_fine_time));
}

bool RowRouter::AddColumns(const ArrowView& all_columns, size_t count) {
  if (count == 0) return true;
  const ArrowLayout& layout = format_->layout;
  ArrowView rows{&layout, std::vector<ArrowView::Node>(layout.nodes.size())};
  for (const size_t column : written_) {
    const size_t first = layout.column_nodes[column];
    for (size_t node = first; node < layout.nodes[first].end; ++node)
      rows.nodes[node] = all_columns.nodes[node];
  }
  if (!CheckColumns(rows)) return false;
  values_.assign(layout.columns.size(), {});
  if (routed_.empty()) {
    const Result<Destination> to = Route(values_);
    if (!to) return false;
    Open& open = OpenPart(*to);
    open.batch->Append(rows, 0, count);
    Grow(*to, open, count + rows.Size(0, count));
    return true;
  }

  struct Share {
    Destination to;
    std::vector<uint32_t> rows;
    std::string keys;
  };
  std::vector<Share> shares;
  boost::unordered_flat_map<std::pair<Partition*, int32_t>, size_t> places;
  std::vector<std::string> spaces(values_.size());
  for (uint32_t row = 0; row < count; ++row) {
    for (const size_t column : routed_) {
      const size_t node = layout.column_nodes[column];
      if (rows.nodes[node].length > 0)
        values_[column] = rows.Read(node, row, format_->kv_format, spaces[column]);
    }
    const Result<Destination> to = Route(values_);
    if (!to) return false;
    const auto [place, added] = places.try_emplace({to->partition, to->bucket}, shares.size());
    Share& share = added ? shares.emplace_back(*to) : shares[place->second];
    share.rows.push_back(row);
    if (table_->info->keyed()) PutChangeKey(share.keys, key_, std::nullopt);
  }
  const size_t row_bytes = rows.Size(0, count) / count + 1;
  for (const Share& share : shares) {
    Open& open = OpenPart(share.to);
    open.batch->AddRows(change_, rows, share.rows);
    open.keys += share.keys;
    Grow(share.to, open, share.rows.size() * row_bytes);
  }
  return true;
}

void RowRouter::Seal(const std::string& partition, int32_t bucket, Open& open) {
  if (open.bytes == 0) return;
  Part& part = sealed_.emplace_back(target_);
  part.target.partition = partition;
  part.target.bucket = bucket;
  part.target.generation = table_->info->GenerationOf(partition).id;
  const Compression compression =
      may_be_logged_ ? table_->LightCompression(open.bytes) : Compression{Codec::kNone};
  const std::string_view batch = open.batch->Finish({}, compression).second;
  using enum WriteBatch::Deletes;
  part.batch = table_->info->keyed()
                   ? WriteBatch::EncodeColumns(batch, open.keys, bare_deletes ? kBare : kWholeRows)
                   : std::string(batch);
  open.batch.reset();
  open.keys.clear();
  open.bytes = 0;
}

std::vector<Part> RowRouter::Take() {
  for (auto& [partition, buckets] : partitions_) {
    for (auto& [bucket, open] : buckets) Seal(partition, bucket, open);
  }
  partitions_.clear();
  last_partition_ = nullptr;
  bytes_ = 0;
  turn_ = (turn_ + 1) % INT32_MAX;
  return std::exchange(sealed_, {});
}

}  // namespace freshet
