
#include "server/http_routes.h"
#include "server/url_text.h"

namespace freshet {
namespace {

// Until a result is this long, a failure can still be the reply's status.
constexpr size_t kHeldBytes = 1 << 20;
constexpr size_t kPieceBytes = 64 << 10;

constexpr std::array<std::pair<ResultFormat, std::string_view>, 6> kTypes{{
    {ResultFormat::kJson, "application/json"},
    {ResultFormat::kJsonLines, "application/x-ndjson"},
    {ResultFormat::kCsv, "text/csv; charset=utf-8"},
    {ResultFormat::kArrow, "application/vnd.apache.arrow.stream"},
    {ResultFormat::kText, "text/plain; charset=utf-8"},
    {ResultFormat::kParquet, "application/vnd.apache.parquet"},
}};

// The first that Accept names, or else JSON.
ResultFormat ChooseFormat(const std::string& accept) {
  return std::ranges::min(kTypes, {},
                          [&](const auto& entry) {
                            return accept.find(entry.second.substr(0, entry.second.find(';')));
                          })
      .first;
}

class HttpOutput final : public Output {
 public:
  HttpOutput(HttpExchange& exchange, const SqlSession& session)
      : Output(ChooseFormat(exchange.Header("accept"))), exchange_(exchange), session_(session) {}

  Status Write(std::string_view bytes) override {
    held_ += bytes;
    return held_.size() < (streaming_ ? kPieceBytes : kHeldBytes) ? Status() : Flush();
  }
  Status Flush() override {
    if (!std::exchange(streaming_, true)) NoteSession();
    return exchange_.Stream(type(), std::exchange(held_, {}));
  }
  [[nodiscard]] bool Abandoned() const override { return exchange_.Abandoned(); }

  void Finish(const Status& outcome) {
    if (!streaming_) {
      NoteSession();
      outcome ? exchange_.Reply(200, type(), held_) : ReplyWithError(exchange_, outcome.error());
    } else if (Flush() && (outcome || exchange_.Header("te").contains("trailers"))) {
      exchange_.EndStream(TrailersOf(outcome));
    }
  }

 private:
  [[nodiscard]] std::string_view type() const {
    return kTypes[std::to_underlying(format())].second;
  }
  void NoteSession() {
    exchange_.reply_headers["Freshet-Session"] = ToQueryText(session_.Variables());
  }

  HttpExchange& exchange_;
  const SqlSession& session_;
  std::string held_;
  bool streaming_ = false;
};

Status Run(Sql& sql, SqlSession& session, const Properties& query, HttpExchange& exchange,
           Output& output, const std::stop_token& cancel) {
  for (const auto& [name, value] : query) TRY(session.Set(name, value));
  const size_t limit = sql.max_text_bytes();
  const bool declared_over =
      std::strtoull(exchange.Header("content-length").c_str(), nullptr, 10) > limit;
  const std::optional<std::string> text =
      declared_over ? std::nullopt : TRY(ReadBody(exchange, limit));
  if (!text)
    return Fail(Errc::kTooLarge,
                "the SQL is longer than the limit of {} bytes, which grows with server.memory; "
                "load rows from a file",
                limit);
  return sql.Run(session, *text, output, cancel);
}

}  // namespace

void ServeSql(const HttpServices& services, const Identity& who, const Properties& query,
              HttpExchange& exchange) {
  const std::string id = exchange.Header("freshet-request-id");
  const auto cancel = id.empty() ? nullptr : services.service.sql_requests.Add(who.user, id);
  SqlSession session{who};
  HttpOutput output(exchange, session);
  output.Finish(
      Run(services.sql, session, query, exchange, output, cancel ? *cancel : std::stop_token()));
}

Status CancelSql(const HttpServices& services, const Identity& who, const std::string& id,
                 HttpExchange& exchange) {
  if (!services.service.sql_requests.Cancel(who.user, id))
    return Fail(Errc::kFileMissing, "no request with this Freshet-Request-Id is running");
  exchange.Reply(200, kJsonType, "{}\n");
  return {};
}

}  // namespace freshet
