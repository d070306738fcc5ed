#pragma once

#include <optional>

#include "log/annex.h"
#include "log/batch_cursor.h"

namespace freshet {

enum class Annotations : uint8_t { kSkip, kRead };

// Walks a segment's batches with their annotations, up to where the segment ended when the reader
// was made. It needs no lock on the log.
class LogReader {
 public:
  // `batches` starts at or before `first`, and `annex` at the same batch.
  LogReader(BatchCursor batches, std::optional<AnnexReader> annex, Offset first)
      : batches_(std::move(batches)), annex_(std::move(annex)), first_(first) {}

  // Moves to the next batch, or to the one that holds the first offset. False at the end.
  Result<bool> Next() {
    while (TRY(batches_.Next())) {
      if (annex_) annotation_ = TRY(annex_->Next(header()));
      if (header().end() > first_) return true;
    }
    return false;
  }

  [[nodiscard]] const BatchHeader& header() const { return batches_.header(); }
  [[nodiscard]] const Annotation& annotation() const { return annotation_; }
  // The whole batch, once its CRC has been checked.
  Result<std::string_view> ReadChecked() { return batches_.ReadChecked(); }

 private:
  BatchCursor batches_;
  std::optional<AnnexReader> annex_;
  Offset first_;
  Annotation annotation_;
};

}  // namespace freshet
