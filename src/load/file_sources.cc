#include "load/file_sources.h"

#include <arrow/filesystem/s3fs.h>
#include <arrow/io/buffered.h>
#include <arrow/memory_pool.h>
#include <fnmatch.h>
#include <glob.h>

#include <boost/algorithm/string.hpp>
#include <filesystem>

#include "base/units.h"

namespace freshet {
namespace {

namespace fs = std::filesystem;

constexpr size_t kMaxFiles = 100'000;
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
      return Fail(Errc::kMalformed, "{} is no absolute path; for s3://, add WITH S3 (...)",
                  pattern);
    return Resolve(FixedPart(PathOf(pattern))).transform([](const auto&) {});
  }

  Result<std::vector<std::string>> Find(const std::string& pattern) override {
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

class S3Source final : public FileSource {
 public:
  explicit S3Source(arrow::fs::S3Options options) : options_(std::move(options)) {}

  [[nodiscard]] Status Check(const std::string& pattern) const override {
    if (FixedPart(KeyOf(pattern)).contains('/')) return {};
    return Fail(Errc::kMalformed, "{} is no path such as s3://bucket/folder/*.parquet", pattern);
  }

  Result<std::vector<std::string>> Find(const std::string& pattern) override {
    const std::string key = KeyOf(pattern);
    if (key == FixedPart(key)) return std::vector{pattern};
    arrow::fs::FileSelector selector;
    selector.base_dir = FixedPart(key);
    selector.allow_not_found = selector.recursive = true;
    selector.max_recursion =
        static_cast<int32_t>(std::ranges::count(key.substr(selector.base_dir.size()), '/'));
    const auto listed = TRY(Files())->GetFileInfo(selector);
    if (!listed.ok())
      return Fail(Errc::kIo, "cannot list {}: {}", pattern, listed.status().message());
    std::vector<std::string> paths;
    for (const arrow::fs::FileInfo& file : *listed) {
      if (file.IsFile() && fnmatch(key.c_str(), file.path().c_str(), FNM_PATHNAME) == 0)
        paths.push_back("s3://" + file.path());
    }
    return CheckFound(pattern, std::move(paths));
  }

  Result<InputFile> Open(const std::string& path) override {
    const auto file = TRY(Files())->OpenInputFile(KeyOf(path));
    if (!file.ok()) return Fail(Errc::kIo, "cannot open {}: {}", path, file.status().message());
    // Each read is a request.
    const auto buffered =
        arrow::io::BufferedInputStream::Create(4 << 20, arrow::system_memory_pool(), *file);
    if (!buffered.ok()) return Fail(Errc::kTooLarge, "{}", buffered.status().message());
    return InputFile{FromArrowStream(*buffered, "read " + path), *file};
  }

 private:
  static std::string KeyOf(const std::string& path) {
    return path.contains("://") ? path.substr(path.find("://") + 3) : "";
  }

  // Making a client waits for the requests of all others, which a statement should not.
  Result<arrow::fs::FileSystem*> Files() {
    if (files_) return files_.get();
    const auto made =
        arrow::fs::S3FileSystem::Make(options_, arrow::io::IOContext(arrow::system_memory_pool()));
    if (!made.ok()) return Fail(Errc::kInvalidConfig, "WITH S3: {}", made.status().message());
    return (files_ = *made).get();
  }

  arrow::fs::S3Options options_;
  std::shared_ptr<arrow::fs::FileSystem> files_;
};

}  // namespace

std::unique_ptr<FileSource> FileSource::Local(const Settings& settings) {
  return std::make_unique<LocalSource>(settings);
}

Result<std::unique_ptr<FileSource>> FileSource::S3(const Properties& properties) {
  // Doris has "AWS_ENDPOINT" and "s3.endpoint" alike.
  Properties given;
  for (const auto& [name, value] : properties) {
    const std::string lower = boost::to_lower_copy(name);
    given[lower.substr(lower.starts_with("aws_") || lower.starts_with("s3.")
                           ? lower.find_first_of("_.") + 1
                           : 0)] = value;
  }
  const std::string& endpoint = given["endpoint"];
  if (endpoint.empty() || endpoint.contains('@'))
    return Fail(Errc::kInvalidConfig,
                "WITH S3 needs AWS_ENDPOINT, as a host or a URL with no login");
  if (given["access_key"].empty() != given["secret_key"].empty())
    return Fail(Errc::kInvalidConfig,
                "WITH S3 needs both AWS_ACCESS_KEY and AWS_SECRET_KEY, or neither");

  arrow::Status status = arrow::fs::EnsureS3Initialized();
  if (!status.ok()) return Fail(Errc::kIo, "cannot start the S3 client: {}", status.message());
  auto options = given["access_key"].empty()
                     ? arrow::fs::S3Options::Anonymous()
                     : arrow::fs::S3Options::FromAccessKey(
                           given["access_key"], given["secret_key"],
                           given.contains("token") ? given["token"] : given["session_token"]);
  const size_t scheme = endpoint.find("://");
  options.endpoint_override = boost::trim_right_copy_if(
      endpoint.substr(scheme == std::string::npos ? 0 : scheme + 3), boost::is_any_of("/"));
  const bool plain =
      endpoint.starts_with("http://") ||
      (scheme == std::string::npos && endpoint.contains(':') && !endpoint.ends_with(":443"));
  options.scheme = plain ? "http" : "https";
  options.region = given["region"].empty() ? "us-east-1" : given["region"];
  options.force_virtual_addressing =
      given.contains("use_path_style") && !TRY(ParseBoolean(given["use_path_style"]));
  options.connect_timeout = 10;
  options.request_timeout = 20;
  options.retry_strategy = arrow::fs::S3RetryStrategy::GetAwsStandardRetryStrategy(3);
  return std::make_unique<S3Source>(std::move(options));
}

void FileSource::ShutDown() {
  if (arrow::fs::IsS3Initialized()) std::ignore = arrow::fs::EnsureS3Finalized();
}

}  // namespace freshet
