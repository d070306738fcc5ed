#include "table/key_locator.h"

#include <thread>

namespace freshet {

Result<KeyLocator> KeyLocator::Make(std::shared_ptr<const TableInfo> table,
                                    decltype(KeyCodec::ForPrefix) make_codec) {
  const TableDescriptor& descriptor = table->descriptor;
  KeyLocator locator;
  locator.key_codec_ = TRY(make_codec(descriptor, table->options));
  for (const size_t position : locator.key_codec_.positions()) {
    const DataType& type = descriptor.schema.columns[position].type;
    if (type.kind == TypeKind::kBinary) locator.has_binary_ = true;
    if (type.kind == TypeKind::kTime || IsTimestamp(type)) locator.times_.push_back(position);
  }
  locator.values_.resize(descriptor.schema.columns.size());
  locator.table_ = std::move(table);
  TRY(locator.Use(locator.table_->first_generation()));
  return locator;
}

Status KeyLocator::Use(const Generation& generation) {
  bucket_codec_ = TRY(table_->BucketKeyOf(generation));
  generation_ = generation;
  is_bucket_key_ = generation.hash == table_->options.lake &&
                   StoredKeyNames(table_->descriptor) == table_->descriptor.bucket_key;
  return {};
}

Status KeyLocator::UseGenerationOf(const BucketId& bucket) {
  return bucket.generation == generation_.id ? Status() : Use(TRY(table_->GenerationOf(bucket)));
}

Result<KeyLocator> KeyLocator::ForKeys(std::shared_ptr<const TableInfo> table) {
  return Make(std::move(table), KeyCodec::ForStoredKey);
}

Result<KeyLocator> KeyLocator::ForPrefixes(std::shared_ptr<const TableInfo> table) {
  return Make(std::move(table), KeyCodec::ForPrefix);
}

Result<KeyLocator::Home> KeyLocator::Locate(std::string_view key) {
  const int32_t bucket_count = generation_.bucket_count;
  const bool reencoded = bucket_count > 1 && !is_bucket_key_;
  if (has_binary_ || reencoded) TRY(key_codec_.Decode(key, values_));
  if (has_binary_) {
    padded_key_.clear();
    TRY(key_codec_.Encode(values_, padded_key_));
    key = padded_key_;
  }
  if (bucket_count == 1) return Home{0, key};
  if (!reencoded) return Home{bucket_codec_.BucketOf(key, bucket_count), key};
  bucket_key_.clear();
  TRY(bucket_codec_.Encode(values_, bucket_key_));
  return Home{bucket_codec_.BucketOf(bucket_key_, bucket_count), key};
}

Status KeyLocator::CheckTimes(std::string_view key) {
  TRY(key_codec_.Decode(key, values_));
  for (const size_t position : times_) {
    const Field& column = table_->descriptor.schema.columns[position];
    const Value& time = values_[position];
    if (TRY(TimeValue(column.type, __int128{time.number} * kNanosPerMilli + time.nanos)) != time) {
      return Fail(Errc::kMalformed,
                  "the key column '{}' has a value with more digits of a second than {} holds; "
                  "round it, or give the column a higher precision",
                  column.name, ToString(column.type));
    }
  }
  return {};
}

Result<bool> KeyLocator::CheckBatch(KvBatchReader batch, const BucketId& bucket) {
  TRY(UseGenerationOf(bucket));
  bool all_belong = true;
  while (!batch.done()) {
    const KvRecord record = batch.Next();
    if (!times_.empty() && !record.row.empty()) TRY(CheckTimes(record.key));
    all_belong = all_belong && TRY(Locate(record.key)) == Home{bucket.index, record.key};
  }
  return all_belong;
}

Status CheckKeysInPlace(const TableInfo& table) {
  if (!table.options.moving_keys) return {};
  return Fail(Errc::kBusy,
              "table {} is being upgraded: its rows are moving to the buckets of their keys",
              table.path);
}

Status AwaitKeysInPlace(const Catalog& catalog, TableId table) {
  constexpr Millis kPoll{50};
  for (Millis left = std::chrono::seconds(30);; left -= kPoll) {
    const auto info = catalog.GetTable(table);
    if (!info || !(*info)->options.moving_keys) return {};
    if (left <= Millis(0)) return CheckKeysInPlace(**info);
    std::this_thread::sleep_for(kPoll);
  }
}

}  // namespace freshet
