#include "inputs.h"

#include "testing/batches.h"

namespace freshet::fuzz {

const std::vector<TableFormat>& Formats() {
  static const std::array schemas = {PlainTable().schema.columns, ColumnsOfEveryType()};
  static const std::vector<TableFormat> formats = [] {
    std::vector<TableFormat> all;
    for (const std::vector<Field>& columns : schemas) all.append_range(EveryFormat(columns));
    return all;
  }();
  return formats;
}

}  // namespace freshet::fuzz
