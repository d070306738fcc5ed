// Log batches and batches of upserts, with their lengths and CRCs mended so that the fuzzer gets
// in.

#include "format/batch_records.h"
#include "format/projection.h"
#include "format/row.h"
#include "inputs.h"
#include "testing/batches.h"
#include "testing/matchers.h"

namespace freshet::fuzz {
namespace {

void FuzzLog(const TableFormat& format, std::string batch) {
  ResealLogBatch(batch);
  const Result<BatchHeader> header = CheckBatch(format, batch);
  if (!header) return;
  Require(header->size == batch.size(), "an accepted batch has the size that it claims");
  int32_t count = 0;
  const Status read = ReadRecords(format, *header, batch, [&](ChangeType, std::string_view) {
    ++count;
    return Status{};
  });
  Require(!read || count == header->record_count, "a batch has the rows that it claims");
  if (format.log_format != LogFormat::kArrow) {
    Must(read);
    return;
  }
  const auto last = static_cast<int32_t>(format.columns().size() - 1);
  Must(Project(format, std::array{0, last}, batch));
}

void FuzzKv(const TableFormat& format, std::string batch) {
  ResealKvBatch(batch);
  std::vector<Value> values(format.columns().size());
  for (auto reader = KvBatchReader::Open(batch); reader && !reader->done();) {
    const KvRecord record = reader->Next();
    Require(record.key.size() <= kMaxKeySize, "a key is within its limit");
    if (!DecodeRow(format.kv_format, format.columns(), record.row, values)) continue;
    std::ignore = CheckValues(format.kv_format, format.columns(), values);
  }
}

}  // namespace
}  // namespace freshet::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace freshet::fuzz;
  if (size < 2) return 0;
  const auto fuzz = static_cast<BatchKind>(data[1] % 2) == BatchKind::kLog ? FuzzLog : FuzzKv;
  fuzz(Formats()[data[0] % Formats().size()], {data + 2, data + size});
  return 0;
}
