#pragma once

#include <functional>
#include <optional>
#include <span>

#include "load/text_blocks.h"
#include "sql/text/text_values.h"

namespace freshet {

// Is told of the rows in a block of JSON. What it is given lasts until EndRow().
class JsonVisitor {
 public:
  using Kind = JsonKind;

  virtual ~JsonVisitor() = default;
  // `line` is how many of the block's lines come before it.
  virtual void BeginRow(int64_t line, std::string_view raw) = 0;
  // `index` counts the object's members, or the paths. `text` is a string's content, or else JSON.
  virtual void Member(size_t index, std::string_view key, Kind kind, std::string_view text) = 0;
  virtual void EndRow(std::optional<std::string> fault) = 0;
};

// JSON whose rows are objects: one on each line, one after another, or in arrays.
class JsonDocuments {
 public:
  // With `by_line`, a fault spoils no more than its line.
  JsonDocuments(TextBlocks blocks, bool by_line) : blocks_(std::move(blocks)), by_line_(by_line) {}

  struct Block {
    // `root` and `paths` are JSON pointers. Returns the block's lines.
    Result<int64_t> Visit(const std::string& root, std::span<const std::string> paths,
                          JsonVisitor& visitor) const;

    std::string text;
    bool by_line = false;
    bool in_array = false;  // Whether it starts within an outer array.
    bool last = false;
  };
  Result<Block> Next(size_t bytes);
  [[nodiscard]] bool done() const { return blocks_.done(); }

 private:
  TextBlocks blocks_;
  bool by_line_;
  bool begun_ = false;
  bool in_array_ = false;
};

}  // namespace freshet
