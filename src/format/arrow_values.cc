#include "format/arrow_values.h"

#include "format/decimal.h"
#include "format/row.h"

namespace freshet {
namespace {

using Shape = ArrowLayout::Shape;

// Looks only at the values that rows hold, and so not below a null.
Status CheckNulls(const ArrowView& view, size_t index, size_t begin, size_t end) {
  const ArrowLayout::Node& node = view.layout->nodes[index];
  const ArrowView::Node& data = view.nodes[index];
  if (node.end == index + 1 && (node.type->nullable || !data.validity)) return {};
  while (begin < end) {
    size_t run_end = data.validity ? begin : end;
    while (run_end < end && !data.IsNull(run_end)) ++run_end;
    if (run_end < end && !node.type->nullable) {
      return Fail(Errc::kMalformed, "null is not allowed in {}", ToString(*node.type));
    }
    for (size_t child = index + 1; child < node.end; child = view.layout->nodes[child].end) {
      TRY(node.shape == Shape::kList
              ? CheckNulls(view, child, data.Offset(begin), data.Offset(run_end))
              : CheckNulls(view, child, begin, run_end));
    }
    begin = run_end + 1;
  }
  return {};
}

Status CheckLeaf(const DataType& type, const ArrowView::Node& data) {
  if (data.length == 0) return {};
  if (type.kind == TypeKind::kDecimal) {
    for (size_t row = 0; row < data.length; ++row) {
      const auto unscaled = Load<__int128>(data.values + (data.skipped + row) * sizeof(__int128));
      if (!FitsPrecision(type, unscaled) && !data.IsNull(row))
        return Fail(Errc::kMalformed, "a value does not fit {}", ToString(type));
    }
  } else if (type.kind == TypeKind::kString || type.kind == TypeKind::kChar) {
    const auto text = [&](size_t begin, size_t end) {
      return std::string_view(data.values + data.Offset(begin), data.values + data.Offset(end));
    };
    if (IsAscii(text(0, data.length))) return {};
    for (size_t row = 0; row < data.length; ++row) {
      if (!data.IsNull(row)) TRY(CheckText(text(row, row + 1)));
    }
  }
  return {};
}

Status ForEachColumn(const ArrowView& view, const auto& check) {
  for (size_t i = 0; i < view.layout->columns.size(); ++i) {
    if (const Status status = check(view.layout->column_nodes[i]); !status) {
      return Fail(Errc::kMalformed, "'{}': {}", view.layout->columns[i].name,
                  status.error().message);
    }
  }
  return {};
}

}  // namespace

Status CheckArrowNulls(const ArrowView& view) {
  return ForEachColumn(
      view, [&](size_t node) { return CheckNulls(view, node, 0, view.nodes[node].length); });
}

Status CheckArrowValues(const ArrowView& view) {
  TRY(CheckArrowNulls(view));
  return ForEachColumn(view, [&](size_t first) -> Status {
    for (size_t node = first; node < view.layout->nodes[first].end; ++node)
      TRY(CheckLeaf(*view.layout->nodes[node].type, view.nodes[node]));
    return {};
  });
}

}  // namespace freshet
