#pragma once

#include <span>
#include <string_view>

#include "base/result.h"
#include "base/settings.h"

// The one list of the server's settings: how each is read, and what the manual says of it.
namespace freshet {

struct KnownSetting {
  enum class Change : uint8_t { kAtStart, kWhileRunning };

  std::string_view name;
  Status (*apply)(std::string_view text, Settings& settings);
  // These two are Markdown. A default in backquotes is a value that can be given.
  std::string_view by_default;
  std::string_view meaning;
  Change change = Change::kAtStart;
};

constexpr auto kCredentialsSetting = "security.sasl.plain.credentials";
constexpr auto kJaasSetting = "security.sasl.plain.jaas.config";
constexpr auto kInternalSetting = "internal.listener.name";
constexpr auto kOpenSetting = "security.allow-unauthenticated";
constexpr uint64_t kMinMemory = 256 << 20;

// In the order in which they are applied.
std::span<const KnownSetting> KnownSettings();
// As a table in Markdown.
std::string DescribeSettings();

}  // namespace freshet
