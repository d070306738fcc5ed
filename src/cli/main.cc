#include <spdlog/sinks/stdout_color_sinks.h>
#include <spdlog/spdlog.h>

#include <CLI/CLI.hpp>

#include "cli/serve.h"

int main(int argc, char** argv) try {
  CLI::App app("Freshet, a streaming table store that speaks Apache Fluss's protocol", "freshet");
  app.set_version_flag("--version", FRESHET_VERSION);
  app.require_subcommand(1);

  std::string config;
  std::vector<std::string> overrides;
  CLI::App* server = app.add_subcommand("server", "Run the server until SIGTERM or Ctrl-C");
  server->add_option("--config", config, "A YAML file of settings")->type_name("FILE");
  server->add_option("-D", overrides, "A setting, which overrides the file")
      ->type_name("NAME=VALUE")
      ->allow_extra_args(false);
  CLI11_PARSE(app, argc, argv);

  spdlog::set_default_logger(spdlog::stderr_color_mt("freshet"));
  spdlog::set_pattern("%Y-%m-%d %H:%M:%S.%e %^%l%$ %v");
  const freshet::Status status = freshet::Serve(config, overrides);
  if (!status) fmt::println(stderr, "freshet: {}", status.error().message);
  return status ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << "freshet: " << error.what() << '\n';
  return 1;
}
