#pragma once

#include <random>
#include <span>
#include <string>

#include "format/encodings.h"
#include "format/types.h"

namespace freshet {

// A valid row, with nulls, extremes and empty values among its fields.
std::string RandomRow(RowFormat format, std::span<const Field> fields, std::mt19937_64& random);

}  // namespace freshet
