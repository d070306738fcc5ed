#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "format/types.h"

namespace freshet {

// Where a schema's columns lie in an Arrow record batch: its field nodes in depth-first order, each
// with its buffers. It borrows the columns.
struct ArrowLayout {
  // The buffers that follow a node's validity bitmap, and the nodes that follow the node.
  enum class Shape : uint8_t {
    kBits,      // A bitmap of values.
    kFixed,     // Values of `width` bytes.
    kVariable,  // Offsets, then bytes.
    kList,      // Offsets; one child. A map's child is a struct of key and value.
    kStruct,    // Nothing; a child for each field.
  };

  // How a value gets between its buffer and a compacted row, for the commonest types.
  enum class Coding : uint8_t {
    kInt,
    kLong,
    kFloat,
    kDouble,
    kNarrowDecimal,
    kMicros,  // A timestamp.
    kText,
    kOther,
  };

  struct Node {
    const DataType* type;  // A map's entries have the map's type.
    Shape shape;
    size_t width;
    // For TIME and timestamps: the Arrow unit, in nanoseconds.
    int64_t unit_nanos;
    size_t first_buffer;
    size_t end;         // The first node that is not this one or below it.
    bool plain_number;  // Whether it holds Value::number as it is.
    Coding coding;
  };

  explicit ArrowLayout(std::span<const Field> fields);

  // The first buffer of a node, or the number of buffers for the node after the last.
  [[nodiscard]] size_t FirstBuffer(size_t node) const {
    return node == nodes.size() ? buffer_count : nodes[node].first_buffer;
  }

  std::span<const Field> columns;
  std::vector<Node> nodes;
  std::vector<size_t> column_nodes;  // The node of each column.
  size_t buffer_count = 0;

 private:
  void Add(const DataType& type, Shape shape);
};

}  // namespace freshet
