#pragma once

#include <boost/unordered/unordered_flat_map.hpp>
#include <stdexcept>

#include "format/table_format.h"

namespace freshet::client {

// Some columns, and how batches of them are laid out.
class Columns {
 public:
  Columns(std::vector<Field> fields, SchemaId schema_id, const Encodings& encodings)
      : fields(std::move(fields)), format(this->fields, schema_id, encodings) {
    for (size_t i = 0; i < this->fields.size(); ++i) positions_.emplace(this->fields[i].name, i);
  }
  Columns(const Columns&) = delete;

  // Throws if there is none.
  [[nodiscard]] size_t Find(std::string_view name) const {
    if (const auto found = positions_.find(name); found != positions_.end()) return found->second;
    throw std::runtime_error(fmt::format("there is no column '{}'", name));
  }

  const std::vector<Field> fields;
  const TableFormat format;

 private:
  boost::unordered_flat_map<std::string_view, size_t> positions_;
};

}  // namespace freshet::client
