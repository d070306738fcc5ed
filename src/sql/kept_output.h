#pragma once

#include "sql/output.h"

namespace freshet {

// Keeps a whole result in memory, as tests want it.
struct KeptOutput final : Output {
  using Output::Output;

  Status Write(std::string_view bytes) override {
    text += bytes;
    return {};
  }

  std::string text;
};

}  // namespace freshet
