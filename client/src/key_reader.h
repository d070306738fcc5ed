#pragma once

#include "fluss/row.hpp"
#include "format/key_codec.h"
#include "rows.h"

namespace freshet::client {

// Looks up rows by their key, or by its first columns. Thread-safe.
class KeyReader {
 public:
  static Outcome<std::shared_ptr<KeyReader>> ForKeys(const std::shared_ptr<const OpenTable>& table);
  static Outcome<std::shared_ptr<KeyReader>> ForPrefixes(
      const std::shared_ptr<const OpenTable>& table, std::span<const std::string> columns);

  KeyReader(const std::shared_ptr<const OpenTable>& table, ApiKey call)
      : decoder_(table, {}), call_(call) {}

  Outcome<std::shared_ptr<Rows>> Read(const fluss::GenericRow& key);

 private:
  static Outcome<std::shared_ptr<KeyReader>> Make(const std::shared_ptr<const OpenTable>& table,
                                                  ApiKey call, decltype(KeyCodec::ForPrefix) codec);
  // Asks a server only if it is not known.
  Outcome<std::shared_ptr<const Placement>> Place(const std::string& partition, Deadline deadline);

  RowDecoder decoder_;
  ApiKey call_;
  KeyCodec bucket_key_;
  KeyCodec key_;
  std::vector<size_t> needed_;

  std::mutex mutex_;
  std::unordered_map<std::string, std::shared_ptr<const Placement>> placements_;
};

}  // namespace freshet::client
