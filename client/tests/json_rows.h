#pragma once

#include <fluss.hpp>
#include <nlohmann/json.hpp>

// Rows to and from the JSON that tests/agents.py describes.
namespace agent {

using Json = nlohmann::json;

void SetField(fluss::GenericRow& row, size_t index, const fluss::DataType& type, const Json& json);
Json Show(const fluss::RowView& row);

}  // namespace agent
