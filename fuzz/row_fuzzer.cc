// A row that passes the checks of an upsert must make a changelog that can be read back.

#include "format/batch_records.h"
#include "format/row.h"
#include "inputs.h"
#include "testing/matchers.h"

namespace freshet::fuzz {
namespace {

void Fuzz(const TableFormat& format, std::string_view row) {
  std::vector<Value> values(format.columns().size());
  if (!DecodeRow(format.kv_format, format.columns(), row, values)) return;
  if (!CheckValues(format.kv_format, format.columns(), values)) return;

  BatchBuilder builder(format, 1 << 20);
  const Result<Fidelity> fidelity = builder.Add(ChangeType::kInsert, row, values);
  if (!fidelity) return;
  const std::string_view batch = builder.Finish({}).second;
  const BatchHeader header = Must(CheckBatch(format, batch));
  Must(ReadRecords(format, header, batch, [&](ChangeType, std::string_view read) {
    Require(*fidelity != Fidelity::kExact || read == row, "an exact row reads back unchanged");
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
