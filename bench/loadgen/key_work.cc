#include <algorithm>
#include <numeric>
#include <random>
#include <ranges>
#include <thread>
#include <unordered_map>

#include "format/kv_batch.h"
#include "loadgen/events.h"
#include "loadgen/remote_table.h"
#include "loadgen/work.h"

// Every bucket has equally many keys. A key's number is its slot in its bucket times the bucket
// count, plus the bucket.
namespace freshet::loadgen {
namespace {

constexpr size_t kWriteWindow = 8;
constexpr size_t kLookupWindow = 16;
constexpr size_t kKeysPerLookup = 128;
constexpr size_t kKeysToCheck = 20'000;

using Found = std::function<Status(int64_t id, std::string_view row)>;

// Lookups whose requests are made beforehand.
class Lookups {
 public:
  Lookups(const RemoteTable& table, Keys& keys, int32_t buckets, std::span<const int64_t> numbers) {
    for (const auto chunk : numbers | std::views::chunk(kKeysPerLookup)) {
      pb::LookupRequest& request = requests_.emplace_back();
      auto& asked = asked_.emplace_back(buckets);
      request.set_table_id(table.id());
      for (const int64_t number : chunk) {
        const auto index = static_cast<int32_t>(number % buckets);
        asked[index].push_back(keys.IdAt(index, number / buckets));
      }
      for (int32_t index = 0; index < buckets; ++index) {
        if (asked[index].empty()) continue;
        auto& bucket = *request.add_buckets();
        bucket.set_bucket_id(index);
        for (const int64_t id : asked[index]) bucket.add_keys(keys.Encode(id));
      }
    }
  }

  // Fails unless every key has a row.
  [[nodiscard]] Status Run(const RemoteTable& table, const Found& found) const {
    pb::LookupResponse reply;
    const auto check = [&](size_t number) -> Status {
      if (reply.buckets_size() != requests_[number].buckets_size()) {
        return Fail(Errc::kDamaged, "a lookup's reply lacks a bucket");
      }
      for (const auto& bucket : reply.buckets()) {
        TRY(CheckBucket(bucket));
        for (const auto [i, id] : std::views::enumerate(asked_[number].at(bucket.bucket_id()))) {
          if (i >= bucket.values_size() || !bucket.values()[static_cast<int>(i)].has_value()) {
            return Fail(Errc::kDamaged, "key {} has no row", id);
          }
          TRY(found(id, RowOfValue(bucket.values()[static_cast<int>(i)].value())));
        }
      }
      return {};
    };
    return table.Pipeline<pb::LookupRequest>(
        ApiKey::kLookup, requests_.size(), kLookupWindow,
        [&](size_t number) -> const auto& { return requests_[number]; }, reply, check);
  }

