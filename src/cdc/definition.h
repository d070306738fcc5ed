#pragma once

#include "catalog/access_control.h"
#include "cdc/file/spec.h"

namespace freshet::cdc {

// In the meta store, followed by a pipeline's name.
constexpr auto kDefinitionKeyPrefix = "pipeline/";

// A pipeline as the server keeps it. The file and its variables may hold secrets.
struct Definition {
  // What it does when the server starts.
  enum class DesiredState : uint8_t { kRun, kStopped, kFinished };

  static Result<Definition> Decode(std::string_view stored);
  [[nodiscard]] std::string Encode() const;
  [[nodiscard]] Result<Spec> Parse() const;
  // What it claims.
  [[nodiscard]] std::string job() const { return "pipeline/" + id; }

  std::string name;
  std::string id;  // A pipeline that is made again has another.
  Identity owner;
  std::string file;
  Properties variables;
  DesiredState desired_state = DesiredState::kRun;
};

}  // namespace freshet::cdc
