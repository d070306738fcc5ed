#include "cli/demo.h"

#include <spdlog/spdlog.h>
#include <unistd.h>

#include <filesystem>
#include <thread>

#include "base/background.h"
#include "cli/http_client.h"
#include "cli/serve.h"
#include "cli/terminal.h"

namespace freshet {
namespace {

constexpr int kFirstViews = 200'000;
constexpr int kLaterViews = 100'000;
constexpr int kViewsInLoad = 1000;
constexpr Millis kLoadInterval(250);
constexpr std::chrono::seconds kCatchUpTime(50);

std::string MakeViews(int64_t first, int64_t count) {
  return fmt::format(R"(SELECT now()::TIMESTAMP AS seen,
  CASE WHEN hash(i) % 10 < 8 THEN 'news' ELSE 'shop-' || i % 20 END AS site,
  'v' || hash(i + 1) % 20000 AS visitor,
  ['BR', 'DE', 'IN', 'IN', 'JP', 'US', 'US', 'US'][1 + (hash(i + 1) % 20000 % 8)::INT] AS country,
  1 + i % 60 AS seconds
FROM range({}, {}) AS r(i))",
                     first, first + count);
}

// An earlier demo's folder is left alone.
Result<std::filesystem::path> MakeDemoFolder() {
  for (int number = 1;; ++number) {
    auto folder = std::filesystem::current_path() /
                  (number == 1 ? "freshet-demo" : fmt::format("freshet-demo-{}", number));
    std::error_code error;
    if (std::filesystem::create_directory(folder, error)) return folder;
    if (error && error != std::errc::file_exists)
      return Fail(Errc::kIo, "cannot make {}: {}", folder.string(), error.message());
  }
}

class Tour {
 public:
  explicit Tour(const RunningServer& server) : server_(server), client_({server.url}) {}

  Status Run() {
    TRY(Say("1. Page views stream into a log table, bucketed by site. One site has most of them."));
    TRY(Do(R"(CREATE TABLE pageviews (
  seen TIMESTAMP(3), site STRING, visitor STRING, country STRING, seconds INT
) WITH ('bucket.num' = '4', 'bucket.key' = 'site'))"));
    TRY(Do("INSERT INTO pageviews\n" + MakeViews(0, kFirstViews)));
    TRY(Do("SHOW SKEW FROM pageviews"));

    TRY(Say("2. A continuous query re-keys them by visitor, exactly once. The buckets even out."));
    TRY(Do("CREATE STREAM by_visitor AS SELECT * FROM pageviews PARTITION BY visitor"));
    TRY(Await("SELECT count(*) FROM by_visitor", kFirstViews));
    TRY(Do("SHOW SKEW FROM by_visitor"));

    TRY(Say("3. Another adds each view to its visitor's row in a keyed table."));
    TRY(Do(R"(CREATE TABLE visitors (
  visitor STRING PRIMARY KEY, country STRING, views BIGINT, seconds BIGINT
) WITH (
  'bucket.num' = '4', 'table.merge-engine' = 'aggregation',
  'fields.views.agg' = 'sum', 'fields.seconds.agg' = 'sum',
  'table.datalake.enabled' = 'true', 'table.datalake.freshness' = '10s'
))"));
    TRY(Do("INSERT INTO visitors SELECT visitor, country, 1, seconds FROM by_visitor"));
    TRY(Say("More views come, and pass through both queries."));
    TRY(Do("INSERT INTO pageviews\n" + MakeViews(kFirstViews, kLaterViews)));
    TRY(Await("SELECT sum(views) FROM visitors", kFirstViews + kLaterViews));
    TRY(Do("SELECT * FROM visitors ORDER BY views DESC, visitor LIMIT 3"));

    TRY(Say("4. A rollup answers for the keyed table, and follows every write."));
    TRY(Do("ALTER TABLE visitors ADD ROLLUP by_country (country, views, seconds)"));
    TRY(Do("ADMIN COMPACT TABLE visitors"));
    const std::string grouped =
        "SELECT country, sum(views) AS views FROM visitors GROUP BY country ORDER BY country";
    TRY(Do("EXPLAIN " + grouped, "rollup by_country"));
    TRY(Do(grouped));

    TRY(Say("5. The table tiers itself to Iceberg, for any engine to read."));
    TRY(Do("ALTER TABLE visitors TIER NOW"));
    return Do("SELECT count(*) AS visitors, sum(views) AS views FROM visitors$lake");
  }

