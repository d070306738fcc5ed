#pragma once

#include "stream/codec/codec.h"

namespace freshet::stream {

// Turns a topic's records into rows of its relation. Not thread-safe.
class RecordReader {
 public:
  static Result<std::unique_ptr<RecordReader>> Open(const Context& context,
                                                    const Relation& relation,
                                                    const ReadRequest& request);

  // Fills in the record's row, or notes its fault. It fails only for what is not the record's.
  Status Read(Chunk& chunk, size_t record);

 private:
  RecordReader(const Relation& relation, const ReadRequest& request);
  Status Fill(Record& record, std::span<Value> row, Arena& arena);
  Status ReadKey(std::string_view bytes, std::span<Value> row, Arena& arena);

  const Relation relation_;
  const RowFormat format_;
  const bool with_key_;
  const std::vector<Field> key_fields_;
  // Each column of a changelog's primary key, with the member of the record's key that has it too.
  std::vector<std::pair<size_t, size_t>> key_columns_;
  std::unique_ptr<Decoder> value_decoder_;
  std::unique_ptr<Decoder> key_decoder_;
  std::vector<Value> key_;
};

}  // namespace freshet::stream
