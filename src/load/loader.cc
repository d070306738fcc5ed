#include "load/loader.h"

#include <boost/scope/scope_exit.hpp>
#include <future>

#include "base/background.h"
#include "base/random.h"
#include "load/encodings.h"
#include "load/loads.h"

namespace freshet {
namespace {

constexpr size_t kLargeBlock = 2 << 20;
constexpr size_t kSmallBlock = 64 << 10;
// A block's text, its rows and their batches are held together.
constexpr int64_t kCostPerByte = 4;
// Beside a query that fills the cores too, a load still gets about a third of them.
constexpr int kParsersNiceness = 5;

}  // namespace

Loader::Loader(Loads& loads, Transaction& transaction, const LoadOptions& limits,
               std::stop_token stop)
    : loads_(loads),
      transaction_(transaction),
      max_filter_ratio_(limits.max_filter_ratio),
      timeout_(limits.timeout),
      stop_(std::move(stop)) {}

Status Loader::CheckRunning() const {
  TRY(CheckNotStopped(stop_, "load"));
  if (loads_.stopping) return Fail(Errc::kBusy, "the server is stopping");
  if (std::chrono::steady_clock::now() - start_ > timeout_)
    return Fail(Errc::kTimedOut, "the load passed its timeout of {} s", timeout_.count() / 1000);
  return {};
}

Result<InputFile> Loader::Spool(const ByteSource& bytes) {
  const Storage& storage = loads_.backend().storage;
  const std::string path = fmt::format("{}/load-{}", ScratchFolder(loads_.backend()), RandomHex());
  TRY(storage.disk.CreateDirectories(ScratchFolder(loads_.backend())));
  const auto file = TRY(storage.disk.Open(path, OpenMode::kCreate));
  const boost::scope::scope_exit unlink([&] { std::ignore = storage.disk.Remove(path); });
  std::string block;
  for (uint64_t size = 0; TRY(ReadMore(bytes, 256 << 10, block)) > 0; block.clear()) {
    TRY(CheckRunning());
    TRY(loads_.backend().storage.gate.Admit(block.size()));
    TRY(file->Write(std::exchange(size, size + block.size()), {block}));
  }
  return OpenLocalFile(path);
}

Result<std::unique_ptr<Input>> Loader::Open(const Input::Context& context, InputFile file) {
  const LoadOptions& options = context.options;
  if (!options.compression.empty())
    file = {TRY(Decompress(std::move(file.bytes), options.compression))};
  file.bytes = TRY(Recode(std::move(file.bytes), options.encoding));
  if (options.format == InputFormat::kCsv) return OpenCsv(context, std::move(file.bytes));
  if (options.format == InputFormat::kJson) return OpenJson(context, std::move(file.bytes));
  if (options.format == InputFormat::kParquet && !file.file) file = TRY(Spool(file.bytes));
  return OpenColumnar(context, std::move(file));
}

Status Loader::Add(const std::shared_ptr<const TableInfo>& table, const LoadOptions& options,
                   InputFile file, const std::string& name) {
  if (options.refuse_new_keys && options.update_mode != UpdateMode::kWholeRows)
    transaction_.read_before = [](const BucketId&) { return Offset{INT64_MAX}; };
  MemoryPool& pool = loads_.memory();
  const size_t max_record_bytes =
      std::clamp<size_t>(loads_.backend().storage.budget.total_bytes / 32, 4 << 20, 100 << 20);
  const auto input =
      TRY(Open({std::make_shared<const Table>(table), options, max_record_bytes}, std::move(file)));
  std::vector<std::unique_ptr<RowSink>> idle;
  idle.push_back(TRY(RowSink::Make(loads_.sql(), input->plan)));

  struct Running {
    std::unique_ptr<MemoryCharge> charge;
    std::future<Result<Parsed>> parsed;
  };
  std::deque<Running> running;
  int64_t line = input->lines_before + 1;
  const std::string where = fmt::format("{}{}{}", name, name.empty() ? "" : ", ", input->unit);
  const auto collect = [&]() -> Status {
    Parsed parsed = TRY(running.front().parsed.get());
    TRY(Collect(parsed, where, std::exchange(line, line + parsed.lines)));
    idle.push_back(std::move(parsed.sink));
    running.pop_front();
    return {};
  };
  // Asking for it reads a file.
  static const size_t kCores = std::thread::hardware_concurrency();
  job::Memory::Grant borrowed;
  while (!input->done()) {
    const auto roomy = [&] { return pool.HasRoomFor(kLargeBlock * kCostPerByte); };
    while (running.size() > kCores || (!running.empty() && !roomy())) TRY(collect());
    // When many loads run, each goes on alone in small steps.
    const size_t bytes = roomy() ? kLargeBlock : kSmallBlock;
    auto charge = std::make_unique<MemoryCharge>(pool);
    charge->Set(static_cast<int64_t>(bytes) * kCostPerByte);
    Input::Block block = TRY(input->Next(bytes));
    TRY(CheckRunning());
    if (!borrowed && !input->done()) borrowed = loads_.Borrow();
    if (idle.empty()) idle.push_back(TRY(RowSink::Make(loads_.sql(), input->plan)));
    const bool own_thread = !input->done() && bytes == kLargeBlock;
    auto parse = [own_thread, block = std::move(block),
                  sink = std::move(idle.back())]() mutable -> Result<Parsed> {
      // Such threads fill all cores, and small requests should not wait for their turns to end.
      if (own_thread) std::ignore = nice(kParsersNiceness);
      Input::Block own = std::move(block);
      const int64_t lines = TRY(own(*sink));
      return Parsed{TRY(sink->Take()), lines, std::move(sink)};
    };
    running.emplace_back(
        std::move(charge),
        std::async(own_thread ? std::launch::async : std::launch::deferred, std::move(parse)));
    idle.pop_back();
  }
  while (!running.empty()) TRY(collect());
  return {};
}

Status Loader::Collect(Parsed& parsed, const std::string& where, int64_t first_line) {
  const auto& [counts, bad, parts] = parsed.outcome;
  counts_.total += counts.total;
  counts_.filtered += counts.filtered;
  counts_.unselected += counts.unselected;
  for (size_t i = 0; i < bad.size() && errors_listed_ < BadRow::kMaxKept; ++i) {
    std::string entry = fmt::format("{} {}: {}", where, first_line + bad[i].line, bad[i].cause);
    std::ranges::replace(entry, '\n', ' ');
    if (errors_listed_++ == 0) first_error_ = entry;
    error_log_ +=
        bad[i].raw.empty() ? entry + "\n" : fmt::format("{}. src line: {:?}\n", entry, bad[i].raw);
  }
  // The rest is read only to be counted.
  if (max_filter_ratio_ == 0 && counts_.filtered > 0) return {};
  for (const Part& part : parts) TRY(transaction_.Add(part));
  return {};
}

Status Loader::CheckQuality() const {
  TRY(CheckRunning());
  const int64_t selected = counts_.total - counts_.unselected;
  if (counts_.filtered == 0 ||
      static_cast<double>(counts_.filtered) / static_cast<double>(selected) <= max_filter_ratio_)
    return {};
  return Fail(Errc::kMalformed,
              "[DATA_QUALITY_ERROR]too many filtered rows: {} of {}. The first is {}",
              counts_.filtered, selected, first_error_);
}

std::string Loader::PublishErrors(const std::string& host) {
  if (error_log_.empty()) return "";
  if (std::cmp_greater(counts_.filtered, errors_listed_))
    error_log_ += fmt::format("and {} more rows\n", counts_.filtered - errors_listed_);
  const Result<std::string> name = loads_.error_logs().Add(error_log_);
  return name ? fmt::format("{}://{}/api/_load_error_log?file={}",
                            loads_.backend().storage.settings.http_scheme(), host, *name)
              : "";
}

Status ExplainCommit(Status committed) {
  if (committed || committed.error().code != Errc::kConflict) return committed;
  return Fail(Errc::kMalformed,
              "a row's key is not in the table, and partial_update_new_key_behavior is ERROR");
}

}  // namespace freshet
