#pragma once

#include "cdc/sinks/sink.h"
#include "format/key_codec.h"

// Changes to the server's own tables.
namespace freshet::cdc {

struct TableDestination final : Destination {
  using Destination::Destination;

  // The row's identity is there.
  [[nodiscard]] int32_t BucketOf(std::span<const Value> row) const;
  // As Sink::Find().
  Result<bool> Find(const Catalog& catalog, Tables& tables, std::span<Value> row,
                    Arena& arena) const;

  std::shared_ptr<const Table> table;
  KeyCodec bucket_key;
  KeyCodec stored_key;
};

// All of it is one transaction, with the markers. The arguments outlive it.
std::unique_ptr<SinkTransaction> NewTableTransaction(const SinkContext& context,
                                                     job::Allowance& allowance);

}  // namespace freshet::cdc
