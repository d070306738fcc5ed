#include "cli/completions.h"

#include <fmt/ranges.h>

#include <CLI/CLI.hpp>

namespace freshet {
namespace {

// Adds the path of each command below `app`, and an arm of a case statement for each.
void ListCommands(const CLI::App& app, const std::string& path, std::set<std::string> options,
                  std::vector<std::string>& paths, std::string& arms) {
  for (const CLI::Option* option : app.get_options()) {
    for (const std::string& name : option->get_lnames()) options.insert("--" + name);
  }
  std::vector<std::string> names;
  for (const CLI::App* command : app.get_subcommands({})) {
    const std::string own = fmt::format("{}/{}", path, names.emplace_back(command->get_name()));
    paths.push_back(own);
    ListCommands(*command, own, path.empty() ? std::set<std::string>() : options, paths, arms);
  }
  arms += fmt::format("    '{}') names='{}' flags='{}' ;;\n", path, fmt::join(names, " "),
                      fmt::join(options, " "));
}

}  // namespace

std::string CompletionScript(const CLI::App& app, const std::string& shell) {
  std::vector<std::string> paths;
  std::string arms;
  ListCommands(app, "", {}, paths, arms);
  const bool bash = shell == "bash";
  const std::string choose = fmt::format(
      R"(  local at= word names flags typed={}
  for word in {}; do
    case $at/$word in {}) at=$at/$word ;; esac
  done
  case $at in
{}  esac
  [[ $typed == -* ]] && names=$flags
)",
      bash ? "${COMP_WORDS[COMP_CWORD]}" : "$PREFIX",
      bash ? R"("${COMP_WORDS[@]:1:COMP_CWORD-1}")" : "${words[2,CURRENT-1]}",
      fmt::join(paths, "|"), arms);
  if (bash)
    return "_freshet() {\n" + choose +
           R"(  mapfile -t COMPREPLY < <(compgen -W "$names" -- "$typed")
}
complete -o default -F _freshet freshet
)";
  return "#compdef freshet\n_freshet() {\n" + choose +
         R"(  if [[ -n $names ]]; then compadd -- ${=names}; else _files; fi
}
if [[ $funcstack[1] == _freshet ]]; then _freshet; else compdef _freshet freshet; fi
)";
}

}  // namespace freshet
