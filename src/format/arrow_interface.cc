#include "format/arrow_interface.h"

#include <arrow/c/abi.h>

#include <algorithm>
#include <array>

#include "format/arrow_values.h"

namespace freshet {
namespace {

using enum TypeKind;
using Shape = ArrowLayout::Shape;

// The interface's name for a node's type. A timestamp's has no zone.
std::string FormatOf(const ArrowLayout::Node& node) {
  static constexpr auto kFormats = std::to_array<const char*>(
      {"b", "c", "s", "i", "l", "f", "g", "u", "u", "", "z", "", "tdD", "", "", "", "+l", "+m"});
  const DataType& type = *node.type;
  const char unit = std::string_view("smun")[std::min(type.precision + 2, 9) / 3];
  if (node.shape == Shape::kStruct) return "+s";
  if (type.kind == kBinary) return fmt::format("w:{}", type.length);
  if (type.kind == kDecimal) return fmt::format("d:{},{}", type.precision, type.scale);
  if (type.kind == kTime) return fmt::format("tt{}", unit);
  if (IsTimestamp(type)) return fmt::format("ts{}:", unit);
  return kFormats[std::to_underlying(type.kind)];
}

bool HasFormat(const ArrowLayout::Node& node, std::string_view format) {
  const std::string wanted = FormatOf(node);
  if (IsTimestamp(*node.type)) return format.starts_with(wanted);
  return format == wanted || (node.type->kind == kDecimal && format == wanted + ",128");
}

std::string_view NameOf(const ArrowSchema& schema) { return schema.name ? schema.name : ""; }

class Importer {
 public:
  explicit Importer(const ArrowLayout& layout) {
    view.layout = &layout;
    view.nodes.resize(layout.nodes.size());
  }

  // `fields` are those of a batch or struct, whose nodes start at `index`.
  Status ImportFields(std::span<const Field> fields, size_t index, const ArrowSchema& schema,
                      const ArrowArray& array, size_t skipped, size_t length) {
    if (std::cmp_not_equal(schema.n_children, fields.size())) {
      return Fail(Errc::kMalformed, "the Arrow data has {} fields where {} are needed",
                  schema.n_children, fields.size());
    }
    const std::span children(schema.children, fields.size());
    const auto name_of = [](const ArrowSchema* child) { return NameOf(*child); };
    for (size_t i = 0; i < fields.size(); ++i, index = view.layout->nodes[index].end) {
      const Field& field = fields[i];
      size_t source = i;
      if (!field.name.empty() && name_of(children[i]) != field.name) {
        source = std::ranges::find(children, field.name, name_of) - children.begin();
        if (source == fields.size() &&
            std::ranges::contains(fields, name_of(children[i]), &Field::name)) {
          return Fail(Errc::kMalformed, "the Arrow data has no field '{}'", field.name);
        }
        if (source == fields.size()) source = i;
      }
      const Status status =
          Import(index, *children[source], *array.children[source], skipped, length);
      if (!status && field.name.empty()) return status;
      if (!status) return Fail(Errc::kMalformed, "'{}': {}", field.name, status.error().message);
    }
    return {};
  }

  ArrowView view;

 private:
  Status Import(size_t index, const ArrowSchema& schema, const ArrowArray& array, size_t skipped,
                size_t length) {
    const ArrowLayout::Node& node = view.layout->nodes[index];
    if (schema.dictionary || !HasFormat(node, schema.format)) {
      return Fail(Errc::kMalformed, "{} needs the Arrow type '{}', not {}'{}'",
                  ToString(*node.type), FormatOf(node),
                  schema.dictionary ? "a dictionary with indexes " : "", schema.format);
    }
    const auto buffer = [&](size_t i) { return static_cast<const char*>(array.buffers[i]); };
    ArrowView::Node& data = view.nodes[index];
    data = {length, skipped + array.offset, array.null_count == 0 ? nullptr : buffer(0)};
    switch (node.shape) {
      case Shape::kVariable:
        data.values = buffer(2);
        data.offsets = buffer(1);
        return {};
      case Shape::kList:
        data.offsets = buffer(1);
        return Import(index + 1, **schema.children, **array.children, 0, (*array.children)->length);
      case Shape::kStruct:
        return ImportFields(node.type->children, index + 1, schema, array, data.skipped, length);
      default:
        data.values = buffer(1);
        return {};
    }
  }
};

// What an exported schema or array owns.
template <typename Exported>
struct Holdings {
  explicit Holdings(size_t child_count) : children(child_count) {
    for (Exported& child : children) pointers.push_back(&child);
  }

