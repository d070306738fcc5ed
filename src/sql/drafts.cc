#include "sql/drafts.h"

#include <boost/algorithm/string/replace.hpp>

#include "base/random.h"
#include "sql/duck/entry.h"

namespace freshet {
namespace {

// The id of the server that fills it follows, and then a random part.
constexpr std::string_view kDraftPrefix = "draft/";

}  // namespace

Status CheckNoStreamIsNamed(Statement& statement, const TablePath& path) {
  const OutsideTables* outside = statement.sql.outside();
  if (outside == nullptr || !outside->Has(path) || statement.backend.catalog.GetTable(path))
    return {};
  return Fail(Errc::kTableExists, "{} is the name of a stream", path);
}

Status CreateTableAs(Statement& statement, const TablePath& path, TableDescriptor descriptor,
                     std::string_view query) {
  const Backend& backend = statement.backend;
  TRY(statement.Check(Operation::kWrite, Resource::Table(path)));
  const std::string name =
      fmt::format("{}{}/{}", kDraftPrefix, backend.storage.settings.server_id, RandomHex());
  const auto draft = TRY(backend.catalog.CreateDraft(path, std::move(descriptor), name));
  const auto fill = [&]() -> Result<int64_t> {
    const int64_t count = TRY(InsertQuery(statement, draft, query));
    TRY(CheckNoStreamIsNamed(statement, path));
    TRY(backend.catalog.Publish(draft->id, path));
    return count;
  };
  Result<int64_t> rows = fill();
  if (rows) {
    backend.lifecycle.RollPartitions(path);
    return statement.Reply({{Listing::Number("rows")}, {{*rows}}});
  }
  // If this fails, the next start drops it.
  if (backend.catalog.DropHiddenTables([&](const std::string& other) { return other == name; }))
    backend.lifecycle.NoteDrop();
  Error& error = rows.error();
  if (error.code == Errc::kUnfinished)
    return Fail(Errc::kIo, "table {} was not made, as its buckets have not taken all rows", path);
  boost::replace_all(error.message, format_as(draft->path), format_as(path));
  return std::unexpected(error);
}

Status DropAbandonedDrafts(const Backend& backend) {
  TRY(backend.catalog.DropHiddenTables([&](const std::string& name) {
    if (!name.starts_with(kDraftPrefix)) return false;
    const auto server = static_cast<int32_t>(std::strtol(&name[kDraftPrefix.size()], nullptr, 10));
    return server == backend.storage.settings.server_id || !backend.peers.IsMember(server);
  }));
  backend.lifecycle.NoteDrop();
  return {};
}

}  // namespace freshet
