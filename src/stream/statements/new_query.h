#pragma once

#include "stream/bound_select.h"
#include "stream/streams.h"

// The steps from a statement to a query that runs. They need Streams::defining().
namespace freshet::stream {

struct NewQuery {
  // Reads the SELECT that follows, and finds its source. The sink is yet to be set.
  static Result<NewQuery> Parse(Streams& streams, Statement& statement, Parser& parser);

  // Checks it without making anything, and finds where it starts.
  Status Prepare(Streams& streams, Statement& statement) REQUIRES(streams.defining);
  // Makes what it needs beside its sink, and then stores and starts it.
  Status Launch(Streams& streams, Statement& statement) const REQUIRES(streams.defining);

  QueryDefinition query;
  BoundSelect select;
};

// Moves a query's own parameters out of `given`.
Properties TakeQueryOptions(Properties& given);
// Checks those that say what becomes of bad records, and fills in their defaults.
Status CompleteFaultOptions(Streams& streams, Statement& statement, QueryDefinition& query);
Status MakeErrorTopic(const Context& context, const QueryDefinition& query);

}  // namespace freshet::stream
