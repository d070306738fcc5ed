#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "base/clock.h"
#include "base/result.h"

namespace freshet {

enum class ResultFormat : uint8_t { kJson, kJsonLines, kCsv, kArrow, kText, kParquet };

// Where a result's bytes go.
class Output {
 public:
  explicit Output(ResultFormat format) : format_(format) {}
  virtual ~Output() = default;

  [[nodiscard]] ResultFormat format() const { return format_; }
  // It may hold them back, and it waits for a slow reader.
  virtual Status Write(std::string_view bytes) = 0;
  virtual Status Flush() { return {}; }
  // Whether the reader has left. Thread-safe.
  [[nodiscard]] virtual bool Abandoned() const { return false; }

 private:
  ResultFormat format_;
};

// A small result, such as that of SHOW.
struct Listing {
  struct Column {
    Column(const char* name, bool number = false) : name(name), number(number) {}

    std::string name;
    bool number;
  };
  using Cell = std::variant<std::monostate, int64_t, std::string>;

  using Rows = std::vector<std::vector<Cell>>;
  // Gives the function that it is called with more rows, which are sent at once.
  using Feed = std::function<Status(const std::function<Status(const Rows&)>& send)>;

  static Column Number(const char* name) { return {name, true}; }
  static Cell Time(Timestamp time);

  std::vector<Column> columns;
  Rows rows;
};

}  // namespace freshet
