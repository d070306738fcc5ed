#include "stream/bound_select.h"

#include <boost/algorithm/string/predicate.hpp>
#include <ranges>

namespace freshet::stream {
namespace {

using enum TypeKind;

constexpr std::array<std::string_view, 4> kRecordParts{"rowkey", "rowtime", "rowmeta", "__change"};

DataType MetaType() {
  return {.kind = kRow,
          .children = {{"topic", {kString}}, {"partition", {kInt}}, {"offset", {kBigInt}}}};
}

Result<Inputs> InputsOf(const Relation& source, const Select& select) {
  Inputs inputs{source.schema.columns};
  const std::string all =
      fmt::format("{}\n{}\n{}", select.items, select.where, select.partition_by);
  const std::array types{source.key_type.value_or(DataType()), DataType{kBigInt}, MetaType(),
                         DataType{kString}};
  const std::array places{&inputs.rowkey, &inputs.rowtime, &inputs.rowmeta, &inputs.change};
  for (const auto& [name, type, place] : std::views::zip(kRecordParts, types, places)) {
    bool used = false;
    for (Parser parser(all); parser.next().kind != Token::Kind::kEnd;) {
      if (parser.Accept("AS")) parser.Take();
      used = parser.Take().Is(name) || used;
    }
    if (!used || FindField(source.schema.columns, name)) continue;
    if (place == &inputs.rowkey && !source.key_type)
      return Fail(Errc::kMalformed,
                  "{} has no rowkey; that is the key of a topic whose stream declares 'key.type'",
                  source.path);
    *place = inputs.fields.size();
    inputs.fields.push_back({std::string(name), type});
  }
  return inputs;
}

// DeltaStream calls a record's parts as functions, and has `->` before a struct's member.
std::string ToDuckSpelling(std::string_view sql, std::span<const Field> inputs) {
  std::string out;
  const char* copied = sql.begin();
  const DataType* type = nullptr;  // Of what has just been named.
  for (Parser parser(sql); parser.next().kind != Token::Kind::kEnd;) {
    const char* start = parser.next().text.begin();
    const bool member =
        type != nullptr && type->kind == kRow && (parser.Sees("- >") || parser.Sees("."));
    if (member && (parser.Accept("- >") || parser.Accept("."))) {
      out.append(copied, start).push_back('.');
      copied = parser.next().text.begin();
    }
    const Token token = parser.Take();
    const std::span<const Field> fields = member ? type->children : inputs;
    const std::optional<size_t> field =
        token.kind == Token::Kind::kLiteral ? std::nullopt : FindField(fields, token.Unquoted());
    type = field ? &fields[*field].type : nullptr;
    if (field && std::ranges::contains(kRecordParts, fields[*field].name) && parser.Accept("( )")) {
      out.append(copied, token.text.end()).push_back(' ');
      copied = parser.next().text.begin();
    }
  }
  return out.append(copied, sql.end());
}

void NameAll(std::vector<BoundExpression>& expressions, std::string_view stem) {
  for (const auto& [i, expression] : std::views::enumerate(expressions)) {
    if (expression.field.name.empty()) expression.field.name = fmt::format("{}_{}", stem, i);
  }
}

}  // namespace

Result<BoundSelect> BoundSelect::Bind(Sql& sql, const Relation& source, const Select& select) {
  BoundSelect bound{TRY(InputsOf(source, select))};
  const auto binder =
      TRY(SelectBinder::Open(sql, bound.inputs.fields, source.schema.columns.size(), select.alias));
  const auto bind = [&](const std::string& list) -> Result<std::vector<BoundExpression>> {
    if (list.empty()) return {};
    auto expressions = binder->Bind(ToDuckSpelling(list, bound.inputs.fields));
    if (expressions || expressions.error().code != Errc::kUnsupported) return expressions;
    return RefuseState("an aggregate, a window function or a subquery");
  };
  bound.items = TRY(bind(select.items));
  if (!select.where.empty()) {
    auto conditions = TRY(bind(select.where));
    if (conditions.size() != 1 || conditions[0].field.type.kind != kBoolean)
      return Fail(Errc::kMalformed, "WHERE needs one condition that is true or false");
    bound.filter = std::move(conditions[0]);
  }
  if (Parser keys(select.partition_by); keys.Accept("NULL") && keys.End()) {
    bound.drops_key = true;
  } else {
    for (keys = Parser(select.partition_by); keys.next().kind != Token::Kind::kEnd;
         keys.Accept(",")) {
      const std::string text(TRY(keys.Expression()));
      // A bare name is one of the result's columns before it is one of the source's.
      Parser name(text);
      const Result<std::string> bare = name.Name();
      const auto item = std::ranges::find_if(bound.items, [&](const BoundExpression& each) {
        return bare && name.End() && boost::iequals(each.field.name, *bare);
      });
      bound.partition_by.append_range(item != bound.items.end() ? std::vector{*item}
                                                                : TRY(bind(text)));
    }
  }
  NameAll(bound.items, "column");
  for (BoundExpression& key : bound.partition_by) {
    if (const auto item = bound.ItemOf(key); item && key.field.name.empty())
      key.field.name = bound.items[*item].field.name;
  }
  NameAll(bound.partition_by, "key");
  return bound;
}

std::optional<size_t> BoundSelect::ItemOf(const BoundExpression& expression) const {
  auto found = std::ranges::find_if(items, [&](const BoundExpression& item) {
    return item.sql == expression.sql && item.field.name == expression.field.name;
  });
  if (found == items.end()) found = std::ranges::find(items, expression.sql, &BoundExpression::sql);
  return found == items.end() ? std::nullopt : std::optional<size_t>(found - items.begin());
}

void BoundSelect::AddKeyToItems() {
  for (const BoundExpression& key : partition_by) {
    if (!ItemOf(key)) items.push_back(key);
  }
}

}  // namespace freshet::stream
