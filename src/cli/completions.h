#pragma once

#include <string>

namespace CLI {
class App;
}

namespace freshet {

// A script for bash or zsh that completes the commands and options of `app`, and else files.
std::string CompletionScript(const CLI::App& app, const std::string& shell);

}  // namespace freshet
