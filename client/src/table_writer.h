#pragma once

#include "fluss/row.hpp"
#include "format/key_codec.h"
#include "open_table.h"
#include "write_buffer.h"

struct ArrowArray;
struct ArrowSchema;

namespace freshet::client {

// The batches that hold one write.
class Receipt {
 public:
  void Add(const std::shared_ptr<Ticket>& ticket) {
    if (tickets.empty() || tickets.back() != ticket) tickets.push_back(ticket);
  }

  std::shared_ptr<WriteBuffer> buffer;
  std::vector<std::shared_ptr<Ticket>> tickets;
};

// Finds each row's partition and bucket, and puts it in the write buffer. Thread-safe.
class TableWriter {
 public:
  static Outcome<std::shared_ptr<TableWriter>> ForAppends(std::shared_ptr<const OpenTable> table);
  // No targets writes every column.
  static Outcome<std::shared_ptr<TableWriter>> ForUpserts(std::shared_ptr<const OpenTable> table,
                                                          std::vector<size_t> targets);

  // `receipt` may be null.
  Done Append(const fluss::GenericRow& row, Receipt* receipt);
  Done Append(const ArrowSchema& schema, const ArrowArray& array, Receipt* receipt);
  Done Upsert(const fluss::GenericRow& row, Receipt* receipt) { return Put(row, false, receipt); }
  Done Delete(const fluss::GenericRow& row, Receipt* receipt) { return Put(row, true, receipt); }
  Done Flush() { return buffer()->Flush(*stream_); }

  [[nodiscard]] const std::shared_ptr<WriteBuffer>& buffer() const {
    return table_->session.buffer;
  }

 private:
  // What decides where a row goes.
  struct Address {
    std::string partition;
    std::string bucket_key;
  };

  static Outcome<std::shared_ptr<TableWriter>> Make(std::shared_ptr<const OpenTable> table);
  Done Put(const fluss::GenericRow& row, bool remove, Receipt* receipt);
  Done AddressOf(std::span<const Value> row, Address& address) const;
  // Valid while the lock is held. It may release the lock to look for or create the partition.
  Outcome<const std::shared_ptr<Destination>*> Find(WriteBuffer::Lock& lock,
                                                    const std::string& partition);
  [[nodiscard]] Outcome<Placement> PlaceOrCreate(const std::string& partition) const;
  [[nodiscard]] std::optional<int32_t> BucketOf(const Address& address,
                                                const Destination& to) const;
  // Waits for room, and gives `add` the batch to add `bytes` to.
  Done Write(const Address& address, size_t bytes, Receipt* receipt, const auto& add);

  std::shared_ptr<const OpenTable> table_;
  std::shared_ptr<Stream> stream_;
  WriteBuffer::Routes* routes_ = nullptr;
  KeyCodec bucket_key_;
  KeyCodec stored_key_;
  std::vector<size_t> written_;      // The columns that a write takes from its row.
  std::vector<size_t> primary_key_;  // Those that a delete takes.
};

}  // namespace freshet::client
