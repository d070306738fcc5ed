// A row that passes the checks of an upsert must make a changelog that can be read back.

#include "format/batch_records.h"
#include "format/row.h"
#include "inputs.h"
#include "testing/matchers.h"

namespace freshet::fuzz {
namespace {

Result<std::string> ChangelogOf(const TableFormat& format, std::string_view row) {
  std::vector<Value> values(format.columns().size());
  TRY(DecodeRow(format.kv_format, format.columns(), row, values));
  TRY(CheckValues(format.kv_format, format.columns(), values));
  BatchBuilder builder(format, 1 << 20);
  TRY(builder.Add(ChangeType::kInsert, row, values));
  return std::string(builder.Finish({}).second);
}

// Rows are not compared, as one value has several spellings: a varint may be padded, for example.
void Fuzz(const TableFormat& format, std::string_view row) {
  const Result<std::string> batch = ChangelogOf(format, row);
  if (!batch) return;
  const BatchHeader header = Must(CheckBatch(format, *batch));
  Must(ReadRecords(format, header, *batch, [&](ChangeType, std::string_view read) {
    Require(Must(ChangelogOf(format, read)) == *batch, "a row reads back with the same values");
    return Status{};
  }));
}

}  // namespace
}  // namespace freshet::fuzz

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  using namespace freshet::fuzz;
  if (size < 1) return 0;
  Fuzz(Formats()[data[0] % Formats().size()], {reinterpret_cast<const char*>(data) + 1, size - 1});
  return 0;
}
