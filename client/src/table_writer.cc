#include "table_writer.h"

#include <arrow/c/abi.h>

#include <algorithm>
#include <random>
#include <ranges>

#include "cells.h"
#include "format/arrow_interface.h"
#include "format/row.h"

namespace freshet::client {

Outcome<std::shared_ptr<TableWriter>> TableWriter::Make(std::shared_ptr<const OpenTable> table) {
  auto writer = std::make_shared<TableWriter>();
  writer->stream_ = std::make_shared<Stream>(table->columns, table->info.has_primary_key);
  writer->bucket_key_ = TRY(KeyCodec::ForBucketKey(table->descriptor, table->format()));
  writer->written_.assign_range(std::views::iota(size_t{0}, table->columns->fields.size()));
  writer->table_ = std::move(table);
  const WriteBuffer::Lock lock = writer->buffer()->Enter();
  writer->routes_ = &writer->buffer()->RoutesOf(writer->table_->id());
  return writer;
}

Outcome<std::shared_ptr<TableWriter>> TableWriter::ForAppends(
    std::shared_ptr<const OpenTable> table) {
  if (!table->info.has_primary_key) return Make(std::move(table));
  return Refused("{} has a primary key, so it takes upserts, not appends", table->name());
}

Outcome<std::shared_ptr<TableWriter>> TableWriter::ForUpserts(
    std::shared_ptr<const OpenTable> table, std::vector<size_t> targets) {
  const OpenTable& open = *table;
  const Schema& schema = open.descriptor.schema;
  if (!open.info.has_primary_key) return Refused("{} has no primary key to upsert by", open.name());
  auto writer = TRY(Make(std::move(table)));
  writer->stored_key_ = TRY(KeyCodec::ForStoredKey(open.descriptor, open.format()));
  writer->primary_key_ = TRY(open.Resolve({}, schema.primary_key));
  // The server fills an auto-increment column, and wants it left out.
  if (targets.empty() && schema.auto_increment_column) {
    targets = writer->written_;
    std::erase(targets, schema.Find(*schema.auto_increment_column));
  }
  if (targets.empty()) return writer;
  for (const size_t position : writer->primary_key_) {
    if (!std::ranges::contains(targets, position)) {
      return Refused("a partial update must include the primary key column '{}'",
                     schema.columns[position].name);
    }
  }
  writer->stream_->targets.assign_range(targets);
  writer->written_ = std::move(targets);
  return writer;
}

Done TableWriter::AddressOf(std::span<const Value> row, Address& address) const {
  TRY(table_->PartitionOf(row, address.partition));
  address.bucket_key.clear();
  TRY(bucket_key_.Encode(row, address.bucket_key));
  return {};
}

Outcome<Placement> TableWriter::PlaceOrCreate(const std::string& partition) const {
  Cluster& cluster = table_->cluster();
  const Owner owner = table_->OwnerOf(partition);
  Outcome<Placement> placed = cluster.Place(owner, table_->id());
  if (placed || placed.error().code != ErrorCode::PARTITION_NOT_EXISTS ||
      !cluster.config().writer_dynamic_create_partition_enabled) {
    return placed;
  }
  Spec spec;
  for (const auto& [column, value] :
       std::views::zip(table_->descriptor.partition_key, std::views::split(partition, '$'))) {
    spec.emplace(column, std::string_view(value));
  }
  if (const auto created =
          cluster.Ask(ChangePartition(ApiKey::kCreatePartition, owner.table, spec, true));
      !created) {
    return Failed(created.error().code, "cannot create partition '{}' of {}: {}", partition,
                  table_->name(), created.error().message);
  }
  return cluster.Place(owner, table_->id());
}

Outcome<const std::shared_ptr<Destination>*> TableWriter::Find(WriteBuffer::Lock& lock,
                                                               const std::string& partition) {
  const auto known = routes_->find(partition);
  if (known != routes_->end() && !known->second->dropped) return &known->second;
  lock.unlock();
  auto found = std::make_shared<Destination>(TRY(PlaceOrCreate(partition)));
  found->turn = std::random_device()() % found->open.size();
  lock.lock();
  std::shared_ptr<Destination>& route = (*routes_)[partition];
  if (!route || route->dropped) route = std::move(found);
  return &route;
}

std::optional<int32_t> TableWriter::BucketOf(const Address& address, const Destination& to) const {
  if (bucket_key_.positions().empty()) return std::nullopt;
  return bucket_key_.BucketOf(address.bucket_key, static_cast<int32_t>(to.open.size()));
}

Done TableWriter::Write(const Address& address, size_t bytes, Receipt* receipt, const auto& add) {
  WriteBuffer::Lock lock = buffer()->Enter();
  TRY(buffer()->AwaitRoom(lock, bytes));
  const std::shared_ptr<Destination>& to = *TRY(Find(lock, address.partition));
  Batch& batch = buffer()->Reserve(stream_, to, BucketOf(address, *to), bytes);
  add(batch);
  if (receipt) receipt->Add(batch.ticket);
  return {};
}

Done TableWriter::Append(const fluss::GenericRow& row, Receipt* receipt) {
  thread_local struct {
    RowValues taken;
    Address address;
    std::string encoded;
  } scratch;
  auto& [taken, address, encoded] = scratch;
  const TableFormat& format = table_->format();
  TRY(taken.Take(row, format.columns(), format.kv_format, written_));
  TRY(AddressOf(taken.values, address));
  encoded.clear();
  if (format.log_format != LogFormat::kArrow) {
    EncodeRow(format.kv_format, format.columns(), taken.values, encoded);
    if (format.log_format == LogFormat::kIndexed) {
      const auto logged =
          TranscodeRow(format.kv_format, RowFormat::kIndexed, format.columns(), encoded);
      if (!logged) return Refused("{}", logged.error().message);
    }
  }
  // The values have been checked, which leaves the builder nothing to refuse.
  return Write(address, taken.bytes, receipt, [&](Batch& batch) {
    std::ignore = batch.log->Add(ChangeType::kAppend, encoded, taken.values);
  });
}

Done TableWriter::Put(const fluss::GenericRow& row, bool remove, Receipt* receipt) {
  thread_local struct {
    RowValues taken;
    Address address;
    std::string key;
    std::string encoded;
  } scratch;
  auto& [taken, address, key, encoded] = scratch;
  const TableFormat& format = table_->format();
  TRY(taken.Take(row, format.columns(), format.kv_format, remove ? primary_key_ : written_));
  TRY(AddressOf(taken.values, address));
  key.clear();
  TRY(stored_key_.Encode(taken.values, key));
  if (key.size() > kMaxKeySize) {
    return Failed(ErrorCode::RECORD_TOO_LARGE_EXCEPTION, "a key has {} bytes; the limit is {}",
                  key.size(), kMaxKeySize);
  }
  encoded.clear();
  if (!remove) EncodeRow(format.kv_format, format.columns(), taken.values, encoded);
  return Write(address, key.size() + encoded.size() + sizeof(uint64_t), receipt,
               [&](Batch& batch) { batch.kv->Add({key, encoded}); });
}

Done TableWriter::Append(const ArrowSchema& schema, const ArrowArray& array, Receipt* receipt) {
  const TableFormat& format = table_->format();
  if (format.log_format != LogFormat::kArrow) {
    return Refused("the log of {} is not in Arrow's format; append rows instead", table_->name());
  }
  const ArrowView view = TRY(ImportArrow(format.layout, schema, array));
  const fluss::Configuration& config = table_->cluster().config();
  const size_t most =
      std::min<size_t>(config.writer_request_max_size, config.writer_buffer_memory_size);

  // Every row is routed before any is buffered, so that a bad one leaves none half-written.
  struct Run {
    std::shared_ptr<Destination> to;
    std::optional<int32_t> bucket;
    size_t begin;
    size_t end;
  };
  std::vector<Run> runs;
  std::vector<size_t> routed_by = table_->partition_positions;
  routed_by.append_range(bucket_key_.positions());
  std::vector<Value> values(format.columns().size());
  std::vector<std::string> spaces(values.size());
  const size_t count = array.length;
  const bool oversized = view.Size(0, count) > most;
  const size_t step = routed_by.empty() && !oversized ? count : 1;
  Address address;
  for (size_t row = 0; row < count; row += step) {
    for (const size_t i : routed_by) {
      values[i] = view.Read(format.layout.column_nodes[i], row, format.kv_format, spaces[i]);
    }
    TRY(AddressOf(values, address));
    WriteBuffer::Lock lock = buffer()->Enter();
    if (const size_t bytes = oversized ? view.Size(row, row + 1) : 0; bytes > most) {
      return buffer()->AwaitRoom(lock, bytes);
    }
    const std::shared_ptr<Destination>& to = *TRY(Find(lock, address.partition));
    const std::optional<int32_t> bucket = BucketOf(address, *to);
    if (runs.empty() || runs.back().to != to || runs.back().bucket != bucket) {
      runs.push_back({to, bucket, row, row});
    }
    runs.back().end += step;
  }

  const size_t piece = std::min<size_t>(most, config.writer_batch_size) / 2;
  for (Run& run : runs) {
    for (size_t end = run.end; run.begin < run.end; run.begin = std::exchange(end, run.end)) {
      while (end - run.begin > 1 && view.Size(run.begin, end) > piece) end -= (end - run.begin) / 2;
      const size_t bytes = view.Size(run.begin, end);
      WriteBuffer::Lock lock = buffer()->Enter();
      if (const Done room = buffer()->AwaitRoom(lock, bytes); !room) {
        return Failed(room.error().code, "{}; only the first {} rows were taken",
                      room.error().message, run.begin);
      }
      Batch& batch = buffer()->Reserve(stream_, run.to, run.bucket, bytes);
      batch.log->Append(view, run.begin, end);
      if (receipt) receipt->Add(batch.ticket);
    }
  }
  return {};
}

}  // namespace freshet::client
