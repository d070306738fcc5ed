#pragma once

#include <array>
#include <memory>
#include <span>
#include <string>

#include "format/batch.h"
#include "loadgen/keys.h"

namespace arrow {
class RecordBatch;
}

// The benchmark's data: click events that follow from their id and version alone.
namespace freshet::loadgen {

struct EventId {
  int64_t id = 0;
  int64_t version = 0;
};

// The two numeric columns that a projected fetch asks for.
constexpr std::array kProjectedColumns = {2, 7};

TableDescriptor EventTable(bool keyed, int32_t buckets);

std::string RowOf(EventId event);
// The version that a row claims to have.
Result<int64_t> VersionOf(std::string_view row);
std::string KvBatchOf(const Keys& keys, std::span<const EventId> events, WriterSequence from);

// A log batch that the Arrow library wrote, with zstd, as the official clients do.
class LogBatch {
 public:
  LogBatch(int64_t first_id, int32_t rows);

  void CopyTo(std::string& out, WriterSequence from) const;
  [[nodiscard]] std::string_view records() const { return records_; }
  // Whether the Arrow library reads `records` as this batch's projected columns.
  [[nodiscard]] bool ProjectsTo(std::string_view records) const;

 private:
  std::shared_ptr<arrow::RecordBatch> columns_;
  std::string records_;
};

}  // namespace freshet::loadgen
