#include "server/console.h"

namespace freshet {

Status ServeConsoleFile(std::string_view name, HttpExchange& exchange) {
  const auto file = std::ranges::find(ConsoleFiles(), name, &ConsoleFile::name);
  if (file == ConsoleFiles().end()) return Fail(Errc::kFileMissing, "the console has no such file");
  static const Properties kTypes{{"html", "text/html; charset=utf-8"},
                                 {"css", "text/css; charset=utf-8"},
                                 {"js", "text/javascript; charset=utf-8"},
                                 {"svg", "image/svg+xml"}};
  // With trusted types and no policy, no text can become markup, even by a mistake in the scripts.
  exchange.reply_headers["Content-Security-Policy"] =
      "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
      "require-trusted-types-for 'script'; trusted-types 'none'";
  exchange.reply_headers["Cache-Control"] = "no-cache";
  exchange.Reply(200, kTypes.at(std::string(name.substr(name.rfind('.') + 1))), file->text);
  return {};
}

}  // namespace freshet
