#include "format/arrow_reader.h"

#include "format/arrow_check.h"
#include "format/arrow_codec.h"

namespace freshet {

Result<ArrowReader> ArrowReader::Open(const ArrowLayout& layout, std::string_view message,
                                      int64_t rows, const std::vector<bool>& wanted) {
  using Shape = ArrowLayout::Shape;
  ArrowMessage metadata;
  const std::string_view body = TRY(metadata.ParseWhole(message, layout));
  TRY(CheckArrowBatch(layout, metadata, body, rows));

  ArrowReader reader;
  reader.view_.layout = &layout;
  reader.buffers_.resize(layout.buffer_count);
  const auto load = [&](size_t index) -> Result<std::string_view> {
    std::string& plain = reader.buffers_[index];
    TRY(TRY(StoredBuffer::Inspect(metadata.codec, metadata.BufferIn(body, index)))
            .Decompress(plain));
    return plain;
  };
  reader.view_.nodes.resize(layout.nodes.size());
  for (size_t i = 0, column = 0; i < layout.nodes.size(); ++i) {
    if (i == layout.nodes[layout.column_nodes[column]].end) ++column;
    if (!wanted.empty() && !wanted[column]) continue;
    const ArrowLayout::Node& node = layout.nodes[i];
    ArrowView::Node& data = reader.view_.nodes[i];
    data.length = metadata.nodes[i].length;
    if (metadata.nodes[i].null_count > 0) data.validity = TRY(load(node.first_buffer)).begin();
    if (node.shape == Shape::kStruct) continue;
    const std::string_view second = TRY(load(node.first_buffer + 1));
    if (node.shape == Shape::kBits || node.shape == Shape::kFixed) {
      data.values = second.begin();
      continue;
    }
    data.offsets = second.begin();
    if (node.shape == Shape::kList) {
      TRY(CheckArrowOffsets(second, data.length, metadata.nodes[i + 1].length));
    } else {
      const std::string_view values = TRY(load(node.first_buffer + 2));
      data.values = values.begin();
      TRY(CheckArrowOffsets(second, data.length, values.size()));
    }
  }
  return reader;
}

}  // namespace freshet
