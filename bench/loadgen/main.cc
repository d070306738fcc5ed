// Puts one kind of load on a server on this machine that speaks Fluss's protocol.
//
// It prints "ready" before the measured part and "done" after it, and waits for a line of input
// each time. Then it checks the result and prints a line "NAME VALUE" for each figure.

#include <CLI/CLI.hpp>
#include <chrono>
#include <iostream>

#include "loadgen/remote_table.h"
#include "loadgen/work.h"

namespace freshet::loadgen {
namespace {

void Pause(std::string_view word) {
  std::cout << word << '\n' << std::flush;
  std::string line;
  std::getline(std::cin, line);
}

Result<Figures> Drop(const Options& options) {
  return Measure([&] { return RemoteTable::Drop(options.port, options.table); });
}

int Main(int argc, char** argv) {
  const std::map<std::string, Result<Figures> (*)(const Options&)> works = {
      {"first-write", FirstWrite}, {"create", Create}, {"scatter", Scatter},
      {"append", Append},          {"fetch", Fetch},   {"insert", Insert},
      {"upsert", Upsert},          {"lookup", Lookup}, {"probe", Probe},
      {"latency", Latency},        {"tier", Tier},     {"drop", Drop},
  };
  CLI::App app("Freshet's load generator");
  std::string work;
  Options options;
  app.add_option("work", work)->required()->check(CLI::IsMember(works));
  app.add_option("--port", options.port)->required();
  app.add_option("--table", options.table)->required();
  app.add_option("--copy", options.copy);
  app.add_option("--buckets", options.buckets)->check(CLI::PositiveNumber);
  app.add_option("--rows", options.rows)->check(CLI::PositiveNumber);
  app.add_option("--keys", options.keys)->check(CLI::NonNegativeNumber);
  app.add_option("--round", options.round, "Seeds the choice of keys");
  app.add_option("--max-wait-ms", options.max_wait_ms);
  app.add_option("--project", options.project, "Whether to fetch two columns only");
  CLI11_PARSE(app, argc, argv);

  const Result<Figures> figures = works.at(work)(options);
  if (!figures) {
    std::cerr << "loadgen: " << figures.error().message << '\n';
    return 1;
  }
  for (const auto& [name, value] : *figures) std::cout << name << ' ' << value << '\n';
  return 0;
}

}  // namespace

Result<Figures> Measure(const std::function<Status()>& part) {
  Pause("ready");
  const auto start = std::chrono::steady_clock::now();
  TRY(part());
  const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
  Pause("done");
  return Figures{{"seconds", taken.count()}};
}

}  // namespace freshet::loadgen

int main(int argc, char** argv) try {
  return freshet::loadgen::Main(argc, argv);
} catch (const std::exception& error) {
  std::cerr << "loadgen: " << error.what() << '\n';
  return 1;
}
