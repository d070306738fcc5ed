#include "load/file_sources.h"

#include <arrow/io/buffered.h>
#include <arrow/memory_pool.h>
#include <fnmatch.h>
#include <glob.h>

#include <algorithm>
#include <filesystem>

#include "lake/store/store.h"
#include "load/listed_endpoints.h"

namespace freshet {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFiles = 100'000;
constexpr auto kHdfsExample = "hdfs://host:8020/folder/*.parquet";
constexpr auto kWildcards = "*?[";

// The part of a pattern before the name that has its first wildcard.
std::string FixedPart(const std::string& pattern) {
  const size_t wildcard = pattern.find_first_of(kWildcards);
  return wildcard == std::string::npos ? pattern
                                       : pattern.substr(0, pattern.rfind('/', wildcard) + 1);
}

Result<std::vector<std::string>> CheckFound(const std::string& pattern,
                                            std::vector<std::string> paths) {
  if (paths.empty()) return Fail(Errc::kFileMissing, "no file matches {}", pattern);
  if (paths.size() > kMaxFiles)
    return Fail(Errc::kTooLarge, "more than {} files match {}", kMaxFiles, pattern);
  std::ranges::sort(paths);
  return paths;
}

class LocalSource final : public FileSource {
 public:
  explicit LocalSource(const Settings& settings) : settings_(settings) {}

  [[nodiscard]] Status Check(const std::string& pattern) const override {
    if (!PathOf(pattern).starts_with('/'))
      return Fail(
          Errc::kMalformed,
          "{} is no absolute path; for s3:// or hdfs://, add WITH S3 (...) or WITH HDFS (...)",
          pattern);
    return Resolve(FixedPart(PathOf(pattern))).transform([](const auto&) {});
  }

  Result<std::vector<std::string>> Find(const std::string& pattern,
                                        const std::stop_token& /*stop*/) override {
    glob_t found{};
    glob(PathOf(pattern).c_str(), GLOB_MARK, nullptr, &found);
    std::vector<std::string> paths(found.gl_pathv, found.gl_pathv + found.gl_pathc);
    globfree(&found);
    std::erase_if(paths, [](const std::string& path) { return path.ends_with('/'); });
    if (!std::ranges::all_of(paths,
                             [&](const std::string& path) { return Resolve(path).has_value(); }))
      return Outside(pattern);
    return CheckFound(pattern, std::move(paths));
  }

  Result<InputFile> Open(const std::string& path) override {
    const fs::path real = TRY(Resolve(path));
    if (std::error_code error; !fs::is_regular_file(real, error))
      return Fail(Errc::kFileMissing, "{} is not a regular file", path);
    return OpenLocalFile(real);
  }

 private:
  static std::string PathOf(const std::string& pattern) {
    return pattern.substr(pattern.starts_with("file://") ? 7 : 0);
  }

  static std::unexpected<Error> Outside(const std::string& path) {
    return Fail(Errc::kUnauthorized,
                "{} is not below one of the folders of load.local.roots, or is in data.dir", path);
  }

  // With its links followed.
  [[nodiscard]] Result<fs::path> Resolve(const std::string& path) const {
    std::error_code error;
    fs::path real = fs::weakly_canonical(path, error);
    const auto below = [&](const std::string& folder) {
      const fs::path root = fs::canonical(folder, error);
      return !error && std::ranges::mismatch(root, real).in1 == root.end();
    };
    if (!error && std::ranges::any_of(settings_.load_roots, below) && !below(settings_.data_dir))
      return real;
    return Outside(path);
  }

  const Settings& settings_;
};

// S3 or HDFS.
class RemoteSource final : public FileSource {
 public:
  RemoteSource(std::string example, Properties settings,
               std::optional<std::vector<std::string>> only_endpoints)
      : example_(std::move(example)),
        settings_(std::move(settings)),
        only_endpoints_(std::move(only_endpoints)) {}

  [[nodiscard]] Status Check(const std::string& pattern) const override {
    const UriParts parts(FixedPart(pattern));
    const bool hdfs = parts.scheme == "hdfs";
    if (parts.scheme.empty() || parts.scheme == "file" || parts.path.empty() ||
        (!example_.empty() && hdfs != example_.starts_with("hdfs")))
      return Fail(Errc::kMalformed, "{} is no path such as {}", pattern,
                  example_.empty() ? kHdfsExample : example_);
    if (!hdfs && FindSetting(settings_, {"endpoint"}).empty())
      return Fail(Errc::kInvalidConfig,
                  "WITH S3 needs AWS_ENDPOINT, as a host or a URL with no login");
    return StoreFor(pattern, {}).transform([](const auto&) {});
  }

  Result<std::vector<std::string>> Find(const std::string& pattern,
                                        const std::stop_token& stop) override {
    const std::string folder = pattern.substr(0, FixedPart(pattern).rfind('/'));
    const std::string below = pattern.substr(folder.size() + 1);
    const std::shared_ptr<FileStore> store = TRY(StoreFor(pattern, stop));
    std::vector<std::string> paths;
    for (const FileStore::Entry& file : TRY(store->List(
             folder, below.contains('/') ? FileStore::Depth::kTree : FileStore::Depth::kFolder,
             ""))) {
      if (fnmatch(below.c_str(), file.name.c_str(), FNM_PATHNAME | FNM_NOESCAPE) != 0) continue;
      found_[paths.emplace_back(folder + "/" + file.name)] = {store, file.bytes};
    }
    return CheckFound(pattern, std::move(paths));
  }

  Result<InputFile> Open(const std::string& path) override {
    const auto& [store, bytes] = found_.at(path);
    const auto file = TRY(store->Open(path, bytes));
    // Each read is a request.
    const auto buffered =
        arrow::io::BufferedInputStream::Create(4 << 20, arrow::system_memory_pool(), file);
    if (!buffered.ok()) return Fail(Errc::kTooLarge, "{}", buffered.status().message());
    return InputFile{FromArrowStream(*buffered, "read " + path), file};
  }

 private:
  [[nodiscard]] Result<std::shared_ptr<FileStore>> StoreFor(const std::string& pattern,
                                                            const std::stop_token& stop) const {
    const Properties settings =
        only_endpoints_ ? TRY(ConfineToListed(*only_endpoints_, pattern, settings_)) : settings_;
    return FileStore::For(pattern, settings, stop);
  }

  std::string example_;
  Properties settings_;
  std::optional<std::vector<std::string>> only_endpoints_;
  std::map<std::string, std::pair<std::shared_ptr<FileStore>, int64_t>>
      found_;  // With their sizes.
};

}  // namespace

std::unique_ptr<FileSource> FileSource::Local(const Settings& settings) {
  return std::make_unique<LocalSource>(settings);
}

std::unique_ptr<FileSource> FileSource::Remote(
    Kind kind, Properties settings, std::optional<std::vector<std::string>> only_endpoints) {
  constexpr std::array kExamples{"s3://bucket/folder/*.parquet", kHdfsExample, ""};
  return std::make_unique<RemoteSource>(kExamples[std::to_underlying(kind)], std::move(settings),
                                        std::move(only_endpoints));
}

}  // namespace freshet
