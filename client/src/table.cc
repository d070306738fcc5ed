#include "fluss/table.hpp"

#include "access.h"
#include "fluss/connection.hpp"
#include "key_reader.h"
#include "table_writer.h"

namespace fluss {
namespace {

using namespace freshet::client;

// Makes a write, and gives `out` its receipt if it is not null.
Result Submit(const std::shared_ptr<TableWriter>& state, WriteResult* out, const auto& write) {
  if (out) *out = {};
  return Guard(state, [&](TableWriter& writer) -> Done {
    auto receipt = out ? std::make_shared<Receipt>(writer.buffer()) : nullptr;
    TRY(write(writer, receipt.get()));
    if (out) Access::StateOf(*out) = std::move(receipt);
    return {};
  });
}

Result Submit(const std::shared_ptr<TableWriter>& state,
              Done (TableWriter::*write)(const GenericRow&, Receipt*), const GenericRow& row,
              WriteResult* out) {
  return Submit(state, out, [&](TableWriter& writer, Receipt* receipt) {
    return (writer.*write)(row, receipt);
  });
}

Done Fill(auto& handle, auto state) {
  Access::StateOf(handle) = TRY(std::move(state));
  return {};
}

template <typename T>
std::vector<T> NotEmpty(std::vector<T> columns) {
  if (columns.empty()) throw std::invalid_argument("a partial update needs at least one column");
  return columns;
}

}  // namespace

Result Connection::Create(const Configuration& config, Connection& out) {
  return Guard([&]() -> Done {
    const auto cluster = TRY(Cluster::Connect(config));
    out.state_ = std::make_shared<Session>(cluster, std::make_shared<WriteBuffer>(cluster));
    return {};
  });
}

Result Connection::GetAdmin(Admin& out) {
  return Guard(state_, [&](const Session& session) {
    return Fill(out, Outcome<std::shared_ptr<Cluster>>(session.cluster));
  });
}

Result Connection::GetTable(const TablePath& table_path, Table& out) {
  return Guard(state_, [&](const Session& session) {
    return Fill(out, OpenTable::Open(session, table_path));
  });
}

size_t GenericRow::Find(const std::string& name) const {
  if (!columns_) throw std::runtime_error("only a row from Table::NewRow() has named fields");
  return columns_->Find(name);
}

GenericRow Table::NewRow() const {
  GenericRow row(state_ ? state_->columns->fields.size() : 0);
  if (state_) row.columns_ = state_->columns;
  return row;
}

TableAppend Table::NewAppend() { return Access::Make<TableAppend>(state_); }
TableUpsert Table::NewUpsert() { return Access::Make<TableUpsert>(state_); }
TableLookup Table::NewLookup() { return Access::Make<TableLookup>(state_); }
TableScan Table::NewScan() { return Access::Make<TableScan>(state_); }
TableInfo Table::GetTableInfo() const { return state_ ? state_->info : TableInfo(); }

Result Table::NewPrefixLookup(const std::vector<std::string>& lookup_columns, PrefixLookuper& out) {
  return Guard(state_, [&](const OpenTable&) {
    return Fill(out, KeyReader::ForPrefixes(state_, lookup_columns));
  });
}

Result TableLookup::CreateLookuper(Lookuper& out) {
  return Guard(state_, [&](const OpenTable&) { return Fill(out, KeyReader::ForKeys(state_)); });
}

Result TableAppend::CreateWriter(AppendWriter& out) {
  return Guard(state_,
               [&](const OpenTable&) { return Fill(out, TableWriter::ForAppends(state_)); });
}

TableUpsert& TableUpsert::PartialUpdateByIndex(std::vector<size_t> column_indices) {
  indexes_ = NotEmpty(std::move(column_indices));
  names_.clear();
  return *this;
}

TableUpsert& TableUpsert::PartialUpdateByName(std::vector<std::string> column_names) {
  names_ = NotEmpty(std::move(column_names));
  indexes_.clear();
  return *this;
}

Result TableUpsert::CreateWriter(UpsertWriter& out) {
  return Guard(state_, [&](const OpenTable& table) -> Done {
    return Fill(out, TableWriter::ForUpserts(state_, TRY(table.Resolve(indexes_, names_))));
  });
}

Result WriteResult::Wait() {
  return Guard(state_,
               [](const Receipt& receipt) { return receipt.buffer->Wait(receipt.tickets); });
}

Result AppendWriter::Append(const GenericRow& row) {
  return Submit(state_, &TableWriter::Append, row, nullptr);
}
Result AppendWriter::Append(const GenericRow& row, WriteResult& out) {
  return Submit(state_, &TableWriter::Append, row, &out);
}
Result AppendWriter::AppendArrowArray(const ArrowSchema& schema, const ArrowArray& array,
                                      WriteResult* out) {
  return Submit(state_, out, [&](TableWriter& writer, Receipt* receipt) {
    return writer.Append(schema, array, receipt);
  });
}
Result AppendWriter::Flush() { return Guard(state_, std::mem_fn(&TableWriter::Flush)); }

Result UpsertWriter::Upsert(const GenericRow& row) {
  return Submit(state_, &TableWriter::Upsert, row, nullptr);
}
Result UpsertWriter::Upsert(const GenericRow& row, WriteResult& out) {
  return Submit(state_, &TableWriter::Upsert, row, &out);
}
Result UpsertWriter::Delete(const GenericRow& row) {
  return Submit(state_, &TableWriter::Delete, row, nullptr);
}
Result UpsertWriter::Delete(const GenericRow& row, WriteResult& out) {
  return Submit(state_, &TableWriter::Delete, row, &out);
}
Result UpsertWriter::Flush() { return Guard(state_, std::mem_fn(&TableWriter::Flush)); }

Result Lookuper::Lookup(const GenericRow& pk_row, LookupResult& out) {
  out = {};
  return Guard(state_, [&](KeyReader& reader) -> Done {
    if (auto rows = TRY(reader.Read(pk_row)); rows->count > 0) out = {std::move(rows), 0};
    return {};
  });
}

Result PrefixLookuper::PrefixLookup(const GenericRow& prefix_row, PrefixLookupResult& out) {
  out = {};
  return Guard(state_, [&](KeyReader& reader) -> Done {
    out.rows_ = TRY(reader.Read(prefix_row));
    return {};
  });
}

}  // namespace fluss
