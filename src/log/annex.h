#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/bytes.h"
#include "format/batch.h"
#include "log/log_files.h"

// A segment's annex holds one record for each batch, with what Fluss's batch has no room for.
namespace freshet {

struct Annotation {
  int64_t transaction = 0;  // 0 for a batch outside any transaction.
  int32_t part = 0;
  // The earlier rows that this batch's rows replace or delete.
  std::vector<Offset> superseded;
  // What the key index needs to replay the batch. The log does not look inside.
  std::string keys;

  bool operator==(const Annotation&) const = default;
};

// The record of a batch that has been given its offsets.
std::string EncodeAnnexRecord(const BatchHeader& batch, const Annotation& annotation);

// Takes the next record, if it is whole and belongs to `batch`.
std::optional<Annotation> DecodeAnnexRecord(const BatchHeader& batch, ByteReader& records);

// Reads the records from a position of an annex up to a limit.
class AnnexReader {
 public:
  AnnexReader(LogFiles& files, const Extent& extent) : files_(files), rest_(extent) {}

  // Fails with kDamaged unless the next record is whole and belongs to `batch`.
  Result<Annotation> Next(const BatchHeader& batch);
  // Moves past the next record without checking it.
  Status Skip();
  [[nodiscard]] uint64_t position() const { return rest_.begin; }

 private:
  Result<uint64_t> NextSize();

  LogFiles& files_;
  Extent rest_;
  std::string record_;
};

}  // namespace freshet
