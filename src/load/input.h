#pragma once

#include <functional>

#include "load/byte_source.h"
#include "load/row_sink.h"

namespace freshet {

// One file of a load, in one of the formats. Not thread-safe, but its blocks are independent.
class Input {
 public:
  // Gives a sink its rows, and returns how many lines they took.
  using Block = std::move_only_function<Result<int64_t>(RowSink&)>;

  struct Context {
    std::shared_ptr<const Table> table;
    const LoadOptions& options;
    size_t max_record_bytes;
  };

  virtual ~Input() = default;
  // Of about that many bytes. Call it until done().
  virtual Result<Block> Next(size_t bytes) = 0;
  [[nodiscard]] virtual bool done() const = 0;

  LoadPlan plan;
  int64_t lines_before = 0;  // That come before the first block.
  std::string_view unit = "line";
};

// The options outlive what these return.
Result<std::unique_ptr<Input>> OpenCsv(const Input::Context& context, ByteSource bytes);
Result<std::unique_ptr<Input>> OpenJson(const Input::Context& context, ByteSource bytes);
// Parquet needs `file`.
Result<std::unique_ptr<Input>> OpenColumnar(const Input::Context& context, InputFile input);

// The columns of a Parquet or Arrow file, in the types that come nearest. With `whole`, it reads
// the values where only they tell whether a timestamp needs nanoseconds.
Result<std::vector<Field>> ReadColumnarSchema(InputFormat format, InputFile input, bool whole);

}  // namespace freshet
