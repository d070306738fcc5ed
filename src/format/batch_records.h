#pragma once

#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "format/arrow_writer.h"
#include "format/batch.h"
#include "format/table_format.h"

// The records inside a log batch, in each of the three log formats.
namespace freshet {

// Checks the batch at the front of `bytes` as an append must: its CRC, and that its statistics and
// records lie inside it and agree with the table and the row count. Nothing is decompressed.
Result<BatchHeader> CheckBatch(const TableFormat& format, std::string_view bytes);

struct WholeBatch {
  BatchHeader header;
  std::string_view bytes;
};

// The batches of a server's reply, without the last if it is cut off.
Result<std::vector<WholeBatch>> SplitBatches(std::string_view bytes);

struct ArrowRecords {
  std::string_view change_types;  // Empty if all are appends.
  std::string_view message;
};

// `records` are what follows the header and statistics of a batch in Arrow's format.
Result<ArrowRecords> SplitArrowRecords(const BatchHeader& header, std::string_view records);

// Whether the rows of kUpdateBefore are wanted, or may be left empty.
enum class OldImages : uint8_t { kRead, kSkip };

// Gives `visit` each record of a whole batch, with its row in the table's KV format.
Status ReadRecords(const TableFormat& format, const BatchHeader& header, std::string_view batch,
                   const std::function<Status(ChangeType, std::string_view row)>& visit,
                   OldImages old_images = OldImages::kRead);

// Builds a batch from rows in the table's KV format. The format outlives it.
class BatchBuilder {
 public:
  // `max_null_bytes` is as for an ArrowWriter.
  BatchBuilder(const TableFormat& format, size_t max_null_bytes);

  // `values` are the fields of `row`, and have passed CheckValues(). An Arrow log needs only
  // `values`. A batch is all appends, or has none. A row that is refused changes nothing.
  Result<Fidelity> Add(ChangeType change, std::string_view row, std::span<const Value> values);
  // As ArrowWriter::AddEncoded(), with a ChangeType for each row, none of which is an append.
  Status AddEncoded(std::string_view changes, std::span<const std::string_view> rows,
                    std::vector<uint32_t>& rounded);
  // These add to an Arrow log.
  void Append(const ArrowView& from, size_t begin, size_t end);
  void AddRows(ChangeType change, const ArrowView& from, std::span<const uint32_t> rows);
  [[nodiscard]] int32_t count() const { return count_; }

  // Returns the batch, which is valid while the builder lives. Its base offset is yet to be set.
  std::pair<BatchHeader, std::string_view> Finish(
      WriterSequence from, std::optional<Compression> compression = std::nullopt);

 private:
  const TableFormat& format_;
  int32_t count_ = 0;
  std::string batch_;
  std::optional<ArrowWriter> arrow_;
};

}  // namespace freshet
