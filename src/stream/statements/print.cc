// PRINT ENTITY, which follows a topic or a table.

#include <ranges>

#include "base/units.h"
#include "stream/options.h"
#include "stream/record_text.h"
#include "stream/rights.h"
#include "stream/statements/statements.h"

namespace freshet::stream {
namespace {

using std::chrono::steady_clock;

// A JSON document is of no use until it ends.
constexpr std::chrono::seconds kQuietTime{2};

Result<std::vector<Listing::Cell>> LineOf(const Relation& entity, RecordText& texts, Chunk& chunk,
                                          size_t i) {
  const Record& record = chunk.records[i];
  std::vector<Listing::Cell> line(2);
  if (record.key) line[0] = texts.Of(Side::kKey, *record.key);
  if (record.value) line[1] = texts.Of(Side::kValue, *record.value);
  if (entity.in_topic()) return line;
  if (chunk.faults.contains(i))
    return Fail(Errc::kMalformed, "{}: {}", PlaceOf(entity, record), chunk.faults.at(i));
  const std::vector<Field> fields = entity.KeyFields();
  const std::vector<Value> key(std::from_range,
                               fields | std::views::transform([&](const Field& field) {
                                 return chunk.Row(i)[*entity.schema.Find(field.name)];
                               }));
  if (!std::ranges::all_of(key, &Value::null)) line[0] = TRY(JsonOf(fields, key));
  if (record.change != ChangeType::kDelete)
    line[1] = TRY(JsonOf(entity.schema.columns, chunk.Row(i)));
  return line;
}

Status Print(Streams& streams, Statement& statement) {
  Parser& parser = statement.parser;
  const Relation entity = TRY(ParseEntity(streams, statement, Operation::kRead));
  Properties options;
  while (!parser.End()) {
    if (parser.Accept("FROM BEGINNING")) {
      options["from_beginning"] = "true";
    } else if (parser.Accept("LIMIT")) {
      options["limit"] = fmt::to_string(TRY(parser.Integer(0, INT32_MAX)));
    } else {
      if (!parser.Sees("WITH")) return parser.Expected("WITH, LIMIT or the end");
      options.merge(TRY(ParseWith(parser)));
    }
  }
  TRY(CheckKnown(options, std::to_array<std::string_view>({"from_beginning", "limit"})));
  int64_t left =
      options.contains("limit") ? TRY(ParseInteger(options["limit"], 0, INT64_MAX)) : INT64_MAX;
  const bool until_quiet =
      !options.contains("limit") && statement.output.format() == ResultFormat::kJson;
  const Context context = streams.ContextOf(statement);
  ReadRequest request{.raw = true, .skip_lost = true};
  if (!TRY(FlagOf(options, "from_beginning", false)))
    request.from = TRY(ExtentsOf(context, entity)).ends();
  const auto source = TRY(OpenSource(context, entity, std::move(request)));
  RecordText texts(context, entity);

  return statement.Reply({{"key", "value"}}, [&](const auto& send) -> Status {
    const Source::Taker take = [&](Chunk& chunk) -> Result<size_t> {
      Listing::Rows lines;
      size_t taken = 0;
      for (; taken < chunk.size() && std::ssize(lines) < left; ++taken) {
        if (chunk.records[taken].change != ChangeType::kUpdateBefore)
          lines.push_back(TRY(LineOf(entity, texts, chunk, taken)));
      }
      left -= std::ssize(lines);
      return send(lines).transform([&] { return taken; });
    };
    for (auto heard = steady_clock::now();
         left > 0 && (!until_quiet || steady_clock::now() - heard < kQuietTime);) {
      TRY(CheckNotStopped(statement.stop));
      TRY(entity.path.table.empty() ? statement.Check(Operation::kRead, Resource::Cluster())
                                    : CheckRight(statement, Operation::kRead, entity));
      const Result<bool> any = source->Read(Millis(200), take);
      if (left > 0 && TRY(auto(any))) heard = steady_clock::now();
    }
    return {};
  });
}

}  // namespace

void RegisterPrint(Sql& sql, Streams& streams) {
  for (const char* words : {"PRINT", "PRINT ENTITY", "PRINT TOPIC"})
    sql.Register({words, std::bind_front(Print, std::ref(streams)), true});
}

}  // namespace freshet::stream
