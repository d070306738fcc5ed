#pragma once

#include <string>

// Names that nobody can guess. Thread-safe.
namespace freshet {

std::string RandomHex(size_t digits = 32);
std::string NewUuid();

}  // namespace freshet