  void HandTo(Exported& exported) {
    exported.n_children = std::ssize(children);
    exported.children = pointers.data();
    exported.private_data = this;
    exported.release = [](Exported* self) {
      const std::unique_ptr<Holdings> held(static_cast<Holdings*>(self->private_data));
      for (Exported& child : held->children) {
        if (child.release) child.release(&child);
      }
      self->release = nullptr;
    };
  }

  std::vector<Exported> children;
  std::vector<Exported*> pointers;
  std::string format;
  std::string name;
  std::array<const void*, 3> buffers{};
  std::shared_ptr<const void> owner;
};

struct Part {
  std::string format;
  std::string_view name;
  bool nullable = false;
  ArrowView::Node data;
  std::vector<const void*> buffers;
  std::vector<Part> children;
};

Part Describe(const ArrowView& view, size_t index, std::string_view name) {
  const ArrowLayout::Node& node = view.layout->nodes[index];
  const DataType& type = *node.type;
  const ArrowView::Node& data = view.nodes[index];
  const bool entries = type.kind == kMap && node.shape == Shape::kStruct;
  Part part{FormatOf(node) + (type.kind == kTimestampLtz ? "UTC" : ""),
            name,
            type.nullable && !entries,
            data,
            {data.validity}};
  if (node.shape == Shape::kVariable || node.shape == Shape::kList) {
    static constexpr int64_t kNoOffsets = 0;
    part.buffers.push_back(data.length == 0 ? static_cast<const void*>(&kNoOffsets) : data.offsets);
  }
  if (node.shape == Shape::kList) {
    part.children.push_back(Describe(view, index + 1, type.kind == kMap ? "entries" : "item"));
  } else if (node.shape != Shape::kStruct) {
    part.buffers.push_back(data.values);
  } else {
    for (size_t child = index + 1; child < node.end; child = view.layout->nodes[child].end) {
      const size_t i = part.children.size();
      const std::string_view entry_name = i == 0 ? "key" : "value";
      part.children.push_back(Describe(view, child, entries ? entry_name : type.children[i].name));
    }
  }
  return part;
}

void Export(const Part& part, const std::shared_ptr<const void>& owner, ArrowSchema& schema,
            ArrowArray& array) {
  auto* names = new Holdings<ArrowSchema>(part.children.size());
  names->format = part.format;
  names->name = part.name;
  schema = {.format = names->format.c_str(),
            .name = names->name.c_str(),
            .flags = part.nullable ? ARROW_FLAG_NULLABLE : 0};
  names->HandTo(schema);

  auto* held = new Holdings<ArrowArray>(part.children.size());
  held->owner = owner;
  std::ranges::copy(part.buffers, held->buffers.begin());
  array = {.length = static_cast<int64_t>(part.data.length),
           .null_count = part.data.validity ? -1 : 0,
           .offset = static_cast<int64_t>(part.data.skipped),
           .n_buffers = std::ssize(part.buffers),
           .buffers = held->buffers.data()};
  held->HandTo(array);
  for (size_t i = 0; i < part.children.size(); ++i) {
    Export(part.children[i], owner, names->children[i], held->children[i]);
  }
}

}  // namespace

Result<ArrowView> ImportArrow(const ArrowLayout& layout, const ArrowSchema& schema,
                              const ArrowArray& batch) {
  Importer importer(layout);
  TRY(importer.ImportFields(layout.columns, 0, schema, batch, batch.offset, batch.length));
  TRY(CheckArrowNulls(importer.view));
  return std::move(importer.view);
}

void ExportArrow(const ArrowView& view, size_t begin, size_t end,
                 const std::shared_ptr<const void>& owner, ArrowSchema& schema, ArrowArray& batch) {
  Part whole{.format = "+s", .data = {end - begin}, .buffers = {nullptr}};
  for (size_t i = 0; i < view.layout->columns.size(); ++i) {
    Part& column = whole.children.emplace_back(
        Describe(view, view.layout->column_nodes[i], view.layout->columns[i].name));
    column.data.skipped += begin;
    column.data.length = end - begin;
  }
  Export(whole, owner, schema, batch);
}

}  // namespace freshet
