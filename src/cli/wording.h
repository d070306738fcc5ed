#pragma once

#include <fmt/format.h>

#include <string>

// Figures as the commands print them.
namespace freshet {

// `plural` is needed if it takes more than an s.
inline std::string Counted(int64_t count, const std::string& noun, const std::string& plural = "") {
  if (count == 1) return "1 " + noun;
  return fmt::format("{} {}", count, plural.empty() ? noun + "s" : plural);
}

inline std::string ShowBytes(uint64_t bytes) {
  auto size = static_cast<double>(bytes) / 1024;
  for (const char* unit : {"KB", "MB", "GB"}) {
    if (size < 1024) return fmt::format("{:.1f} {}", size, unit);
    size /= 1024;
  }
  return fmt::format("{:.1f} TB", size);
}

}  // namespace freshet
