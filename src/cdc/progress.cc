#include "cdc/progress.h"

#include <ranges>

#include "catalog/stored_value.h"
#include "format/table_descriptor.h"

namespace freshet::cdc {
namespace {

constexpr uint32_t kProgressVersion = 1;

// Each stored type lists its members once, for both directions.
void Members(auto& io, std::same_as<TableName> auto& it) { io(it.space, it.schema, it.table); }
void Members(auto& io, std::same_as<DataType> auto& it) {
  io(it.kind, it.nullable, it.length, it.precision, it.scale, it.children);
}
void Members(auto& io, std::same_as<Field> auto& it) { io(it.name, it.type, it.comment); }
void Members(auto& io, std::same_as<Native> auto& it) {
  io(it.type, it.is_unsigned, it.required, it.charset, it.labels);
}
void Members(auto& io, std::same_as<Shape> auto& it) {
  io(it.name, it.columns, it.natives, it.key, it.partial, it.detail);
}
void Members(auto& io, std::same_as<Layout> auto& it) { io(it.columns, it.key, it.partition); }
void Members(auto& io, std::same_as<Piece> auto& it) { io(it.upper, it.copied_at); }
void Members(auto& io, std::same_as<Captured> auto& it) {
  io(it.shape, it.output, it.since, it.pieces, it.copied_rows);
}

template <typename T>
concept Scalar = std::is_integral_v<T> || std::is_enum_v<T>;

struct Encoder {
  void operator()(auto&... values) { (Add(values), ...); }

  template <typename T>
  void Add(T& value) {
    if constexpr (Scalar<T>) {
      PutVarint(out, static_cast<uint64_t>(value));
    } else if constexpr (std::same_as<T, std::string>) {
      PutSized(out, value);
    } else if constexpr (std::same_as<T, ShapePtr>) {
      Shape copy = *value;
      Add(copy);
    } else if constexpr (requires { value.has_value(); }) {
      PutVarint(out, value ? 1 : 0);
      if (value) Add(*value);
    } else if constexpr (std::ranges::range<T>) {
      PutVarint(out, value.size());
      for (auto& item : value) Add(item);
    } else {
      Members(*this, value);
    }
  }

  std::string out = NewValue(kProgressVersion);
};

struct Decoder {
  void operator()(auto&... values) { (Take(values), ...); }

  template <typename T>
  void Take(T& value) {
    if constexpr (Scalar<T>) {
      value = static_cast<T>(in.Varint());
    } else if constexpr (std::same_as<T, std::string>) {
      value = in.Sized();
    } else if constexpr (std::same_as<T, ShapePtr>) {
      const auto shape = std::make_shared<Shape>();
      Take(*shape);
      value = shape;
    } else if constexpr (requires { value.has_value(); }) {
      if (in.Varint() != 0) Take(value.emplace());
    } else if constexpr (std::ranges::range<T>) {
      for (uint64_t left = in.Varint(); left > 0 && in.ok(); --left) Take(value.emplace_back());
    } else {
      Members(*this, value);
    }
  }

  ByteReader& in;
};

std::string Encode(auto&... values) {
  Encoder encoder;
  encoder(values...);
  return std::move(encoder.out);
}

template <typename T>
std::optional<std::string> EncodeIfThere(std::map<TableName, T>& all, const TableName& name) {
  return all.contains(name) ? std::optional(Encode(all[name])) : std::nullopt;
}

}  // namespace

Result<Progress> Progress::Load(Transactions& transactions, const std::string& id) {
  const auto load = [&](const std::string& key, auto&... values) -> Result<bool> {
    const std::optional<std::string> stored = TRY(transactions.FindMarker(key));
    if (stored)
      TRY(ReadValue("a pipeline's progress", kProgressVersion, *stored,
                    [&](ByteReader& in) { Decoder{in}(values...); }));
    return stored.has_value();
  };
  Progress progress;
  progress.key_ = "pipeline/" + id;
  std::vector<TableName> tables;
  std::vector<TableName> layouts;
  TRY(load(progress.key_, progress.position));
  TRY(load(progress.KeyOf(Part::kIndex, {}), tables, layouts));
  for (const TableName& name : tables) {
    if (!TRY(load(progress.KeyOf(Part::kTable, name), progress.tables_[name])))
      return Fail(Errc::kDamaged, "the pipeline's progress lacks table {}", name);
  }
  for (const TableName& name : layouts)
    TRY(load(progress.KeyOf(Part::kLayout, name), progress.layouts_[name]));
  return progress;
}

std::string Progress::KeyOf(Part part, const TableName& name) const {
  std::string key = fmt::format("{}/{}", key_, std::to_underlying(part));
  for (const std::string& text : {name.space, name.schema, name.table}) PutSized(key, text);
  return key;
}

Captured& Progress::Edit(const TableName& table) {
  if (!tables_.contains(table)) changed_.insert({Part::kIndex, {}});
  changed_.emplace(Part::kTable, table);
  return tables_[table];
}

void Progress::Forget(const TableName& table) {
  changed_.insert({{Part::kIndex, {}}, {Part::kTable, table}});
  tables_.erase(table);
}

std::optional<Layout> Progress::LayoutOf(const TableName& sink_table) const {
  return layouts_.contains(sink_table) ? std::optional(layouts_.at(sink_table)) : std::nullopt;
}

void Progress::SetLayout(const TableName& sink_table, std::optional<Layout> layout) {
  changed_.insert({{Part::kIndex, {}}, {Part::kLayout, sink_table}});
  if (layout) {
    layouts_[sink_table] = *std::move(layout);
  } else {
    layouts_.erase(sink_table);
  }
}

std::vector<Marker> Progress::TakeMarkers() {
  std::vector<Marker> markers{{key_, Encode(position)}};
  for (const auto& [part, name] : std::exchange(changed_, {})) {
    std::optional<std::string>& value = markers.emplace_back(KeyOf(part, name)).value;
    if (part == Part::kIndex) {
      std::vector<TableName> tables(std::from_range, tables_ | std::views::keys);
      std::vector<TableName> layouts(std::from_range, layouts_ | std::views::keys);
      value = Encode(tables, layouts);
    } else {
      value = part == Part::kTable ? EncodeIfThere(tables_, name) : EncodeIfThere(layouts_, name);
    }
  }
  return markers;
}

std::vector<Marker> Progress::Removals() const {
  std::vector<Marker> markers{{key_}, {KeyOf(Part::kIndex, {})}};
  for (const TableName& name : tables_ | std::views::keys)
    markers.emplace_back(KeyOf(Part::kTable, name));
  for (const TableName& name : layouts_ | std::views::keys)
    markers.emplace_back(KeyOf(Part::kLayout, name));
  return markers;
}

}  // namespace freshet::cdc
