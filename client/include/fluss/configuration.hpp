#pragma once

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>

namespace fluss {

// Sizes are in bytes. The members are in the order of Fluss's client, and the last five are new.
struct Configuration {
  std::string bootstrap_servers = "127.0.0.1:9123";  // A list of host:port, with commas.

  int32_t writer_request_max_size = 10 << 20;  // Also the largest row.
  std::string writer_acks = "all";             // Or "-1", "0" or "1".
  int32_t writer_retries = std::numeric_limits<int32_t>::max();
  int32_t writer_batch_size = 2 << 20;  // Before compression.
  // Unused: a batch takes memory only as it fills.
  bool writer_dynamic_batch_size_enabled = true;
  int32_t writer_dynamic_batch_size_min = 256 << 10;
  // For a table with no bucket key: "sticky" fills a batch at a time, "round_robin" a row.
  std::string writer_bucket_no_key_assigner = "sticky";

  // Unused: the client reads only through servers.
  size_t scanner_remote_log_prefetch_num = 4;
  size_t remote_file_download_thread_num = 3;
  size_t scanner_remote_log_read_concurrency = 4;
  size_t scanner_log_max_poll_records = 500;  // For Poll(). PollRecordBatch() gives whole batches.
  int32_t scanner_log_fetch_max_bytes = 16 << 20;
  int32_t scanner_log_fetch_min_bytes = 1;
  int32_t scanner_log_fetch_wait_max_time_ms = 500;
  int32_t scanner_log_fetch_max_bytes_for_bucket = 1 << 20;

  int64_t writer_batch_timeout_ms =
      100;  // How long a batch waits to fill, unless it is waited for.
  bool writer_enable_idempotence = true;               // Without it, a retry may store rows twice.
  size_t writer_max_inflight_requests_per_bucket = 5;  // From 1 to 5.
  size_t writer_buffer_memory_size = 64 << 20;         // For all of a connection's writers.
  uint64_t writer_buffer_wait_timeout_ms = std::numeric_limits<uint64_t>::max();
  uint64_t writer_kv_backpressure_max_throttle_ms = 3000;

  uint64_t connect_timeout_ms = 120'000;
  std::string security_protocol = "PLAINTEXT";  // Or "sasl".
  std::string security_sasl_mechanism = "PLAIN";
  std::string security_sasl_username;
  std::string security_sasl_password;

  // Unused: a lookup is sent at once by the thread that makes it.
  size_t lookup_queue_size = 25'600;
  size_t lookup_max_batch_size = 128;
  uint64_t lookup_batch_timeout_ms = 100;
  size_t lookup_max_inflight_requests = 128;
  int32_t lookup_max_retries = std::numeric_limits<int32_t>::max();

  // How long one request may go unanswered before it is sent again on a new connection.
  uint64_t request_timeout_ms = 30'000;
  // How long a call, or a buffered write, is retried before it fails.
  uint64_t operation_timeout_ms = 120'000;
  // Whether a write creates its partition. If not, it fails at once with PARTITION_NOT_EXISTS.
  bool writer_dynamic_create_partition_enabled = true;
  // Whether to speak TLS. A server's certificate must be for the address that it advertises.
  bool security_ssl_enabled = false;
  std::string security_ssl_ca_file;  // The authorities to trust, in PEM. Empty for the system's.
};

}  // namespace fluss
