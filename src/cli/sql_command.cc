#include "cli/sql_command.h"

#include <editline/readline.h>
#include <sys/stat.h>
#include <unistd.h>

#include <boost/algorithm/string.hpp>
#include <clocale>

#include "cli/terminal.h"
#include "load/byte_source.h"
#include "sql/lexer.h"

namespace freshet {
namespace {

constexpr std::string_view kNoResult = "{\"columns\":[],\"rows\":[]}\n";
constexpr auto kHelp =
    "End a statement with a semicolon. Ctrl-C cancels it, and Ctrl-D or `exit` leaves.\n"
    "Try: SHOW TABLES;  DESCRIBE t;  SELECT * FROM t LIMIT 10;\n";

Result<std::string> ReadScript(const std::string& path) {
  std::string text;
  if (path != "-")
    return OpenLocalFile(path)
        .and_then([&](const InputFile& file) { return ReadMore(file.bytes, SIZE_MAX, text); })
        .transform([&](size_t) { return text; });
  TRY(ReadMore([](std::span<char> into) { return std::fread(into.data(), 1, into.size(), stdin); },
               SIZE_MAX, text));
  return text;
}

// A Parquet file holds one result, so it gets that of the last statement of the last script.
Status RunScript(HttpClient& client, std::string_view script, const std::string& format,
                 bool last = true) {
  const std::vector<std::string_view> statements = SplitStatements(script);
  for (const std::string_view& statement : statements) {
    const bool shown = format != "parquet" || (last && &statement == &statements.back());
    const Status status = client.Run(
        statement, OutputFormats().at(shown ? format : "csv"), [&](std::string_view bytes) {
          return !shown || bytes == kNoResult ? Status() : Print(bytes);
        });
    if (!status && statements.size() > 1)
      return Fail(status.error().code, "the statement on line {}: {}",
                  std::count(script.begin(), statement.begin(), '\n') + 1, status.error().message);
    TRY(status);
  }
  return {};
}

// On one line, and without comments, which would then swallow the rest.
void Remember(std::string_view text, const std::string& history) {
  for (const char* word : {"secret", "password", "token", "access_key", "private key"}) {
    if (boost::icontains(text, word)) return;
  }
  std::string line;
  const char* end = text.begin();
  for (Token token = NextToken(text); token.kind != Token::Kind::kEnd; token = NextToken(text)) {
    if (std::exchange(end, token.text.end()) != token.text.begin() && !line.empty()) line += ' ';
    line += token.text;
  }
  add_history(line.c_str());
  if (!history.empty()) write_history(history.c_str());
}

Status RunShell(HttpClient& client, const std::string& format) {
  TRY(client.Rows("SHOW VARIABLES"));
  std::ignore = std::setlocale(LC_CTYPE, "");
  umask(077);
  const char* home = std::getenv("HOME");
  const std::string history = home ? std::string(home) + "/.freshet_history" : "";
  using_history();
  stifle_history(1000);
  if (home) read_history(history.c_str());
  TRY(Print(kHelp));
  for (std::string pending;;) {
    const std::unique_ptr<char, void (*)(void*)> line(
        readline(pending.empty() ? "freshet> " : "      -> "), std::free);
    if (TakeInterrupt()) {
      pending.clear();
      TRY(Print("\n"));
      continue;
    }
    if (!line) return Print("\n");
    const std::string word =
        boost::to_lower_copy(boost::trim_copy_if(std::string(line.get()), boost::is_any_of(" ;")));
    if (pending.empty() && (word == "exit" || word == "quit" || word == "\\q")) return {};
    if (pending.empty() && word == "help") {
      TRY(Print(kHelp));
      continue;
    }
    pending.append(line.get()).push_back('\n');
    if (SplitStatements(pending).empty()) pending.clear();
    if (!EndsStatement(pending)) continue;
    Remember(pending, history);
    if (const Status status = RunScript(client, std::exchange(pending, {}), format); !status)
      fmt::println(stderr, "Error: {}", status.error().message);
  }
}

}  // namespace

const Properties& OutputFormats() {
  static const Properties kFormats{{"table", "text/plain"},
                                   {"csv", "text/csv"},
                                   {"json", "application/json"},
                                   {"jsonl", "application/x-ndjson"},
                                   {"arrow", "application/vnd.apache.arrow.stream"},
                                   {"parquet", "application/vnd.apache.parquet"}};
  return kFormats;
}

std::string QuoteTable(const std::string& name) {
  const size_t dot = name.find('.');
  return dot == std::string::npos
             ? QuoteName(name)
             : QuoteName(name.substr(0, dot)) + "." + QuoteName(name.substr(dot + 1));
}

Status RunSqlCommand(const ServerOptions& server, const SqlOptions& options) {
  HttpClient client(server);
  const bool given = !options.commands.empty() || !options.file.empty();
  const bool shell = !given && isatty(STDIN_FILENO) != 0;
  if (options.format == "parquet" && (shell || isatty(STDOUT_FILENO) != 0))
    return Fail(Errc::kMalformed, "--format parquet writes a file; give a query, and > FILE");
  // Ctrl-C must still end the wait for a script on standard input.
  const bool scripted = !shell && (!given || !options.file.empty());
  const std::string script = scripted ? TRY(ReadScript(given ? options.file : "-")) : "";
  CatchInterrupts();
  if (shell) return RunShell(client, options.format);
  for (const std::string& command : options.commands)
    TRY(RunScript(client, command, options.format,
                  options.file.empty() && &command == &options.commands.back()));
  return scripted ? RunScript(client, script, options.format) : Status();
}

Status RunTailCommand(const ServerOptions& server, const TailOptions& options) {
  if (options.format == "parquet" && !options.limit)
    return Fail(Errc::kMalformed, "a Parquet file needs an end; give --limit");
  CatchInterrupts();
  const std::string sql = fmt::format(
      "TAIL {}{}{}", QuoteTable(options.table), options.from_beginning ? " FROM BEGINNING" : "",
      options.limit ? fmt::format(" LIMIT {}", *options.limit) : "");
  // A document that never ends could not be parsed.
  const Status status = HttpClient(server).Run(
      sql, OutputFormats().at(options.format == "json" ? "jsonl" : options.format), Print);
  return !status && status.error().code == Errc::kCancelled ? Status() : status;
}

}  // namespace freshet
