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
// A keyed batch is merged under its bucket's lock.
constexpr size_t kKeyedBatchBytes = 256 << 10;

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
  if (info.keyed()) {
    TRY(RowMerger::Make(info, {columns, merge}));
    router.stored_key_ = TRY(KeyCodec::ForStoredKey(info.descriptor, info.options));
    router.stores_bucket_key_ = StoredKeyNames(info.descriptor) == info.descriptor.bucket_key;
  }
  router.generation_ = info.GenerationOf("");
  router.bucket_key_ = TRY(info.BucketKeyOf(router.generation_));
  for (const std::string& name : info.descriptor.partition_key)
    router.partition_key_.push_back(*schema.Find(name));
  for (const std::string& name : schema.primary_key)
    router.identifying_.push_back(*schema.Find(name));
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

Result<RowRouter::Buckets*> RowRouter::FindPartition(std::span<const Value> row) {
  const std::span<const Field> columns = table_->format.columns();
  partition_.clear();
  for (const size_t i : partition_key_) {
    if (row[i].null)
      return Fail(Errc::kInvalidPartition, "column '{}': a partition's value cannot be null",
                  columns[i].name);
    if (i != partition_key_.front()) partition_.push_back('$');
    partition_ += PartitionText(columns[i].type, row[i]);
  }
  if (const auto known = partitions_.find(partition_); known != partitions_.end())
    return &known->second;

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
  return &partitions_[partition_];
}

Status RowRouter::EncodeKeyed(std::span<const Value> row, bool remove) {
  const TableFormat& format = table_->format;
  if (remove && table_->info->options.delete_behavior == DeleteBehavior::kDisable &&
      target_.merge == MergeMode::kEngine)
    return Fail(Errc::kDeletesDisabled, "deletes are disabled by table.delete.behavior");
  if (!stores_bucket_key_ || generation_.hash != format.lake) {
    key_.clear();
    TRY(stored_key_.Encode(row, key_));
  }
  if (key_.size() > kMaxKeySize)
    return Fail(Errc::kTooLarge, "its key has {} bytes; the limit is {}", key_.size(), kMaxKeySize);
  // A value that no merge would take makes a bad row. MergeCheck finds the overflows.
  for (const auto& [i, aggregator] : aggregators_) {
    if (!remove) TRY(aggregator.Combine({}, row[i], row_));
  }
  row_.clear();
  if (remove && bare_deletes) return {};
  if (remove || !target_.columns.empty()) {
    values_.assign(row.size(), {});
    for (const size_t i : remove ? identifying_ : written_) values_[i] = row[i];
    row = values_;
  }
  EncodeRow(format.kv_format, format.columns(), row, row_);
  return {};
}

Status RowRouter::Add(std::span<const Value> row, bool remove) {
  const TableInfo& info = *table_->info;
  const TableFormat& format = table_->format;
  TRY(Check(row, remove ? std::span(identifying_).first(info.descriptor.schema.primary_key.size())
                        : std::span(written_)));
  Buckets& buckets = *TRY(FindPartition(row));
  const Generation generation = info.GenerationOf(partition_);
  if (generation.hash != generation_.hash) bucket_key_ = TRY(info.BucketKeyOf(generation));
  generation_ = generation;
  int32_t bucket = only_bucket.value_or(turn_) % generation.bucket_count;
  const auto is_null = [&](size_t i) { return row[i].null; };
  if (!bucket_key_.positions().empty() &&
      !(spread_null_keys && std::ranges::any_of(bucket_key_.positions(), is_null))) {
    key_.clear();
    TRY(bucket_key_.Encode(row, key_));
    bucket = bucket_key_.BucketOf(key_, generation.bucket_count);
  }
  size_t size = row.size() * sizeof(int64_t);
  for (const Value& value : row) size += value.bytes.size();

  if (info.keyed()) TRY(EncodeKeyed(row, remove));
  Open& open = buckets[bucket];
  if (info.keyed()) {
    if (!open.keyed) open.keyed.emplace(format.schema_id);
    open.keyed->Add({key_, row_});
    open.deletes.push_back(remove && !bare_deletes ? 1 : 0);
  } else {
    row_.clear();
    if (format.log_format != LogFormat::kArrow)
      EncodeRow(format.kv_format, format.columns(), row, row_);
    if (!open.log) open.log.emplace(format, SIZE_MAX);
    // Checked values leave the builder nothing to refuse.
    std::ignore = open.log->Add(ChangeType::kAppend, row_, row);
  }
  bytes_ += size;
  open.bytes += size;
  if (open.bytes >= (info.keyed() ? kKeyedBatchBytes : kLogBatchBytes))
    Seal(partition_, bucket, open);
  return {};
}

bool RowRouter::AddColumns(const ArrowView& rows, size_t count) {
  if (only_bucket || table_->info->keyed() || table_->format.log_format != LogFormat::kArrow ||
      !partition_key_.empty() || !bucket_key_.positions().empty() || !CheckArrowValues(rows)) {
    return false;
  }
  if (count == 0) return true;
  const int32_t bucket = turn_ % generation_.bucket_count;
  Open& open = partitions_[""][bucket];
  if (!open.log) open.log.emplace(table_->format, SIZE_MAX);
  open.log->Append(rows, 0, count);
  const size_t size = count + rows.Size(0, count);
  bytes_ += size;
  open.bytes += size;
  if (open.bytes >= kLogBatchBytes) Seal("", bucket, open);
  return true;
}

void RowRouter::Seal(const std::string& partition, int32_t bucket, Open& open) {
  if (open.bytes == 0) return;
  Part& part = sealed_.emplace_back(target_);
  part.target.partition = partition;
  part.target.bucket = bucket;
  part.target.generation = table_->info->GenerationOf(partition).id;
  part.batch = open.log
                   ? std::string(open.log->Finish({}, table_->LightCompression(open.bytes)).second)
                   : std::move(*open.keyed).Finish({});
  if (open.deletes.contains(1)) part.deletes = open.deletes;
  open.log.reset();
  open.keyed.reset();
  open.deletes.clear();
  open.bytes = 0;
}

std::vector<Part> RowRouter::Take() {
  for (auto& [partition, buckets] : partitions_) {
    for (auto& [bucket, open] : buckets) Seal(partition, bucket, open);
  }
  partitions_.clear();
  bytes_ = 0;
  turn_ = (turn_ + 1) % INT32_MAX;
  return std::exchange(sealed_, {});
}

}  // namespace freshet
