// Says that it is ready, and looks up the row -1 of fluss.events at a steady pace until its input
// ends. Then it prints how long after it was due each was answered. Arguments: the server and the
// pace. Times are in milliseconds.

#include <chrono>
#include <fluss.hpp>
#include <future>
#include <iostream>

// NOLINTNEXTLINE(bugprone-exception-escape): a failure ends the benchmark with its message.
int main(int argc, char** argv) {
  using Clock = std::chrono::steady_clock;
  const std::vector<std::string> arguments(argv + 1, argv + argc);
  const auto check = [](const fluss::Result& result) {
    if (!result.Ok()) throw std::runtime_error(result.error_message);
  };
  fluss::Connection connection;
  check(fluss::Connection::Create({.bootstrap_servers = arguments.at(0)}, connection));
  fluss::Table table;
  check(connection.GetTable({"fluss", "events"}, table));
  fluss::Lookuper lookuper;
  check(table.NewLookup().CreateLookuper(lookuper));
  const auto look_up = [&] {
    fluss::GenericRow key(1);
    key.SetInt64(0, -1);
    fluss::LookupResult row;
    check(lookuper.Lookup(key, row));
    if (!row.Found()) throw std::runtime_error("a lookup has missed its row");
  };
  look_up();
  std::cout << "ready\n" << std::flush;

  const std::chrono::milliseconds pace(std::stoi(arguments.at(1)));
  const auto ended = std::async(std::launch::async, [] { std::cin.get(); });
  std::vector<std::chrono::duration<double, std::milli>> delays;
  for (auto due = Clock::now(); ended.wait_until(due) != std::future_status::ready; due += pace) {
    look_up();
    delays.emplace_back(Clock::now() - due);
  }
  for (const auto delay : delays) std::cout << delay.count() << '\n';
}
