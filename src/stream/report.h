#pragma once

#include "stream/running_query.h"

namespace freshet::stream {

// As one node tells it to another, without the definitions.
std::string EncodeReports(std::span<const RunningQuery::Report> reports);
// Sets those of `reports` that it has.
void DecodeReports(std::string_view told, std::span<RunningQuery::Report> reports);

}  // namespace freshet::stream
