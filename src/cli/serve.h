#pragma once

#include <functional>
#include <string>
#include <vector>

#include "base/settings.h"
#include "base/settings_file.h"

namespace freshet {

struct RunningServer {
  const Settings& settings;
  std::string url;                 // Of the HTTP port.
  std::vector<Address> listeners;  // Where those of the settings are bound.
  // Both take a SIGTERM or Ctrl-C that has come.
  std::function<bool()> stop_requested;
  std::function<void()> await_stop;
};

// Runs a server while `use` runs. Call it before any thread is started.
Status Serve(const SettingTexts& texts, const std::function<Status(const RunningServer&)>& use);

// Runs one until SIGTERM or Ctrl-C. `config` may be empty; `overrides` are "name=value".
Status RunServerCommand(const std::string& config, const std::vector<std::string>& overrides);

}  // namespace freshet
