#pragma once

#include "stream/kafka/stores.h"
#include "stream/streams.h"

// Stream SQL's statements, and what they share.
namespace freshet::stream {

// The arguments outlive what is registered.
void RegisterPeerStatements(Sql& sql, Streams& streams);
void RegisterEntityStatements(Sql& sql, Streams& streams);
void RegisterRelationStatements(Sql& sql, Streams& streams);
void RegisterInsert(Sql& sql, Streams& streams);
void RegisterQueryStatements(Sql& sql, Streams& streams);
void RegisterPrint(Sql& sql, Streams& streams);
void RegisterSkew(Sql& sql, Streams& streams);

// For a handler whose last word could be a table's name, such as that of DESCRIBE STORE.
inline bool NameFollows(const SqlSession& /*session*/, Parser parser) {
  return !parser.End() && !parser.Sees(".") && !(parser.Accept("ALL") && parser.End());
}

// A stream or a changelog, or else a table as one, if the user may do this to it.
Result<Relation> FindRelation(Streams& streams, Statement& statement, const TablePath& path,
                              Operation operation);
// A store's name as it is spelled. Empty for the server's own, or for none.
Result<std::string> SpellStore(Streams& streams, const std::string& name);

// A topic or a table, by the name that follows and perhaps IN STORE. It has the columns and formats
// of a relation that is declared over it, or else has none.
Result<Relation> ParseEntity(Streams& streams, Statement& statement, Operation operation);

Result<TopicShape> ShapeOf(const Context& context, const Relation& relation);
// By the parameters topic.partitions, topic.replicas and kafka.topic.*, and else with that shape.
Status MakeTopic(KafkaClient& client, const std::string& topic, const Properties& options,
                 TopicShape shape);

// One that the user may see.
Result<std::shared_ptr<RunningQuery>> FindQuery(Streams& streams, Statement& statement,
                                                const std::string& id);
// Fails if it is the source or the sink of a query that is not terminated.
Status CheckNoQueryUses(Streams& streams, const std::string& what,
                        const std::function<bool(const Relation&)>& is_it);
Status ReplyWithQuery(Statement& statement, const QueryDefinition& query);

}  // namespace freshet::stream
