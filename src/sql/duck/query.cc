#include "sql/duck/query.h"

#include <duckdb/execution/executor.hpp>
#include <duckdb/main/client_context_state.hpp>

#include "base/background.h"
#include "sql/duck/scans.h"

namespace freshet {
namespace {

constexpr auto kCodeKey = "freshet_code";
constexpr auto kSourcesKey = "freshet_sources";

struct Sources final : duckdb::ClientContextState {
  std::vector<std::shared_ptr<const Source>> all;
};

// When one of its threads fails, Fetch() reports an interrupt and forgets the cause. After this,
// that can happen only for a failure in the instant between the two.
Status AwaitChunk(duckdb::StreamQueryResult& stream, duckdb::ClientContext& context) try {
  for (auto state = stream.ExecuteTask(); !duckdb::StreamQueryResult::IsChunkReady(state);
       state = stream.ExecuteTask()) {
    if (state == duckdb::StreamExecutionResult::BLOCKED) stream.WaitForTask();
  }
  return {};
} catch (const duckdb::InterruptException& interrupt) {
  duckdb::Executor& executor = context.GetExecutor();
  return std::unexpected(
      ErrorOf(executor.HasError() ? executor.GetError() : duckdb::ErrorData(interrupt)));
}

}  // namespace

Error ErrorOf(const duckdb::ErrorData& error) {
  using enum duckdb::ExceptionType;
  const std::string& message = error.RawMessage();
  if (const auto own = error.ExtraInfo().find(kCodeKey); own != error.ExtraInfo().end())
    return {static_cast<Errc>(std::stoi(own->second)), message};
  switch (error.Type()) {
    case INTERRUPT:
      return {Errc::kCancelled, "the statement was cancelled"};
    case OUT_OF_MEMORY:
      return {Errc::kTooLarge, "the query needs more memory than server.memory leaves it: " +
                                   message.substr(0, message.find('\n'))};
    case NOT_IMPLEMENTED:
      return {Errc::kUnsupported, message};
    case IO:
    case INTERNAL:
    case FATAL:
      return {Errc::kIo, message.substr(0, message.find('\n'))};
    default:
      return {Errc::kMalformed, message};
  }
}

void Throw(const Error& error) {
  throw duckdb::Exception({{kCodeKey, std::to_string(std::to_underlying(error.code))}},
                          duckdb::ExceptionType::IO, error.message);
}

std::string Query::Select(Source source) {
  auto& all = context().registered_state->GetOrCreate<Sources>(kSourcesKey)->all;
  // The statistics of Parquet leave out NaN, which DuckDB takes for the greatest number.
  const std::string files =
      fmt::format("FROM {}('{}', can_have_nan := true)", kRowsetFunction, all.size());
  std::string tails = fmt::format("FROM {}('{}')", kTailFunction, all.size());
  const Source& added = *all.emplace_back(std::make_shared<Source>(std::move(source)));
  if (added.files.empty()) return tails;
  return added.tails.empty() && added.lake.empty() ? files : files + " UNION ALL " + tails;
}

std::shared_ptr<const Source> Query::FindSource(duckdb::ClientContext& context,
                                                const duckdb::Value& argument) {
  return context.registered_state->GetOrCreate<Sources>(kSourcesKey)
      ->all.at(std::stoul(argument.ToString()));
}

Status Query::Run(duckdb::unique_ptr<duckdb::SQLStatement> statement, const Receiver& receiver) {
  TRY(Admit());
  return Guard([&]() -> Status {
    const std::stop_callback interrupt(stop_, [&] { connection_.Interrupt(); });
    const auto pending = connection_.PendingQuery(std::move(statement),
                                                  duckdb::QueryResultOutputType::ALLOW_STREAMING);
    if (pending->HasError()) return std::unexpected(ErrorOf(pending->GetErrorObject()));
    // The start of a query clears an interrupt.
    if (stop_.stop_requested()) connection_.Interrupt();
    const auto result = pending->Execute();
    if (!result->HasError() && receiver.begin) TRY(receiver.begin(result->names, result->types));
    auto* stream = dynamic_cast<duckdb::StreamQueryResult*>(result.get());
    while (!result->HasError()) {
      if (stream) TRY(AwaitChunk(*stream, context()));
      if (result->HasError()) break;
      const auto chunk = result->Fetch();
      if (!chunk || chunk->size() == 0) break;
      TRY(CheckNotStopped(stop_));
      if (receiver.rows) TRY(receiver.rows(*chunk));
    }
    if (!result->HasError()) return {};
    const Error error = ErrorOf(result->GetErrorObject());
    if (error.code != Errc::kCancelled || stop_.stop_requested()) return std::unexpected(error);
    return Fail(Errc::kMalformed,
                "the query failed on one of its rows; run it again for the cause");
  });
}

}  // namespace freshet