  // Sends stream loads.
  Status Trickle(const std::stop_token& stop) {
    for (int64_t first = kFirstViews + kLaterViews; !stop.stop_requested(); first += kViewsInLoad) {
      const std::string reply =
          TRY(client_.Ask("PUT", "/api/fluss/pageviews/_stream_load",
                          TRY(client_.Ask("POST", "/v1/sql", MakeViews(first, kViewsInLoad),
                                          {{"Accept", "text/csv"}})),
                          {{"format", "csv_with_names"}, {"column_separator", ","}}));
      if (!reply.contains(R"("Success")")) return Fail(Errc::kMalformed, "{}", reply);
      Sleep(kLoadInterval, stop);
    }
    return {};
  }

 private:
  [[nodiscard]] Status CheckWanted() const {
    return server_.stop_requested() ? Fail(Errc::kCancelled, "interrupted") : Status();
  }

  static Status Say(std::string_view text) { return Print(fmt::format("\n-- {}\n", text)); }

  // The result is printed as comments, so that all of the output is a script. Only its lines that
  // have `wanted` are.
  Status Do(const std::string& statement, std::string_view wanted = "") {
    TRY(CheckWanted());
    TRY(Print(statement + ";\n"));
    const std::string result =
        TRY(client_.Ask("POST", "/v1/sql", statement, {{"Accept", "text/plain"}}));
    for (const auto part : std::views::split(result, '\n')) {
      if (const std::string_view line(part); !line.empty() && line.contains(wanted))
        TRY(Print(fmt::format("--   {}\n", line)));
    }
    return {};
  }

  Status Await(const std::string& query, int expected) {
    const auto deadline = std::chrono::steady_clock::now() + kCatchUpTime;
    while (TRY(client_.Rows(query)).at(0).at(0) != fmt::to_string(expected)) {
      TRY(CheckWanted());
      if (std::chrono::steady_clock::now() > deadline)
        return Fail(Errc::kTimedOut, "`{}` has not reached {} in {}", query, expected,
                    kCatchUpTime);
      std::this_thread::sleep_for(Millis(100));
    }
    return {};
  }

  const RunningServer& server_;
  HttpClient client_;
};

Status ShowAround(const RunningServer& server, const std::filesystem::path& folder, bool staying) {
  Tour tour(server);
  TRY(Print("-- Each statement below can be repeated with `freshet sql`, or in the console.\n"));
  TRY(tour.Run());
  TRY(Print(fmt::format("\n-- The lake is in {}/lake\n", folder.filename().string())));
  if (!staying) return {};
  TRY(
      Print(fmt::format("-- Views keep coming until Ctrl-C. Watch them in the console: {0}\n"
                        "-- Or ask: freshet sql --server {0}\n"
                        "-- Fluss's clients connect with bootstrap.servers={1}\n",
                        server.url, server.listeners.front())));
  const std::jthread trickle([&](const std::stop_token& stop) {
    if (const Status status = tour.Trickle(stop); !status)
      spdlog::warn("no more views will come: {}", status.error().message);
  });
  server.await_stop();
  return {};
}

}  // namespace

Status RunDemo() {
  spdlog::set_level(spdlog::level::warn);
  const std::filesystem::path folder = TRY(MakeDemoFolder());
  const bool staying = isatty(STDOUT_FILENO) != 0;
  SettingTexts settings{{"data.dir", folder / "data"},
                        {"server.memory", "1gb"},
                        {"datalake.iceberg.warehouse", folder / "lake"}};
  bool started = false;
  const auto show = [&](const RunningServer& server) {
    started = true;
    return ShowAround(server, folder, staying);
  };
  // It takes the usual ports if it will stay, and no other server has them.
  if (staying) {
    const Status shown = Serve(settings, show);
    if (started || shown.error().code != Errc::kInUse) return shown;
  }
  settings.insert({{"bind.listeners", "FLUSS://127.0.0.1:0"}, {"http.listener", "127.0.0.1:0"}});
  return Serve(settings, show);
}

}  // namespace freshet
