#pragma once

#include "load/byte_source.h"
#include "load/loads.h"

// Doris's HTTP calls. Each returns the JSON of its reply, which is where a failure goes too.
namespace freshet {

struct LoadRequest {
  Identity who;
  TablePath path;
  Properties headers;  // By their names in lower case.
  std::string host;    // By which the client reached the server.
};

std::string StreamLoad(Loads& loads, const LoadRequest& request, const ByteSource& body);
// Commits or aborts a two-phase load.
std::string DecideLoad(Loads& loads, const LoadRequest& request);
std::string GetLoadState(Loads& loads, const LoadRequest& request, const std::string& label);
std::string GetTableSchema(Loads& loads, const LoadRequest& request);
std::string GetBackends(const LoadRequest& request);

}  // namespace freshet