 private:
  std::vector<pb::LookupRequest> requests_;
  std::vector<std::vector<std::vector<int64_t>>> asked_;  // By request, then bucket.
};

Result<RemoteTable> OpenKeyed(const Options& options) {
  return RemoteTable::Open(options.port, options.table, EventTable(true, options.buckets));
}

Status CheckRow(EventId event, std::string_view row) {
  if (row == RowOf(event)) return {};
  return Fail(Errc::kDamaged, "key {} does not have the row that was written", event.id);
}

// Writes each slot's row to every bucket. Then checks the changelog's length, and that a sample of
// the keys have their latest rows.
Result<Figures> Write(const Options& options, std::span<const int64_t> slots, int changes_per_row) {
  RemoteTable table = TRY(OpenKeyed(options));
  Keys keys = TRY(Keys::Of(table.descriptor()));
  const int64_t writer = TRY(table.NewWriter());
  const int64_t records_before = TRY(table.CountRecords());
  const int64_t sample_every = std::max<int64_t>(1, (options.keys + options.rows) / kKeysToCheck);
  std::unordered_map<int64_t, int64_t> sampled_versions;  // By id.
  std::vector<int64_t> sampled;
  std::vector<pb::PutKvRequest> requests;
  for (const auto chunk : slots | std::views::chunk(kRowsPerBatch)) {
    const auto sequence = static_cast<int32_t>(requests.size());
    auto& request = requests.emplace_back(table.WriteTo<pb::PutKvRequest>(options.buckets));
    for (auto& bucket : *request.mutable_buckets()) {
      std::vector<EventId> events;
      for (const int64_t slot : chunk) {
        const int64_t id = keys.IdAt(bucket.bucket_id(), slot);
        events.push_back({id, (options.round * 100'000) + sequence});
        if (slot % sample_every == 0 &&
            sampled_versions.insert_or_assign(id, events.back().version).second)
          sampled.push_back((slot * options.buckets) + bucket.bucket_id());
      }
      bucket.set_records(KvBatchOf(keys, events, {writer, sequence}));
    }
  }
  pb::WriteResponse reply;
  Figures figures = TRY(Measure([&] {
    return table.Pipeline<pb::PutKvRequest>(
        ApiKey::kPutKv, requests.size(), kWriteWindow,
        [&](size_t number) -> const auto& { return requests[number]; }, reply,
        [&](size_t) { return CheckWritten(reply); });
  }));

  const int64_t changes = TRY(table.CountRecords()) - records_before;
  if (changes != options.rows * changes_per_row) {
    return Fail(Errc::kDamaged, "{} rows gave {} changelog records", options.rows, changes);
  }
  TRY(Lookups(table, keys, options.buckets, sampled).Run(table, [&](int64_t id, auto row) {
    return CheckRow({id, sampled_versions.at(id)}, row);
  }));
  figures["bytes_per_row"] = static_cast<double>(requests[0].buckets(0).records().size()) /
                             static_cast<double>(std::min<size_t>(slots.size(), kRowsPerBatch));
  return figures;
}

std::vector<int64_t> RandomBelow(int64_t bound, int64_t count, int64_t seed) {
  std::mt19937_64 random(seed);
  std::vector<int64_t> numbers(count);
  std::ranges::generate(numbers, [&] { return random() % bound; });
  return numbers;
}

}  // namespace

Result<Figures> Insert(const Options& options) {
  std::vector<int64_t> slots(options.rows / options.buckets);
  std::ranges::iota(slots, options.keys / options.buckets);
  std::ranges::shuffle(slots, std::mt19937_64(options.round));
  return Write(options, slots, 1);
}

Result<Figures> Upsert(const Options& options) {
  return Write(
      options,
      RandomBelow(options.keys / options.buckets, options.rows / options.buckets, options.round),
      2);
}

Result<Figures> Probe(const Options& options) {
  using std::chrono::steady_clock;
  RemoteTable table = TRY(OpenKeyed(options));
  Keys keys = TRY(Keys::Of(table.descriptor()));
  auto request = table.WriteTo<pb::PutKvRequest>(options.buckets);
  for (auto& bucket : *request.mutable_buckets())
    bucket.set_records(
        KvBatchOf(keys, std::vector{EventId{keys.IdAt(bucket.bucket_id(), 0), 0}}, {}));
  pb::WriteResponse reply;
  const auto write = [&] {
    return table.Pipeline<pb::PutKvRequest>(
        ApiKey::kPutKv, 1, 1, [&](size_t) -> const auto& { return request; }, reply,
        [&](size_t) { return CheckWritten(reply); });
  };
  std::chrono::duration<double> longest{};
  int failures = 0;
  Figures figures = TRY(Measure([&]() -> Status {
    for (int64_t round = 0; round < options.rows; ++round) {
      std::this_thread::sleep_for(Millis(5));
      const auto start = steady_clock::now();
      for (; !write(); ++failures) table = TRY(OpenKeyed(options));
      longest = std::max<decltype(longest)>(longest, steady_clock::now() - start);
    }
    return {};
  }));
  if (failures == 0) return Fail(Errc::kIo, "no leader has changed meanwhile");
  figures["longest_wait"] = longest.count();
  return figures;
}

Result<Figures> Lookup(const Options& options) {
  // Building every row anew would make this program the limit.
  constexpr int64_t kCompareEvery = 16;
  const RemoteTable table = TRY(OpenKeyed(options));
  Keys keys = TRY(Keys::Of(table.descriptor()));
  // The seed differs from every upsert's, whose keys are still in memory.
  const Lookups lookups(table, keys, options.buckets,
                        RandomBelow(options.keys, options.rows, ~options.round));
  int64_t seen = 0;
  return Measure([&] {
    return lookups.Run(table, [&](int64_t id, std::string_view row) -> Status {
      if (seen++ % kCompareEvery != 0) return {};
      return CheckRow({id, TRY(VersionOf(row))}, row);
    });
  });
}

}  // namespace freshet::loadgen
