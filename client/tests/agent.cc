// The client at a test's command, as tests/agents.py describes.

#include <algorithm>
#include <array>
#include <chrono>
#include <iostream>
#include <map>

#include "json_rows.h"

namespace agent {
namespace {

void Check(const fluss::Result& result) {
  if (result.Ok()) return;
  throw std::runtime_error("error " + std::to_string(result.error_code) + ": " +
                           result.error_message);
}

class Agent {
 public:
  Json Call(const Json& request) {
    const std::string call = request.at("call");
    if (call == "connect") return Connect(request);
    if (call == "poll") return Poll(request);
    // It is kept, so that a call can be made while the server is away.
    const std::string name = request.at("table");
    table_ = &tables_[name];
    if (!table_->Available()) {
      Check(connection_.GetTable({name.substr(0, name.find('.')), name.substr(name.find('.') + 1)},
                                 *table_));
    }
    info_ = table_->GetTableInfo();
    if (call == "write") return Write(request);
    if (call == "lookup") return Lookup(request);
    Subscribe(request);
    return Poll(request);
  }

 private:
  Json Connect(const Json& request) {
    fluss::Configuration config;
    config.bootstrap_servers = request.at("address");
    config.request_timeout_ms = request.value("request_ms", config.request_timeout_ms);
    config.operation_timeout_ms = request.value("operation_ms", config.operation_timeout_ms);
    config.writer_batch_size = request.value("batch_bytes", config.writer_batch_size);
    config.writer_buffer_memory_size =
        request.value("buffer_bytes", config.writer_buffer_memory_size);
    config.writer_buffer_wait_timeout_ms =
        request.value("buffer_ms", config.writer_buffer_wait_timeout_ms);
    config.scanner_log_fetch_max_bytes_for_bucket =
        request.value("fetch_bytes", config.scanner_log_fetch_max_bytes_for_bucket);
    config.security_ssl_enabled = request.value("tls", false);
    config.security_ssl_ca_file = request.value("ca_file", "");
    tables_.clear();
    Check(fluss::Connection::Create(config, connection_));
    return nullptr;
  }

  // With no names, the values are those of the first columns.
  [[nodiscard]] fluss::GenericRow RowOf(const Json& values,
                                        const std::vector<std::string>& names) const {
    const std::vector<fluss::Column>& columns = info_.schema.columns;
    fluss::GenericRow row;
    for (size_t i = 0; i < values.size(); ++i) {
      const size_t at = names.empty() ? i
                                      : std::ranges::find(columns, names[i], &fluss::Column::name) -
                                            columns.begin();
      SetField(row, at, columns.at(at).data_type, values[i]);
    }
    return row;
  }

  Json Write(const Json& request) {
    fluss::AppendWriter appends;
    fluss::UpsertWriter upserts;
    const bool keyed = info_.has_primary_key;
    Check(keyed ? table_->NewUpsert().CreateWriter(upserts)
                : table_->NewAppend().CreateWriter(appends));
    for (const Json& values : request.at("rows")) {
      const fluss::GenericRow row = RowOf(values, {});
      if (request.contains("delete")) {
        Check(upserts.Delete(row));
      } else {
        Check(keyed ? upserts.Upsert(row) : appends.Append(row));
      }
    }
    Check(keyed ? upserts.Flush() : appends.Flush());
    return nullptr;
  }

  Json Lookup(const Json& request) {
    fluss::Lookuper lookuper;
    Check(table_->NewLookup().CreateLookuper(lookuper));
    Json found = Json::array();
    for (const Json& key : request.at("rows")) {
      fluss::LookupResult result;
      Check(lookuper.Lookup(RowOf(key, info_.primary_keys), result));
      found.push_back(result.Found() ? Json::array({Show(result)}) : Json::array());
    }
    return found;
  }

  void Subscribe(const Json& request) {
    Check(table_->NewScan()
              .ProjectByName(request.value("columns", std::vector<std::string>()))
              .CreateLogScanner(scanner_));
    const int64_t offset =
        request.contains("snapshot") ? fluss::SNAPSHOT_OFFSET : fluss::EARLIEST_OFFSET;
    fluss::Admin admin;
    Check(connection_.GetAdmin(admin));
    std::vector<fluss::PartitionInfo> partitions;
    if (info_.is_partitioned) Check(admin.ListPartitionInfos(info_.table_path, partitions));
    for (int32_t bucket = 0; bucket < info_.num_buckets; ++bucket) {
      if (!info_.is_partitioned) Check(scanner_.Subscribe(bucket, offset));
      for (const auto& [id, name] : partitions) {
        partition_names_[id] = name;
        Check(scanner_.SubscribePartitionBuckets(id, bucket, offset));
      }
    }
  }

  Json Poll(const Json& request) {
    static constexpr std::array kChanges = {"+A", "+I", "-U", "+U", "-D"};
    const auto end = std::chrono::steady_clock::now() + std::chrono::seconds(30);
    Json all = Json::array();
    while (all.size() < request.at("count") && std::chrono::steady_clock::now() < end) {
      fluss::ScanRecords records;
      Check(scanner_.Poll(200, records));
      for (const fluss::ScanRecord& record : records) {
        all.push_back(
            {record.partition_id ? Json(partition_names_.at(*record.partition_id)) : Json(),
             record.bucket_id, record.offset, kChanges[std::to_underlying(record.change_type)],
             Show(record.row)});
      }
    }
    return all;
  }

  fluss::Connection connection_;
  std::map<std::string, fluss::Table> tables_;
  fluss::Table* table_ = nullptr;
  fluss::TableInfo info_;
  fluss::LogScanner scanner_;
  std::map<int64_t, std::string> partition_names_;
};

}  // namespace
}  // namespace agent

// NOLINTNEXTLINE(bugprone-exception-escape): a test sees the crash.
int main() {
  agent::Agent agent;
  for (std::string line; std::getline(std::cin, line);) {
    agent::Json reply;
    try {
      reply["result"] = agent.Call(agent::Json::parse(line));
    } catch (const std::runtime_error& error) {
      reply = {{"error", error.what()}};
    }
    std::cout << reply << '\n' << std::flush;
  }
}
