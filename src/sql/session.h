#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>

#include "job/backend.h"

namespace freshet {

// Who sends statements, and what USE and SET have chosen.
struct SqlSession {
  // As SET does it.
  Status Set(std::string_view name, std::string_view value);
  // What Set() needs to make another session like this one.
  [[nodiscard]] std::map<std::string, std::string> Variables() const;

  Identity who;
  std::string database = kDefaultDatabase;
  std::string store;  // Of new streams. Empty for none.
  bool show_hidden_columns = false;
  bool use_rollups = true;
  bool guard_formulas = true;
  std::optional<Millis> timeout;  // It can only shorten sql.timeout.
};

}  // namespace freshet
