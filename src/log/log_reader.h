#pragma once

#include <optional>

#include "log/annex.h"
#include "log/batch_cursor.h"

namespace freshet {

// One batch of a log, while it is being visited.
class LoggedBatch {
 public:
  virtual ~LoggedBatch() = default;

  [[nodiscard]] virtual const BatchHeader& header() const = 0;
  [[nodiscard]] virtual const Annotation& annotation() const = 0;
  // The whole batch, once its CRC has been checked.
  virtual Result<std::string_view> ReadChecked() = 0;
};

enum class Annotations : uint8_t { kSkip, kRead };

// Walks a segment's batches with their annotations, up to where the segment ended when the reader
// was made. It needs no lock on the log.
class LogReader final : public LoggedBatch {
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

  [[nodiscard]] const BatchHeader& header() const override { return batches_.header(); }
  [[nodiscard]] const Annotation& annotation() const override { return annotation_; }
  Result<std::string_view> ReadChecked() override { return batches_.ReadChecked(); }

 private:
  BatchCursor batches_;
  std::optional<AnnexReader> annex_;
  Offset first_;
  Annotation annotation_;
};

}  // namespace freshet
