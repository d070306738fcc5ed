#include "rowset/row_shape.h"

#include <ranges>

#include "format/schema.h"

namespace freshet {
namespace {

// Arrow has nulls below a null struct whatever their type says, which Parquet would refuse.
void RelaxMembers(DataType& type) {
  for (Field& member : type.children) {
    member.type.nullable = type.kind != TypeKind::kMap || &member != &type.children.front();
    RelaxMembers(member.type);
  }
}

std::vector<Field> Choose(std::span<const Field> table, std::span<const size_t> positions) {
  std::vector<Field> fields;
  for (const size_t position : positions) {
    if (position == RowShape::kOffset) {
      fields.push_back(
          {std::string(kOffsetColumn), {TypeKind::kBigInt, false}, RowShape::kOffsetId});
    } else if (position == RowShape::kDeleteSign) {
      fields.push_back(
          {std::string(kDeleteSignColumn), {TypeKind::kTinyInt, false}, RowShape::kDeleteSignId});
    } else {
      RelaxMembers(fields.emplace_back(table[position - RowShape::kFirstColumn]).type);
    }
  }
  return fields;
}

}  // namespace

RowShape::RowShape(std::span<const Field> table)
    : RowShape(table, {std::from_range, std::views::iota(size_t{0}, kFirstColumn + table.size())}) {
}

RowShape::RowShape(std::span<const Field> table, std::vector<size_t> chosen)
    : positions(std::move(chosen)), fields(Choose(table, positions)), layout(fields) {}

}  // namespace freshet
