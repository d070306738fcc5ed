#pragma once

#include <string>
#include <vector>

#include "base/known_settings.h"
#include "base/settings_file.h"

namespace freshet {

struct LoadedSettings {
  Settings settings;
  std::vector<std::string> notices;  // For the log, such as of settings that are ignored.
};

// Fails with kInvalidConfig on an unknown name, giving the nearest known one, or on a bad value.
// `machine_bytes` is the memory that the process may use.
Result<LoadedSettings> LoadSettings(const SettingTexts& texts, uint64_t machine_bytes);

// Fails unless the setting can change while the server runs.
Status CheckChangeable(std::string_view name);
// The settings with some of those changed.
Result<Settings> ChangeSettings(Settings settings, const SettingTexts& changes);

}  // namespace freshet
