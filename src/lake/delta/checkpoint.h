#pragma once

#include <functional>

#include "lake/json.h"
#include "lake/store/store.h"

// Delta's checkpoints, whose rows are the actions of its log.
namespace freshet::delta {

Result<std::string> WriteCheckpoint(const std::vector<Json>& actions);
Status ReadCheckpoint(const std::string& bytes,
                      const std::function<Status(const Json& action)>& visit);

}  // namespace freshet::delta
